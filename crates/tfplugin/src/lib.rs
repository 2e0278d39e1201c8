//! Serves Terraform's plugin protocol, version 6.
