# OpenTofu does not open an ephemeral resource that refers to a resource with pending changes, which would leave the
# kubernetes provider without a login whenever the cluster is edited. It does not look through a local.
locals {
  cluster_id = rke2_cluster.shop.id
}

# A certificate for this run alone. It reaches neither the plan nor the state.
ephemeral "rke2_kubeconfig" "shop" {
  cluster_id = local.cluster_id
  ttl        = "4h" # It must outlast an apply that replaces every node.
}

provider "kubernetes" {
  host                   = ephemeral.rke2_kubeconfig.shop.host
  cluster_ca_certificate = ephemeral.rke2_kubeconfig.shop.cluster_ca_certificate
  client_certificate     = ephemeral.rke2_kubeconfig.shop.client_certificate
  client_key             = ephemeral.rke2_kubeconfig.shop.client_key
}

variable "workers" {
  description = "How many pods to run on the Spot pool."
  type        = number
  default     = 2
}

resource "kubernetes_namespace_v1" "batch" {
  depends_on = [data.rke2_cluster_health.shop]

  metadata {
    name = "batch"
  }
}

resource "kubernetes_deployment_v1" "worker" {
  metadata {
    name      = "worker"
    namespace = kubernetes_namespace_v1.batch.metadata[0].name
  }

  spec {
    replicas = var.workers

    selector {
      match_labels = { app = "worker" }
    }

    template {
      metadata {
        labels = { app = "worker" }
      }

      spec {
        node_selector = rke2_nodepool.spot.node_labels

        toleration {
          key    = "capacity"
          value  = "spot"
          effect = "NoSchedule"
        }

        container {
          name  = "worker"
          image = "registry.k8s.io/pause:3.10"
        }
      }
    }
  }
}
