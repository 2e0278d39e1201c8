# Takes the root inputs of rancherfederal/rke2-azure-tf and gives its outputs, so a call needs only another `source`.
# It builds a new cluster and cannot take over a running one: read docs/guides/migration.md first.

terraform {
  required_version = ">= 1.3"
  required_providers {
    rke2 = { source = "terraform.local/rke2-azure/rke2" }
  }
}

# To call this module with count, for_each or depends_on, move this block to your root module.
provider "rke2" {
  environment = var.cloud
}

locals {
  resource_group_name = coalesce(var.resource_group_name, split("/", var.subnet_id)[4])
  tags                = { Environment = var.cluster_name, Terraform = "true" }

  sizes = {
    server = coalesce(var.server_vm_size, var.vm_size)
    agent  = coalesce(var.agent_vm_size, var.vm_size)
  }

  # Older sizes without premium storage, the default among them, take neither the provider's default disk nor its
  # generation 2 image.
  disk_type = "StandardSSD_LRS"
  images = { for role, size in local.sizes : role => {
    publisher = "Canonical"
    offer     = "ubuntu-24_04-lts"
    sku       = can(regex("(?i)^(standard_)?[adef][0-9]+[im]?(_v[23])?$", size)) ? "server-gen1" : "server"
  } }
}

resource "rke2_statestore" "this" {
  name                = var.cluster_name
  resource_group_name = local.resource_group_name
  tags                = local.tags
}

resource "rke2_cluster" "this" {
  name                = var.cluster_name
  resource_group_name = local.resource_group_name
  statestore_id       = rke2_statestore.this.id
  subnet_id           = var.subnet_id
  rke2_version        = var.rke2_version
  tags                = local.tags

  private_cluster_enabled  = !var.server_public_ip
  authorized_ip_ranges     = var.server_public_ip ? var.authorized_ip_ranges : null
  ssh_authorized_ip_ranges = var.server_open_ssh_public ? var.authorized_ip_ranges : []

  control_plane = {
    node_count                   = var.server_instance_count
    vm_size                      = local.sizes.server
    source_image_reference       = local.images.server
    os_disk_storage_account_type = local.disk_type
  }
}

resource "rke2_nodepool" "generic" {
  name         = "generic"
  cluster_data = rke2_cluster.this.cluster_data
  tags         = local.tags

  node_count                   = var.agent_instance_count
  vm_size                      = local.sizes.agent
  source_image_reference       = local.images.agent
  os_disk_storage_account_type = local.disk_type
}
