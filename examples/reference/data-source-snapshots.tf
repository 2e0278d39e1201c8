data "rke2_snapshots" "example" {
  statestore_id = rke2_statestore.example.id
}

output "newest_snapshot" {
  value = try(data.rke2_snapshots.example.snapshots[0].name, null)
}
