# The quickstart, at any size.

terraform {
  required_providers {
    rke2 = { source = "terraform.local/rke2-azure/rke2" }
  }
}

variable "resource_group_name" { type = string }
variable "subnet_id" { type = string }
variable "pools" { type = number }
variable "agents_per_pool" { type = number }

variable "rke2_version" {
  type    = string
  default = "v1.35.7+rke2r1"
}

# For more than a thousand agents.
variable "large_subnet_id" {
  type    = string
  default = null
}

resource "rke2_statestore" "demo" {
  name                = "demo"
  resource_group_name = var.resource_group_name
}

resource "rke2_cluster" "demo" {
  name          = "demo"
  statestore_id = rke2_statestore.demo.id
  subnet_id     = var.subnet_id
  rke2_version  = var.rke2_version
  control_plane = { node_count = 3 }

  # Each node takes a /24, so the default has room for 256.
  network_profile = {
    pod_cidr          = "10.64.0.0/11"
    outbound_ip_count = var.large_subnet_id == null ? 1 : 8
  }
}

resource "rke2_nodepool" "general" {
  count        = var.pools
  name         = "general${count.index}"
  cluster_data = rke2_cluster.demo.cluster_data
  node_count   = var.agents_per_pool
  subnet_id    = var.large_subnet_id

  # Five thousand of the default size are over the sandbox's quota.
  vm_size = var.large_subnet_id == null ? null : "Standard_D2s_v5"
}
