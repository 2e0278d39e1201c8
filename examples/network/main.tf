# A cluster from nothing: azurerm makes the group and the network, and one login serves both providers.

terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.0" }
    rke2    = { source = "terraform.local/rke2-azure/rke2" }
  }
}

provider "azurerm" {
  features {}
}

variable "name" {
  description = "The name of the group, the network and the cluster."
  type        = string
  default     = "demo"
}

variable "location" {
  description = "A region of the cloud in ARM_ENVIRONMENT."
  type        = string
  default     = "usgovvirginia"
}

resource "azurerm_resource_group" "this" {
  name     = var.name
  location = var.location
}

# It must stay clear of the ranges for pods and Services, which are 10.42.0.0/16 and 10.43.0.0/16 by default.
resource "azurerm_virtual_network" "this" {
  name                = var.name
  resource_group_name = azurerm_resource_group.this.name
  location            = azurerm_resource_group.this.location
  address_space       = ["10.20.0.0/16"]
}

resource "azurerm_subnet" "nodes" {
  name                 = "nodes"
  resource_group_name  = azurerm_resource_group.this.name
  virtual_network_name = azurerm_virtual_network.this.name
  address_prefixes     = ["10.20.0.0/22"]

  # Nodes go out through the cluster's load balancer.
  default_outbound_access_enabled = false
}

resource "rke2_statestore" "this" {
  name                = var.name
  resource_group_name = azurerm_resource_group.this.name
}

resource "rke2_cluster" "this" {
  name          = var.name
  statestore_id = rke2_statestore.this.id
  subnet_id     = azurerm_subnet.nodes.id
  rke2_version  = "v1.35.7+rke2r1"
  control_plane = { node_count = 3, zones = ["1", "2", "3"] }

  # Azure keeps the subnet's first four addresses.
  api_private_ip_address = cidrhost(azurerm_subnet.nodes.address_prefixes[0], 4)
}

resource "rke2_nodepool" "general" {
  name         = "general"
  cluster_data = rke2_cluster.this.cluster_data
  node_count   = 2
  zones        = ["1", "2", "3"]
}

output "host" {
  value = rke2_cluster.this.host
}

output "cluster_id" {
  description = "For `terraform-provider-rke2 kubeconfig`."
  value       = rke2_cluster.this.id
}
