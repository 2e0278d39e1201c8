# terraform apply -invoke=action.rke2_snapshot.example
action "rke2_snapshot" "example" {
  config {
    cluster_id = rke2_cluster.example.id
  }
}

# Or have one stored before something else changes.
resource "terraform_data" "release" {
  input = "2.4.0"

  lifecycle {
    action_trigger {
      events  = [before_update]
      actions = [action.rke2_snapshot.example]
    }
  }
}
