# The peer for start-up: the smallest Go provider, with as many resources as the quickstart.

terraform {
  required_providers {
    random = { source = "hashicorp/random" }
  }
}

resource "random_id" "statestore" { byte_length = 8 }
resource "random_id" "cluster" { byte_length = 8 }
resource "random_id" "pool" { byte_length = 8 }
