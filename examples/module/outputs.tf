output "rke2_cluster" {
  description = "The cluster, in the old module's shape. As there, server_url is the API's bare address."
  value = {
    name                       = rke2_cluster.this.name
    server_url                 = regex("//([^:]+)", rke2_cluster.this.host)[0]
    cluster_identity_id        = rke2_cluster.this.cluster_data.cluster_identity_id
    cluster_identity_client_id = rke2_cluster.this.cluster_data.cluster_identity_client_id
    token                      = rke2_cluster.this.cluster_data.token
  }
}

output "kv_name" {
  description = "The Key Vault that holds the secrets kubeconfig and node-key."
  value       = rke2_statestore.this.vault_name
}

output "rg_name" {
  description = "The resource group that holds the cluster."
  value       = local.resource_group_name
}

# The old module lacks this one.

output "cluster_data" {
  description = "What another rke2_nodepool needs in order to join."
  value       = rke2_cluster.this.cluster_data
}
