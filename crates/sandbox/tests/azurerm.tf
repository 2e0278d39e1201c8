terraform {
  required_providers {
    azurerm = { source = "hashicorp/azurerm", version = "~> 4.0" }
  }
}

provider "azurerm" {
  features {
    storage {
      data_plane_available = false
    }
  }
}

data "azurerm_client_config" "current" {}

resource "azurerm_resource_group" "this" {
  name     = "peer"
  location = "usgovvirginia"
}

locals {
  group    = azurerm_resource_group.this.name
  location = azurerm_resource_group.this.location
}

resource "azurerm_virtual_network" "this" {
  name                = "peer"
  resource_group_name = local.group
  location            = local.location
  address_space       = ["10.1.0.0/16"]
}

resource "azurerm_subnet" "this" {
  name                 = "nodes"
  resource_group_name  = local.group
  virtual_network_name = azurerm_virtual_network.this.name
  address_prefixes     = ["10.1.0.0/22"]
}

resource "azurerm_route_table" "this" {
  name                = "peer"
  resource_group_name = local.group
  location            = local.location

  route {
    name                   = "firewall"
    address_prefix         = "0.0.0.0/0"
    next_hop_type          = "VirtualAppliance"
    next_hop_in_ip_address = "10.1.8.4"
  }
}

resource "azurerm_subnet_route_table_association" "this" {
  subnet_id      = azurerm_subnet.this.id
  route_table_id = azurerm_route_table.this.id
}

resource "azurerm_public_ip" "this" {
  for_each            = toset(["gateway", "balancer"])
  name                = each.key
  resource_group_name = local.group
  location            = local.location
  allocation_method   = "Static"
}

resource "azurerm_nat_gateway" "this" {
  name                = "peer"
  resource_group_name = local.group
  location            = local.location
}

resource "azurerm_nat_gateway_public_ip_association" "this" {
  nat_gateway_id       = azurerm_nat_gateway.this.id
  public_ip_address_id = azurerm_public_ip.this["gateway"].id
}

resource "azurerm_subnet_nat_gateway_association" "this" {
  subnet_id      = azurerm_subnet.this.id
  nat_gateway_id = azurerm_nat_gateway.this.id
}

resource "azurerm_network_security_group" "this" {
  name                = "peer"
  resource_group_name = local.group
  location            = local.location
}

resource "azurerm_network_security_rule" "this" {
  name                        = "api"
  resource_group_name         = local.group
  network_security_group_name = azurerm_network_security_group.this.name
  priority                    = 100
  direction                   = "Inbound"
  access                      = "Allow"
  protocol                    = "Tcp"
  source_address_prefixes     = ["203.0.113.0/24"]
  source_port_range           = "*"
  destination_address_prefix  = "*"
  destination_port_range      = "6443"
}

resource "azurerm_lb" "this" {
  for_each            = toset(["public", "internal"])
  name                = each.key
  resource_group_name = local.group
  location            = local.location

  frontend_ip_configuration {
    name                 = "front"
    public_ip_address_id = each.key == "public" ? azurerm_public_ip.this["balancer"].id : null
    subnet_id            = each.key == "public" ? null : azurerm_subnet.this.id
  }
}

resource "azurerm_lb_backend_address_pool" "this" {
  for_each        = azurerm_lb.this
  name            = "nodes"
  loadbalancer_id = each.value.id
}

resource "azurerm_lb_probe" "this" {
  for_each        = azurerm_lb.this
  name            = "api"
  loadbalancer_id = each.value.id
  port            = 6443
}

resource "azurerm_lb_rule" "this" {
  for_each                       = azurerm_lb.this
  name                           = "api"
  loadbalancer_id                = each.value.id
  protocol                       = "Tcp"
  frontend_port                  = 6443
  backend_port                   = 6443
  frontend_ip_configuration_name = "front"
  backend_address_pool_ids       = [azurerm_lb_backend_address_pool.this[each.key].id]
  probe_id                       = azurerm_lb_probe.this[each.key].id
  disable_outbound_snat          = true
}

resource "azurerm_lb_outbound_rule" "this" {
  name                    = "out"
  loadbalancer_id         = azurerm_lb.this["public"].id
  protocol                = "All"
  backend_address_pool_id = azurerm_lb_backend_address_pool.this["public"].id

  frontend_ip_configuration {
    name = "front"
  }
}

resource "azurerm_user_assigned_identity" "this" {
  name                = "peer"
  resource_group_name = local.group
  location            = local.location
}

resource "azurerm_federated_identity_credential" "this" {
  name                      = "peer"
  user_assigned_identity_id = azurerm_user_assigned_identity.this.id
  issuer                    = azurerm_storage_account.this.primary_web_endpoint
  subject                   = "system:serviceaccount:default:peer"
  audience                  = ["api://AzureADTokenExchange"]
}

resource "azurerm_container_registry" "this" {
  name                = "peerimages"
  resource_group_name = local.group
  location            = local.location
  sku                 = "Basic"
}

resource "azurerm_role_assignment" "this" {
  scope                = azurerm_resource_group.this.id
  role_definition_name = "Network Contributor"
  principal_id         = azurerm_user_assigned_identity.this.principal_id
}

resource "azurerm_private_dns_zone" "this" {
  name                = "privatelink.vaultcore.usgovcloudapi.net"
  resource_group_name = local.group
}

resource "azurerm_private_dns_zone_virtual_network_link" "this" {
  name                  = "peer"
  resource_group_name   = local.group
  private_dns_zone_name = azurerm_private_dns_zone.this.name
  virtual_network_id    = azurerm_virtual_network.this.id
}

resource "azurerm_private_dns_a_record" "this" {
  name                = "peer"
  resource_group_name = local.group
  zone_name           = azurerm_private_dns_zone.this.name
  ttl                 = 60
  records             = ["10.1.0.4"]
}

resource "azurerm_key_vault" "this" {
  name                       = "peer-vault"
  resource_group_name        = local.group
  location                   = local.location
  tenant_id                  = data.azurerm_client_config.current.tenant_id
  sku_name                   = "standard"
  rbac_authorization_enabled = true
}

resource "azurerm_storage_account" "this" {
  name                      = "peerstorage"
  resource_group_name       = local.group
  location                  = local.location
  account_tier              = "Standard"
  account_replication_type  = "LRS"
  shared_access_key_enabled = false
}

resource "azurerm_storage_container" "this" {
  name               = "snapshots"
  storage_account_id = azurerm_storage_account.this.id
}

resource "azurerm_storage_management_policy" "this" {
  storage_account_id = azurerm_storage_account.this.id

  rule {
    name    = "old"
    enabled = true
    filters {
      blob_types   = ["blockBlob"]
      prefix_match = ["snapshots/"]
    }
    actions {
      base_blob {
        delete_after_days_since_modification_greater_than = 30
      }
    }
  }
}

resource "azurerm_linux_virtual_machine_scale_set" "this" {
  name                            = "peer"
  resource_group_name             = local.group
  location                        = local.location
  sku                             = "Standard_D4s_v5"
  instances                       = 3
  zones                           = ["1", "2", "3"]
  overprovision                   = false
  admin_username                  = "rke2"
  admin_password                  = "Only-in-the-sandbox-1"
  disable_password_authentication = false
  custom_data                     = base64encode("#cloud-config\n")
  depends_on                      = [azurerm_lb_rule.this]

  source_image_reference {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = "server"
    version   = "latest"
  }

  os_disk {
    caching              = "ReadWrite"
    storage_account_type = "Premium_LRS"
  }

  identity {
    type         = "UserAssigned"
    identity_ids = [azurerm_user_assigned_identity.this.id]
  }

  network_interface {
    name                      = "primary"
    primary                   = true
    network_security_group_id = azurerm_network_security_group.this.id

    ip_configuration {
      name                                   = "primary"
      primary                                = true
      subnet_id                              = azurerm_subnet.this.id
      load_balancer_backend_address_pool_ids = [for pool in azurerm_lb_backend_address_pool.this : pool.id]
    }
  }
}
