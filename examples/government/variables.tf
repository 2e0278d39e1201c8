variable "name" {
  type    = string
  default = "mission"
}

variable "rke2_version" {
  type    = string
  default = "v1.35.7+rke2r1"
}

variable "server_count" {
  type    = number
  default = 3
}

variable "agent_count" {
  type    = number
  default = 2
}

variable "tags" {
  type    = map(string)
  default = { program = "mission" }
}

variable "resource_group_name" {
  description = "A group for this cluster alone."
  type        = string
}

variable "subnet_id" {
  description = "The network team's subnet, in any resource group."
  type        = string
}

variable "vault_dns_zone_id" {
  description = "The zone privatelink.vaultcore.usgovcloudapi.net, or null if a policy adds the record."
  type        = string
}

variable "blob_dns_zone_id" {
  description = "The zone privatelink.blob.core.usgovcloudapi.net, or null if a policy adds the record."
  type        = string
}

variable "server_identity_id" {
  description = "A user-assigned identity for the servers."
  type        = string
}

variable "agent_identity_id" {
  description = "Another one, for the agents."
  type        = string
}

variable "proxy_url" {
  description = "The proxy through which servers reach Azure's management API."
  type        = string
}

variable "no_proxy" {
  description = "What else nodes reach directly, such as the mirror, the registry and the vault with its password."
  type        = list(string)
  default     = []
}

variable "trusted_ca_pem" {
  description = "The authorities of the proxy, the mirror and the registry, unless the image trusts them."
  type        = string
  default     = null
}

variable "artifact_url" {
  description = "A mirror of RKE2's releases and of the add-ons' charts."
  type        = string
}

variable "registry" {
  description = "The registry with RKE2's and the add-ons' images, and the Key Vault secret with its password."
  type        = object({ host = string, username = string, password_secret_id = string })
}
