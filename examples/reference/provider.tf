terraform {
  required_providers {
    rke2 = { source = "terraform.local/rke2-azure/rke2" }
  }
}

# The login comes from `az login` or from ARM_* variables, as for azurerm.
provider "rke2" {
  default_tags = { team = "platform" }
}
