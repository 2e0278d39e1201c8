data "rke2_kubeconfig" "example" {
  cluster_id = rke2_cluster.example.id
  ttl        = "30m"
  username   = "auditor"
  groups     = ["auditors"]
}
