resource "rke2_statestore" "example" {
  name                 = "example"
  resource_group_name  = var.resource_group_name
  snapshot_replication = "ZRS"
}
