data "rke2_cluster_health" "example" {
  cluster_id = rke2_cluster.example.id
  timeout    = "10m"
  depends_on = [rke2_nodepool.example]

  lifecycle {
    postcondition {
      condition     = self.healthy
      error_message = "The cluster is not healthy: ${join("; ", self.problems)}"
    }
  }
}
