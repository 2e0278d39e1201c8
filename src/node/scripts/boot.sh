#!/bin/bash
# Takes a VM from its image to a Node, in the phases of docs/development/node-protocol.md. It runs at every boot, and
# skips the phases that have finished.
set -euo pipefail

readonly HERE=/var/lib/rke2-azure
readonly STATE=$HERE/state
readonly GIVEN=/etc/rke2-azure
readonly DROP_INS=/etc/rancher/rke2/config.yaml.d
readonly DATA=/var/lib/rancher/rke2
export HOME=/root

# shellcheck source=src/node/scripts/prepare.sh
source "$HERE/prepare.sh"
# shellcheck source=src/node/scripts/requirements.sh
source "$HERE/requirements.sh"
# shellcheck source=src/node/scripts/install.sh
source "$HERE/install.sh"

log() {
  printf '%(%FT%T%z)T %s\n' -1 "$1"
}

fail() {
  printf '%s' "$1" >"$STATE/message"
  exit 1
}

step() {
  bash "$HERE/step.sh" "$@"
}

# Replaces a state file whole, so that no reader sees half of it.
save() {
  printf '%s\n' "$2" >"$STATE/$1.new"
  sync "$STATE/$1.new"
  mv "$STATE/$1.new" "$STATE/$1"
}

report() {
  save boot.json "{\"format\": 1, \"state\": \"$1\", \"phase\": \"$phase\"}"
}

report_failure() {
  [[ -s $STATE/message ]] || printf '%s exited with status %s' "$2" "$1" >"$STATE/message"
  log "$phase failed: $(<"$STATE/message")"
  report failed
}

# once PHASE COMMAND...: runs the command unless it has succeeded on this disk.
once() {
  phase=$1
  shift
  [[ ! -e $STATE/done/$phase ]] || return 0
  log "$phase"
  report running
  "$@"
  touch "$STATE/done/$phase"
}

run_hook() {
  local hook=$GIVEN/${phase/_/-} status=0
  [[ -e $hook ]] || return 0
  if [[ $(head -c 2 "$hook") == '#!' ]]; then
    chmod u+x "$hook"
    "$hook" || status=$?
  else
    bash "$hook" || status=$?
  fi
  ((status == 0)) || fail "$phase exited with status $status"
}

# A found or restore job holds the lock while it has `server:` set aside. Should one have died, `server:`
# goes back first: without it a blank disk would found a second cluster.
start_rke2() {
  (
    flock 9
    [[ ! -e $STATE/20-join.yaml ]] || mv "$STATE/20-join.yaml" "$DROP_INS/"
    systemctl start --no-block "rke2-$ROLE.service"
  ) 9>>"$STATE/job.lock"
}

finish() {
  [[ $ROLE != server ]] || systemctl enable --now rke2-azure-snapshots.timer
  step finish
}

install -d -m 0700 "$STATE" "$STATE/done"
(umask 077 && touch /var/log/rke2-azure.log)
exec </dev/null >>/var/log/rke2-azure.log 2>&1
rm -f "$STATE/message"

phase=prepare
if [[ ! -e $STATE/nonce ]]; then
  report running
  save nonce "$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
fi
trap 'report_failure "$?" "$BASH_COMMAND"' EXIT
# Being stopped, for a reboot or a restore, is no failure.
trap 'trap - EXIT; exit 0' TERM

declare ROLE VERSION CNI MULTUS CIS_PROFILE SELINUX ARTIFACT_URL SYSTEM_REGISTRY
declare -A CHECKSUMS
settings=$(step settings)
eval "$settings"
FAMILY=$(distribution_family)
MINOR=$(cut -d . -f 2 <<<"$VERSION")

once prepare prepare_host
# The hook may count on these settings, or install what one of them needs. So nothing is demanded until it has run.
apply_kernel_settings || true
once pre_userdata run_hook
phase=prepare
[[ -e $STATE/done/install ]] || meet_requirements
apply_kernel_settings || fail "the kernel refused a setting in $REFUSED_SETTINGS: check sysctls"
fence_pods_in
if [[ -e $HERE/etcd_disk.sh ]]; then
  # shellcheck source=src/node/scripts/etcd_disk.sh
  source "$HERE/etcd_disk.sh"
  mount_etcd_disk
  [[ -e $STATE/done/install ]] || set_old_etcd_aside
fi
once secrets step secrets
once install install_rke2
[[ ! -e $HERE/audit.sh ]] || systemctl enable --now rke2-azure-audit.timer
once join step join
phase=start
[[ -e $STATE/done/start ]] || report running
start_rke2
once start step start
once post_userdata run_hook
once finish finish

trap - EXIT
report "done"
log "done"
