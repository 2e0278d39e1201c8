# A cluster with no shared secret: people sign in with Entra ID, a pod and the nodes use managed identities, and
# passwords go from a vault to the cluster without passing through Terraform.

terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.0" }
    rke2    = { source = "terraform.local/rke2-azure/rke2" }
  }
}

provider "azurerm" {
  features {}
}

variable "resource_group_name" { type = string }
variable "subnet_id" { type = string }

variable "client_id" {
  description = "The app registration that stands for the cluster. docs/guides/entra-id.md has its settings."
  type        = string
}

variable "admin_group_object_id" {
  description = "The Entra group whose members may do everything."
  type        = string
}

variable "key_vault_id" {
  description = "A vault of yours, with the secrets db-password, chart-values and api-key."
  type        = string
}

variable "container_registry_id" {
  description = "An Azure Container Registry of yours."
  type        = string
}

data "azurerm_resource_group" "this" {
  name = var.resource_group_name
}

resource "azurerm_private_dns_zone" "shop" {
  name                = "shop.internal"
  resource_group_name = var.resource_group_name
}

resource "azurerm_private_dns_zone_virtual_network_link" "shop" {
  name                  = "shop"
  resource_group_name   = var.resource_group_name
  private_dns_zone_name = azurerm_private_dns_zone.shop.name
  virtual_network_id    = split("/subnets/", var.subnet_id)[0]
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
  control_plane = { node_count = 3 }

  api_dns           = { name = "api.shop.internal", private_dns_zone_id = azurerm_private_dns_zone.shop.id }
  entra_id          = { client_id = var.client_id, admin_group_object_ids = [var.admin_group_object_id] }
  workload_identity = {}
  audit_log         = {}

  container_registry_ids = [var.container_registry_id]

  secrets = {
    database = { namespace = "shop", data = { password = "${var.key_vault_id}/secrets/db-password" } }
  }

  helm_charts = {
    podinfo = {
      chart             = "oci://ghcr.io/stefanprodan/charts/podinfo"
      version           = "6.7.1"
      namespace         = "shop"
      values_secret_ids = ["${var.key_vault_id}/secrets/chart-values"]
    }
  }

  manifests = {
    namespace = yamlencode({ apiVersion = "v1", kind = "Namespace", metadata = { name = "shop" } })

    # A pod of this ServiceAccount that has the label azure.workload.identity/use = "true" acts as the identity.
    cart = yamlencode({
      apiVersion = "v1"
      kind       = "ServiceAccount"
      metadata = {
        name        = "cart"
        namespace   = "shop"
        annotations = { "azure.workload.identity/client-id" = azurerm_user_assigned_identity.cart.client_id }
      }
    })
  }
}

resource "rke2_nodepool" "general" {
  name         = "general"
  cluster_data = rke2_cluster.shop.cluster_data
  node_count   = 2
}

resource "azurerm_user_assigned_identity" "cart" {
  name                = "shop-cart"
  resource_group_name = var.resource_group_name
  location            = data.azurerm_resource_group.this.location
}

resource "azurerm_federated_identity_credential" "cart" {
  name                      = "shop"
  user_assigned_identity_id = azurerm_user_assigned_identity.cart.id
  issuer                    = rke2_cluster.shop.oidc_issuer_url
  subject                   = "system:serviceaccount:shop:cart"
  audience                  = ["api://AzureADTokenExchange"]
}

resource "azurerm_role_assignment" "cart" {
  principal_id         = azurerm_user_assigned_identity.cart.principal_id
  principal_type       = "ServicePrincipal"
  role_definition_name = "Key Vault Secrets User"
  scope                = "${var.key_vault_id}/secrets/api-key"
}

output "host" {
  value = rke2_cluster.shop.host
}

output "cluster_id" {
  description = "For `terraform-provider-rke2 kubeconfig --entra`."
  value       = rke2_cluster.shop.id
}
