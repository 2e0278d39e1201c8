# terraform apply -invoke=action.rke2_replace_node.example -var node=example-batch000001
action "rke2_replace_node" "example" {
  config {
    cluster_id = rke2_cluster.example.id
    node       = var.node
  }
}

variable "node" {
  type    = string
  default = ""
}
