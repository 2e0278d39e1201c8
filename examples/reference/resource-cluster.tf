resource "rke2_cluster" "example" {
  name          = "example"
  statestore_id = rke2_statestore.example.id
  subnet_id     = var.subnet_id
  rke2_version  = "v1.35.7+rke2r1"

  control_plane = {
    node_count = 3
    zones      = ["1", "2", "3"]
  }

  etcd = {
    snapshot_schedule_cron = "0 */6 * * *"
    snapshot_retention     = 28
  }
}
