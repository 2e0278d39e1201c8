resource "rke2_nodepool" "example" {
  name         = "batch"
  cluster_data = rke2_cluster.example.cluster_data
  node_count   = 2
  vm_size      = "Standard_D8s_v5"
  node_labels  = { workload = "batch" }
  node_taints  = ["workload=batch:PreferNoSchedule"]

  upgrade_settings = {
    max_surge                = "50%"
    drain_timeout_in_minutes = 60
  }
}
