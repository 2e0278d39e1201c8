#!/usr/bin/env bash
set -euo pipefail

usage="usage: smoke-test.sh [--internal] [--image IMAGE] [--storage-class NAME] [--timeout SECONDS]

Checks the cluster of kubectl's current context: every node is Ready, a LoadBalancer Service gets an address, a claim
is Bound and a pod is Running. It works in a new namespace, and deletes that with its address and disk however it ends.

  --internal        ask for an address in the subnet instead of a public one
  --image           the pod's image, which must keep running; by default registry.k8s.io/pause:3.10
  --storage-class   the claim's class; by default the cluster's default
  --timeout         how long each check, and the cleaning up, may take; by default 600"

internal=false image=registry.k8s.io/pause:3.10 class='' timeout=600 namespace=''

fail() {
  echo "FAILED: $1" >&2
  exit 1
}

misused() {
  printf '%s\n\n%s\n' "$1" "$usage" >&2
  exit 2
}

while (($#)); do
  case $1 in
    --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
    --internal) internal=true ;;
    --image | --storage-class | --timeout)
      [[ -n ${2:-} ]] || misused "$1 needs a value."
      case $1 in
        --image) image=$2 ;;
        --storage-class) class=$2 ;;
        --timeout) timeout=${2%s} ;;
      esac
      shift
      ;;
    -h | --help) echo "$usage" && exit ;;
    *) misused "There is no option $1." ;;
  esac
  shift
done
[[ $timeout =~ ^[1-9][0-9]*$ ]] || misused "--timeout takes a number of seconds."
[[ $image$class =~ ^[A-Za-z0-9._:/@-]+$ ]] || misused "--image and --storage-class each take one name."
command -v kubectl >/dev/null || fail "kubectl is not on PATH."

kube() {
  kubectl --request-timeout=30s ${namespace:+"--namespace=$namespace"} "$@"
}

# Repeats a command until it succeeds or the time is up.
eventually() {
  local deadline=$((SECONDS + timeout))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 1
  done
}

# shows OBJECT PATTERN JSONPATH: leaves in `seen` what the path gives.
shows() {
  seen=$(kube get "$1" --output="jsonpath=$3" 2>&1) && [[ $seen =~ $2 ]]
}

# expect CLAIM OBJECT PATTERN JSONPATH
expect() {
  if ! eventually shows "${@:2}"; then
    [[ -z $namespace ]] || kube get events >&2 || true
    fail "after $timeout seconds it is not true that $1. Last seen: ${seen:-nothing}"
  fi
  echo "ok: $1"
}

is_gone() {
  local found
  found=$(kube get "$@" --ignore-not-found --output=name) && [[ -z $found ]]
}

# The namespace stays until the cloud controller has released the address, and the volume until its disk is deleted.
clean_up() {
  local volume
  volume=$(kube get pvc/smoke --ignore-not-found --output='jsonpath={.spec.volumeName}') || volume=''
  # A class may retain its disks, and this one holds nothing.
  [[ -z $volume ]] ||
    kube patch "pv/$volume" --patch '{"spec": {"persistentVolumeReclaimPolicy": "Delete"}}' >/dev/null || true
  if kube delete "namespace/$namespace" --wait=false >/dev/null &&
    eventually is_gone "namespace/$namespace" ${volume:+"pv/$volume"}; then
    echo "ok: the namespace $namespace is deleted"
  else
    fail "the namespace $namespace${volume:+ or the volume $volume} is still there, and may cost money."
  fi
}

kube get nodes || fail "kubectl cannot list the nodes. Check KUBECONFIG, and the network path to the API."
expect "every node is Ready" nodes '^([^ ]+=True )+$' \
  '{range .items[*]}{.metadata.name}={.status.conditions[?(@.type=="Ready")].status}{" "}{end}'

namespace=$(kube create --output='jsonpath={.metadata.name}' --filename=- <<<'
apiVersion: v1
kind: Namespace
metadata: { generateName: smoke-test-, labels: { app.kubernetes.io/name: smoke-test } }')
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM
eventually shows serviceaccount/default default '{.metadata.name}' || fail "$seen"

# The pod meets the restricted Pod Security standard, which the CIS profile enforces.
kube create --filename=- >/dev/null <<YAML
apiVersion: v1
kind: Service
metadata:
  name: smoke
  annotations: { service.beta.kubernetes.io/azure-load-balancer-internal: "$internal" }
spec: { type: LoadBalancer, selector: { app: smoke }, ports: [{ port: 8080 }] }
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: smoke }
spec:
  accessModes: [ReadWriteOnce]
  resources: { requests: { storage: 1Gi } }
  ${class:+storageClassName: \"$class\"}
---
apiVersion: v1
kind: Pod
metadata: { name: smoke, labels: { app: smoke } }
spec:
  terminationGracePeriodSeconds: 1
  securityContext: { runAsNonRoot: true, runAsUser: 65535, seccompProfile: { type: RuntimeDefault } }
  volumes: [{ name: data, persistentVolumeClaim: { claimName: smoke } }]
  containers:
    - name: smoke
      image: "$image"
      securityContext: { allowPrivilegeEscalation: false, capabilities: { drop: [ALL] } }
      volumeMounts: [{ name: data, mountPath: /data }]
YAML

expect "the claim is Bound" pvc/smoke '^Bound$' '{.status.phase}'
expect "the pod is Running" pod/smoke '^Running$' '{.status.phase}'
expect "the Service has an address" service/smoke '^[0-9a-f.:]+$' '{.status.loadBalancer.ingress[0].ip}'
