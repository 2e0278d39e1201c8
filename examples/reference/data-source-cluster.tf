data "rke2_cluster" "example" {
  name                = rke2_cluster.example.name
  resource_group_name = rke2_cluster.example.resource_group_name
}

output "host" {
  value = data.rke2_cluster.example.host
}
