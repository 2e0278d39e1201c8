# A private, hardened, airgapped cluster in a landing zone that other teams own.
# docs/guides/landing-zone.md says what to ask them for.

terraform {
  required_providers {
    rke2 = { source = "terraform.local/rke2-azure/rke2" }
  }
}

provider "rke2" {
  environment  = "usgovernment"
  default_tags = var.tags
}

locals {
  # SELinux needs an image of the RHEL or SLES family. Without the internet, it must bring the package rke2-selinux,
  # or have a repository that does.
  image = { publisher = "RedHat", offer = "RHEL", sku = "9-lvm-gen2" }

  # A proxy would ask the statestore's public endpoints, which are closed.
  statestore_hosts = [
    for url in [rke2_statestore.mission.vault_url, rke2_statestore.mission.snapshot_container_url] : split("/", url)[2]
  ]
}

resource "rke2_statestore" "mission" {
  name                          = var.name
  resource_group_name           = var.resource_group_name
  purge_protection_enabled      = true
  soft_delete_retention_days    = 90
  public_network_access_enabled = false
  create_role_assignments       = false

  private_endpoint = {
    subnet_id         = var.subnet_id
    vault_dns_zone_id = var.vault_dns_zone_id
    blob_dns_zone_id  = var.blob_dns_zone_id
  }
}

resource "rke2_cluster" "mission" {
  name                = var.name
  resource_group_name = var.resource_group_name
  statestore_id       = rke2_statestore.mission.id
  subnet_id           = var.subnet_id
  rke2_version        = var.rke2_version
  cis_profile         = true
  selinux             = true

  control_plane = {
    node_count             = var.server_count
    zones                  = ["1", "2", "3"]
    source_image_reference = local.image
    trusted_launch_enabled = true
  }

  identity = {
    server_identity_id      = var.server_identity_id
    agent_identity_id       = var.agent_identity_id
    create_role_assignments = false
  }

  network_profile = { outbound_type = "userDefinedRouting" }
  trusted_ca_pem  = var.trusted_ca_pem

  http_proxy_config = {
    https_proxy = var.proxy_url
    no_proxy    = concat(local.statestore_hosts, var.no_proxy)
  }

  airgap = {
    artifact_url            = var.artifact_url
    system_default_registry = var.registry.host
  }

  registries = {
    (var.registry.host) = { username = var.registry.username, password_secret_id = var.registry.password_secret_id }
    "docker.io"         = { endpoints = ["https://${var.registry.host}"] }
  }
}

resource "rke2_nodepool" "general" {
  name                   = "general"
  cluster_data           = rke2_cluster.mission.cluster_data
  node_count             = var.agent_count
  zones                  = ["1", "2", "3"]
  source_image_reference = local.image
  trusted_launch_enabled = true
}

output "cluster_id" {
  value = rke2_cluster.mission.id
}

output "host" {
  value = rke2_cluster.mission.host
}
