# The peer for Azure work: the Azure resources of the quickstart, written for azurerm 4. They are bare. No key is
# made, the VMs get no custom data, and nothing waits for a node.

terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.0" }
  }
}

# Its quickest settings.
provider "azurerm" {
  resource_provider_registrations = "none"
  storage_use_azuread             = true

  features {
    storage {
      data_plane_available = false
    }
  }
}

variable "resource_group_name" { type = string }
variable "subnet_id" { type = string }

variable "agents_per_pool" {
  type    = number
  default = 2
}

data "azurerm_client_config" "caller" {}

locals {
  location = "usgovvirginia"
  group_id = "/subscriptions/${data.azurerm_client_config.caller.subscription_id}/resourceGroups/${var.resource_group_name}"
  roles    = toset(["server", "agent"])
}
