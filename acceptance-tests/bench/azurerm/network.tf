resource "azurerm_network_security_group" "nodes" {
  for_each = {
    agent = { deny-ssh = [400, "Deny", "*", "22"] }
    server = {
      allow-etcd = [120, "Allow", "10.0.0.0/20", "2379-2381"]
      deny-ssh   = [400, "Deny", "*", "22"]
      deny-etcd  = [410, "Deny", "*", "2379-2381"]
    }
  }
  name                = "demo-${each.key}"
  resource_group_name = var.resource_group_name
  location            = local.location

  dynamic "security_rule" {
    for_each = each.value
    content {
      name                       = security_rule.key
      priority                   = security_rule.value[0]
      access                     = security_rule.value[1]
      source_address_prefix      = security_rule.value[2]
      destination_port_range     = security_rule.value[3]
      direction                  = "Inbound"
      protocol                   = "Tcp"
      source_port_range          = "*"
      destination_address_prefix = "VirtualNetwork"
    }
  }
}

resource "azurerm_lb" "api" {
  name                = "demo-api"
  resource_group_name = var.resource_group_name
  location            = local.location

  frontend_ip_configuration {
    name      = "api"
    subnet_id = var.subnet_id
  }
}

resource "azurerm_lb_backend_address_pool" "api" {
  name            = "demo-servers"
  loadbalancer_id = azurerm_lb.api.id
}

resource "azurerm_lb_probe" "api" {
  name                = "api"
  loadbalancer_id     = azurerm_lb.api.id
  port                = 6443
  interval_in_seconds = 5
}

resource "azurerm_lb_rule" "api" {
  for_each                       = { api = 6443, supervisor = 9345 }
  name                           = each.key
  loadbalancer_id                = azurerm_lb.api.id
  protocol                       = "Tcp"
  frontend_port                  = each.value
  backend_port                   = each.value
  frontend_ip_configuration_name = "api"
  backend_address_pool_ids       = [azurerm_lb_backend_address_pool.api.id]
  probe_id                       = azurerm_lb_probe.api.id
  disable_outbound_snat          = true
  tcp_reset_enabled              = true
  idle_timeout_in_minutes        = 30
}

resource "azurerm_public_ip" "outbound" {
  name                = "demo-outbound-0"
  resource_group_name = var.resource_group_name
  location            = local.location
  allocation_method   = "Static"
}

resource "azurerm_lb" "public" {
  name                = "demo"
  resource_group_name = var.resource_group_name
  location            = local.location

  frontend_ip_configuration {
    name                 = "outbound"
    public_ip_address_id = azurerm_public_ip.outbound.id
  }
}

resource "azurerm_lb_backend_address_pool" "outbound" {
  name            = "demo-outbound"
  loadbalancer_id = azurerm_lb.public.id
}

resource "azurerm_lb_outbound_rule" "outbound" {
  name                     = "outbound"
  loadbalancer_id          = azurerm_lb.public.id
  protocol                 = "All"
  backend_address_pool_id  = azurerm_lb_backend_address_pool.outbound.id
  allocated_outbound_ports = 0
  tcp_reset_enabled        = true

  frontend_ip_configuration {
    name = "outbound"
  }
}
