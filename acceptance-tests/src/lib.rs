//! Runs real Terraform and OpenTofu with the provider against the sandbox.
