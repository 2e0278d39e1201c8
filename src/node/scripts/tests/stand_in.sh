#!/bin/bash
# Every program of the host that a test must not really run. It is called by that program's name, and notes the
# call in $FIXTURE/calls.
set -euo pipefail

program=${0##*/}
data=/var/lib/rancher/rke2
echo "$program $*" >>"$FIXTURE/calls"

# The test's own exit statuses come first.
while read -r status pattern; do
  [[ "$program $*" != *"$pattern"* ]] || exit "$status"
done <"$FIXTURE/statuses"

note_mode() {
  if [[ -e /etc/rancher/rke2/config.yaml.d/20-join.yaml ]]; then
    echo "RKE2 $1 with server:"
  else
    echo "RKE2 $1 alone"
  fi >>"$FIXTURE/calls"
}

start_rke2() {
  note_mode starts
  cat /etc/rancher/rke2/config.yaml.d/* >"$FIXTURE/drop-ins"
  mkdir -p $data/bin $data/agent
  ln -sf "$FIXTURE/bin/kubectl" "$FIXTURE/bin/crictl" $data/bin/
  if [[ $1 == rke2-server.service ]]; then
    mkdir -p $data/server/db/etcd/member/wal $data/server/db/snapshots
    echo 'server: https://127.0.0.1:6443' >/etc/rancher/rke2/rke2.yaml
  else
    touch $data/agent/kubelet.kubeconfig
  fi
}

case "$program $*" in
  curl*)
    # The real curl, so that its options are checked, but to the test's own socket whatever the URL.
    echo "curl sees https_proxy=${https_proxy:-}" >>"$FIXTURE/calls"
    exec env -i /usr/bin/curl --unix-socket "$FIXTURE/world" "${@/#https:/http:}"
    ;;
  "kubectl "*" proxy "*)
    ln -s "$FIXTURE/world" "${4#--unix-socket=}"
    echo "Starting to serve"
    exec sleep 600
    ;;
  "crictl "*" ps "*) echo c0ffee ;;
  "crictl "*) cat "$FIXTURE/etcd-${*: -1}" ;;
  "rke2 etcd-snapshot save --name "*) cp "$FIXTURE/database" "$data/server/db/snapshots/$4-$HOSTNAME-$(date +%s)" ;;
  "rke2 server --cluster-reset "*)
    [[ -n ${RKE2_TOKEN:-} || -e $data/server/token ]] || { echo "please pass --token" && exit 1; }
    note_mode resets
    cp "${3#*=}" "$FIXTURE/restored"
    ;;
  "systemctl is-"*) [[ -e $FIXTURE/active/$3 ]] ;;
  "systemctl show "*) cat "$FIXTURE/restarts" ;;
  "systemctl "*"start --no-block rke2-server.service" | "systemctl "*"start --no-block rke2-agent.service")
    [[ $(<"$FIXTURE/restarts") != 0 ]] || start_rke2 "$3"
    ;;
  systemd-run*) "${@:5}" || true ;;
  "df --block-size=1M "*) cat "$FIXTURE/df-${2#*=}" ;;
  df*) echo /dev/mapper/rootvg-varlv ;;
  lvs*) echo "  rootvg" ;;
  pvs*) printf '  %s\n' /dev/sda4 /dev/nvme0n1p2 /dev/nvme1n1 ;;
  journalctl*) cat "$FIXTURE/journal" ;;
  uname*) cat "$FIXTURE/machine" ;;
  "mountpoint -q $data"*) [[ -e $FIXTURE/mounted ]] ;;
  "udevadm info "*) cat "$FIXTURE${4#--name=}" ;;
  "mount "*) touch "$FIXTURE/mounted" ;;
  mountpoint*) grep -q sles /etc/os-release ;;
  "iptables "*" -C "* | getent* | rpm*) exit 1 ;;
esac
