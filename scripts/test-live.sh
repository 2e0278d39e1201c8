#!/usr/bin/env bash
# Runs the acceptance scenarios on the real subscription that the ARM_* variables or the Azure CLI log in to.
#
# usage: scripts/test-live.sh COMMAND...
#
# COMMAND runs the acceptance tests' binary, and gets the test runner's options. LIVE_TESTS picks scenarios by name.
set -euo pipefail

group=${TF_VAR_resource_group_name:?Set it to an existing resource group that holds nothing of value.}
subnet=${TF_VAR_subnet_id:?Set it to an existing subnet with room for 16 addresses.}

cat <<TEXT
This creates real Azure resources, and costs money. One scenario at a time, it builds and then destroys:

  - a key vault and a storage account
  - two managed identities, with role assignments
  - two load balancers, two network security groups and a public address
  - scale sets with up to 6 Standard_D4s_v5 VMs in all (24 vCPUs)

Their names begin with "demo". The login must be able to assign roles.

  Subscription:    ${ARM_SUBSCRIPTION_ID:-that of the Azure CLI}
  Resource group:  $group
  Subnet:          $subnet

A scenario that fails still destroys what it built. If you interrupt the run, run \`terraform destroy\` on the state
that it leaves under target/acceptance, or empty the group.

TEXT

if [ "${CONFIRM:-}" != "$group" ]; then
  echo "Nothing was created. To go ahead, run it again with CONFIRM=$group." >&2
  exit 1
fi

export ACCEPTANCE_NODES=live
"$@" --ignored --exact live::assumptions_about_azure_and_rke2_hold
"$@" --test-threads=1 "${LIVE_TESTS:-}"
