variable "cluster_name" {
  description = "The name of the cluster and its statestore: up to 32 letters, digits and hyphens."
  type        = string
}

variable "subnet_id" {
  description = "The subnet for all nodes."
  type        = string
}

variable "resource_group_name" {
  description = "An existing group to build in. Empty means the subnet's."
  type        = string
  default     = ""
}

variable "cloud" {
  description = "AzureUSGovernmentCloud or AzurePublicCloud."
  type        = string
  default     = "AzureUSGovernmentCloud"
}

variable "server_public_ip" {
  description = "Whether the API gets a public address, open to authorized_ip_ranges."
  type        = bool
  default     = false
}

variable "server_open_ssh_public" {
  description = "Whether authorized_ip_ranges may reach the servers by SSH; with server_public_ip, on ports from 5000."
  type        = bool
  default     = false
}

variable "vm_size" {
  description = "The size of every node that has none of its own."
  type        = string
  default     = "Standard_D8_v3"
}

variable "server_vm_size" {
  description = "The servers' size. Empty means vm_size."
  type        = string
  default     = ""
}

variable "agent_vm_size" {
  description = "The agents' size. Empty means vm_size."
  type        = string
  default     = ""
}

variable "server_instance_count" {
  description = "How many servers to run: 1, 3, 5 or 7."
  type        = number
  default     = 1
}

variable "agent_instance_count" {
  description = "How many agents to run."
  type        = number
  default     = 2
}

# The old module has neither of these.

variable "rke2_version" {
  description = "The RKE2 release. A change replaces the nodes one by one."
  type        = string
  default     = "v1.35.7+rke2r1"
}

variable "authorized_ip_ranges" {
  description = "Whom server_public_ip and server_open_ssh_public let in. As in the old module, everybody by default."
  type        = set(string)
  default     = ["0.0.0.0/0"]
}
