#!/usr/bin/env bash
# The command of vm.rs's runs: it boots one VM, tries it, and prints what it finds.
#
# usage: vm.sh tour|wait
# shellcheck disable=SC2016 # The VM's shell expands them.
set -euo pipefail

set=/subscriptions/$ARM_SUBSCRIPTION_ID/resourceGroups/sandbox/providers/Microsoft.Compute/virtualMachineScaleSets/set
balancer=${set%/Microsoft.Compute/*}/Microsoft.Network/loadBalancers/balancer
rke2-sandbox arm PUT "$balancer" '{ "location": "usgovvirginia", "sku": { "name": "Standard" }, "properties": {
  "frontendIPConfigurations": [{ "name": "a", "properties": { "subnet": { "id": "'"${TF_VAR_subnet_id:?}"'" } } }],
  "backendAddressPools": [{ "name": "a" }],
  "probes": [{ "name": "a", "properties": { "protocol": "Http", "port": 80, "requestPath": "/healthy" } }],
  "loadBalancingRules": [{ "name": "a", "properties": {
    "protocol": "Tcp", "frontendPort": 8080, "backendPort": 8080, "enableFloatingIP": true,
    "frontendIPConfiguration": { "id": "'"$balancer"'/frontendIPConfigurations/a" },
    "backendAddressPool": { "id": "'"$balancer"'/backendAddressPools/a" }, "probe": { "id": "'"$balancer"'/probes/a" } } }] } }' >/dev/null
custom_data=$(base64 --wrap=0 <<<$'#cloud-config\nruncmd: ["echo ran >>/root/custom-data"]')
# extension NAME PUBLISHER TYPE VERSION SETTINGS
extension() {
  echo '{ "name": "'"$1"'", "properties": {
    "publisher": "'"$2"'", "type": "'"$3"'", "typeHandlerVersion": "'"$4"'", "settings": '"$5"' } }'
}
# script TEXT
script() {
  extension script Microsoft.Azure.Extensions CustomScript 2.1 '{ "script": "'"$(gzip <<<"$1" | base64 --wrap=0)"'" }'
}
rke2-sandbox arm PUT "$set" '{
  "location": "usgovvirginia", "sku": { "name": "Standard_D4s_v5", "capacity": 1 },
  "properties": { "upgradePolicy": { "mode": "Manual" }, "virtualMachineProfile": {
    "osProfile": { "computerNamePrefix": "vm", "adminUsername": "rke2", "adminPassword": "x", "customData": "'"$custom_data"'" },
    "extensionProfile": { "extensions": ['"$(script 'echo "$(id -un) under $(cat /proc/1/comm)" >>/var/log/script')"'] },
    "storageProfile": { "imageReference": { "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest" } },
    "networkProfile": { "networkInterfaceConfigurations": [{ "name": "nic", "properties": {
      "ipConfigurations": [{ "name": "ip", "properties": { "subnet": { "id": "'"$TF_VAR_subnet_id"'" },
        "loadBalancerBackendAddressPools": [{ "id": "'"$balancer"'/backendAddressPools/a" }] } }] } }] } } } }' >/dev/null
read -r node id < <(rke2-sandbox arm GET "$set/virtualMachines" |
  python3 -c 'import json, sys; vm = json.load(sys.stdin)["value"][0]; print(vm["properties"]["osProfile"]["computerName"], vm["id"])')

inside() {
  rke2-sandbox exec "$node" -- bash -c "$1"
}

# look WHEN
look() {
  inside 'echo "'"$1"': $(systemctl is-system-running --wait) $(cloud-init status) $(cat /root/* | xargs)" \
    "panic=$(sysctl -n kernel.panic) forward=$(sysctl -n net.ipv4.ip_forward) rules=$(iptables -S FORWARD | grep -c DROP)"'
}

look booted
if [ "$1" = wait ]; then exec sleep 600; fi

rke2-sandbox arm PUT "$id/runCommands/try" '{ "location": "usgovvirginia", "properties": {
  "source": { "script": "echo $WORD >/root/note; echo \"command: $(id -un) under $(cat /proc/1/comm)\"" },
  "protectedParameters": [{ "name": "WORD", "value": "kept" }] } }' >/dev/null
rke2-sandbox arm GET "$id/runCommands/try?\$expand=instanceView" | grep -o 'command: root[a-z ]*'
rke2-sandbox arm DELETE "$id/runCommands/try" >/dev/null

# health WHEN
health() {
  echo "$1: $(rke2-sandbox arm GET "$set/virtualMachines?\$expand=instanceView" | grep -o 'HealthState/[a-z]*' || echo none)"
}

# The second script starts a service that only the VM itself can reach, and fails if that does not come up.
health "no extension"
rke2-sandbox arm PATCH "$set" '{ "properties": { "virtualMachineProfile": { "extensionProfile": { "extensions": ['"$(script '#!/bin/bash -e
  echo "upgraded by ${BASH##*/}" >>/var/log/script; mkdir /srv/health
  printf "[Service]\nExecStart=python3 -m http.server -b 127.0.0.1 -d /srv/health 9347\n" >/etc/systemd/system/health.service
  systemctl start health; curl -so /dev/null --retry 30 --retry-all-errors --retry-delay 1 localhost:9347')"', '"$(
  extension health Microsoft.ManagedServices ApplicationHealthLinux 2.0 \
    '{ "protocol": "http", "port": 9347, "requestPath": "/ready", "gracePeriod": 1500 }'
)"'] } } } }' >/dev/null
rke2-sandbox arm POST "$set/manualupgrade" '{ "instanceIds": ["'"${id##*/}"'"] }' >/dev/null
inside 'echo "scripts: $(paste -sd, /var/log/script)"'
health "not found"
for state in Healthy Unhealthy; do
  inside 'echo "{\"ApplicationHealthState\": \"'$state'\"}" >/srv/health/ready'
  health "says $state"
done
inside 'systemctl stop health'
health silent

inside 'sysctl -qp - <<<"kernel.panic=77
net.ipv4.ip_forward=1"; iptables -A FORWARD -j DROP'
look changed
# A privileged pod has a /proc of its own, without the plain files.
inside 'unshare --mount --pid --fork --mount-proc test -w /proc/sys/kernel/panic || echo "pod: refused"'
inside 'echo "metadata: $(curl -sSH Metadata:true "169.254.169.254/metadata/instance/compute/osType?api-version=2021-02-01&format=text")"'
inside 'echo "mirror: $(curl -sS https://mirror.sandbox.test/rke2/v1.34.4%2Brke2r1/sha256sum-amd64.txt)"'
inside 'url=https://mirror.sandbox.test/v2/example/tiny
  layer=$(curl -sS $url/manifests/1 | python3 -c "import json, sys; print(json.load(sys.stdin)[\"layers\"][0][\"digest\"])")
  echo "registry: $(curl -sS $url/blobs/$layer)"'

# A closed container registry behind a private endpoint, and a name for the load balancer.
providers=${set%/Microsoft.Compute/*}
registry=$providers/Microsoft.ContainerRegistry/registries/images
identity=$providers/Microsoft.ManagedIdentity/userAssignedIdentities/node
zones=$providers/Microsoft.Network/privateDnsZones
# put ID LOCATION PROPERTIES [MORE]
put() {
  rke2-sandbox arm PUT "$1" '{ "location": "'"$2"'", "properties": { '"$3"' }'"${4:+, $4}"' }' >/dev/null
}
put "$registry" usgovvirginia '"publicNetworkAccess": "Disabled"' '"sku": { "name": "Premium" }'
put "$identity" usgovvirginia ''
put "$set" usgovvirginia '' '"identity": { "type": "UserAssigned", "userAssignedIdentities": { "'"$identity"'": {} } }'
for zone in privatelink.azurecr.test corp.test; do
  put "$zones/$zone" global ''
  put "$zones/$zone/virtualNetworkLinks/a" global '"virtualNetwork": { "id": "'"${TF_VAR_subnet_id%/subnets/*}"'" }'
done
put "$zones/corp.test/A/web" global '"ttl": 60, "aRecords": [{ "ipv4Address": "10.0.0.4" }]'
put "$providers/Microsoft.Network/privateEndpoints/a" usgovvirginia '"subnet": { "id": "'"$TF_VAR_subnet_id"'" },
  "privateLinkServiceConnections": [{ "name": "a", "properties": { "privateLinkServiceId": "'"$registry"'", "groupIds": ["registry"] } }]'
put "$providers/Microsoft.Network/privateEndpoints/a/privateDnsZoneGroups/a" global \
  '"privateDnsZoneConfigs": [{ "name": "a", "properties": { "privateDnsZoneId": "'"$zones"'/privatelink.azurecr.test" } }]'
pull() {
  inside 'host=images.azurecr.test layer=sha256:$(sha256sum <<<layer | cut -c-64)
    token() { curl -sS "$@" | python3 -c "import json, sys; d = json.load(sys.stdin); print(d.get(\"access_token\") or d[\"refresh_token\"])"; }
    entra=$(token -H Metadata:true "169.254.169.254/metadata/identity/oauth2/token?api-version=2018-02-01&resource=https://containerregistry.azure.net")
    refresh=$(token -d "grant_type=access_token&service=$host&access_token=$entra" https://$host/oauth2/exchange)
    access=$(token -u "00000000-0000-0000-0000-000000000000:$refresh" "https://$host/oauth2/token?service=$host&scope=repository:example/tiny:pull")
    get() { curl -sSH "Authorization: Bearer $access" "https://$host/v2/example/tiny/$@"; }
    echo $(get manifests/1 -o /dev/null -w "%{http_code}") $(get blobs/$layer --fail 2>/dev/null)'
}
echo "without a role: $(pull)"
principal=$(rke2-sandbox arm GET "$identity" | python3 -c 'import json, sys; print(json.load(sys.stdin)["properties"]["principalId"])')
put "$registry/providers/Microsoft.Authorization/roleAssignments/$principal" global \
  '"principalId": "'"$principal"'", "roleDefinitionId": "7f951dda-4ed3-4680-a7ca-43fe172d538d"'
echo "with AcrPull: $(pull)"
inside 'echo "record: $(getent hosts web.corp.test | cut -d" " -f1)"'

# A web server under the name of RKE2's unit takes the floating address, as kube-proxy would.
inside 'mkdir /srv/www; echo hello >/srv/www/index.html
  iptables -t nat -A PREROUTING -d 10.0.0.4 -p tcp --dport 8080 -j REDIRECT --to-ports 80
  printf "[Service]\nRestart=always\nExecStart=python3 -m http.server -d /srv/www 80\n" >/etc/systemd/system/rke2-agent.service
  systemctl start rke2-agent; curl -so /dev/null --retry 30 --retry-all-errors --retry-delay 1 localhost'
echo "unhealthy: $(curl -s 10.0.0.4:8080 || echo closed)"
inside 'touch /srv/www/healthy'
echo "healthy: $(curl -sS 10.0.0.4:8080)"
echo "by name: $(curl -sS --proxytunnel --proxy "$HTTPS_PROXY" web.corp.test:8080)"
rke2-sandbox fault kill-node "$node"
sleep 2
echo "killed: $(curl -s 10.0.0.4:8080 || echo closed)"
rke2-sandbox fault clear
echo "cleared: $(curl -s --retry 30 --retry-all-errors --retry-delay 1 10.0.0.4:8080)"
rke2-sandbox fault rke2-exits agent
inside 'systemctl restart rke2-agent 2>/dev/null || echo "exits: refused"'
# Without the filter, a sync of no file fails.
inside 'echo "sync: $(systemd-run -qP --unit=rke2-sync python3 -c "import os; print(os.fsync(99))")"'

rke2-sandbox arm POST "$id/restart" >/dev/null
look restarted

boot=$(inside 'cat /proc/sys/kernel/random/boot_id')
inside 'systemctl reboot' || true
for _ in $(seq 300); do
  if now=$(inside 'cat /proc/sys/kernel/random/boot_id' 2>/dev/null) && [ "$now" != "$boot" ]; then break; fi
  sleep 0.2
done
[ "$now" != "$boot" ]
look rebooted

rke2-sandbox arm POST "$id/reimage" '{}' >/dev/null
look reimaged
inside 'echo "scripts: $(paste -sd, /var/log/script)"'
