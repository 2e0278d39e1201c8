# By way of a local, so that OpenTofu does not defer it whenever the cluster has a change pending.
locals {
  cluster_id = rke2_cluster.example.id
}

# Give its host, cluster_ca_certificate, client_certificate and client_key to the kubernetes or helm provider.
ephemeral "rke2_kubeconfig" "example" {
  cluster_id = local.cluster_id
  ttl        = "2h"
}
