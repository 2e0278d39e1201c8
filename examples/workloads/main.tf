# A cluster and what runs on it, in one apply. It needs Terraform 1.10 or OpenTofu 1.11.

terraform {
  required_version = ">= 1.10"
  required_providers {
    kubernetes = { source = "hashicorp/kubernetes", version = "~> 3.0" }
    rke2       = { source = "terraform.local/rke2-azure/rke2" }
  }
}

variable "resource_group_name" { type = string }
variable "subnet_id" { type = string }

variable "authorized_ip_ranges" {
  description = "Your public addresses. Without them the API is private, and Terraform must run inside the network."
  type        = set(string)
  default     = null
}

resource "rke2_statestore" "shop" {
  name                = "shop"
  resource_group_name = var.resource_group_name
}

resource "rke2_cluster" "shop" {
  name          = "shop"
  statestore_id = rke2_statestore.shop.id
  subnet_id     = var.subnet_id
  rke2_version  = "v1.35.7+rke2r1"

  private_cluster_enabled = var.authorized_ip_ranges == null
  authorized_ip_ranges    = var.authorized_ip_ranges

  # RKE2 installs charts itself, so these need no path from Terraform to the API.
  helm_charts = {
    podinfo = {
      repo      = "https://stefanprodan.github.io/podinfo"
      chart     = "podinfo"
      version   = "6.7.1"
      namespace = "podinfo"
      values    = yamlencode({ replicaCount = 2 })
    }
  }
}

resource "rke2_nodepool" "general" {
  name         = "general"
  cluster_data = rke2_cluster.shop.cluster_data
}

# Azure may take these nodes back at any time. The taint keeps off every pod that has not agreed to that.
resource "rke2_nodepool" "spot" {
  name         = "spot"
  cluster_data = rke2_cluster.shop.cluster_data
  priority     = "Spot"
  node_labels  = { capacity = "spot" }
  node_taints  = ["capacity=spot:NoSchedule"]
}

# What depends on this gate changes only on a healthy cluster, and is destroyed before the pools are.
data "rke2_cluster_health" "shop" {
  depends_on = [rke2_nodepool.general, rke2_nodepool.spot]

  cluster_id      = rke2_cluster.shop.id
  min_ready_nodes = rke2_cluster.shop.control_plane.node_count + rke2_nodepool.general.node_count
  timeout         = "10m"

  lifecycle {
    postcondition {
      condition     = self.healthy
      error_message = "The cluster is not healthy: ${join(" ", self.problems)}"
    }
  }
}

output "cluster_id" {
  description = "For `terraform-provider-rke2 kubeconfig`."
  value       = rke2_cluster.shop.id
}
