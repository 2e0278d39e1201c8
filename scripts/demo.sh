#!/usr/bin/env bash
# Applies examples/quickstart with real Terraform and the real provider, against the local sandbox.
set -euo pipefail
cd "$(dirname "$0")/.."

cat <<'TEXT'
Nothing in this demo touches Azure, and it needs no account. Terraform and the provider are the real ones;
Azure and its machines are simulated on this computer by rke2-sandbox.

TEXT

if ! terraform=$(command -v terraform || command -v tofu); then
  scripts/install-tools.sh terraform
  terraform=$PWD/.tools/bin/terraform
fi

cargo build --workspace --locked
binaries=$(cd "${CARGO_TARGET_DIR:-target}/debug" && pwd)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp examples/quickstart/*.tf "$scratch"
cd "$scratch"
export CHECKPOINT_DISABLE=1 TF_IN_AUTOMATION=1

in_sandbox() {
  "$binaries/rke2-sandbox" run --state "$scratch/sandbox" -- "$@"
}

in_sandbox "$terraform" init -input=false >/dev/null
in_sandbox "$terraform" apply -input=false -auto-approve
echo
"$binaries/rke2-sandbox" report --state "$scratch/sandbox"

cat <<TEXT

To build the same cluster on a real subscription, where it costs money:

  $binaries/terraform-provider-rke2 install
  az login
  cd examples/quickstart
  $terraform init
  $terraform apply -var resource_group_name=GROUP -var subnet_id=SUBNET_ID

The group and the subnet must exist. For Azure Government, first run
\`az cloud set --name AzureUSGovernment\` and \`export ARM_ENVIRONMENT=usgovernment\`.
TEXT
