# shellcheck shell=bash
# Mounts etcd's own disk, at every boot and before RKE2 can start. It holds all of `db`, since a restore renames `db/etcd`.

readonly ETCD_MOUNT=$DATA/server/db

mount_etcd_disk() {
  local device
  ! mountpoint -q "$ETCD_MOUNT" || return 0
  device=$(find_etcd_disk) ||
    fail "the etcd disk is not under /dev/disk/azure: on a size with NVMe, choose an image that has azure-vm-utils, or \
install that in pre_userdata and run udevadm trigger"
  # Status 2 says that the disk is blank. One that cannot be read is not.
  local status=0
  blkid --probe "$device" >/dev/null || status=$?
  ((status == 0 || status == 2)) || fail "the etcd disk $device cannot be read"
  ((status == 0)) || mkfs.ext4 -q -L rke2-etcd "$device"
  mkdir -p "$ETCD_MOUNT"
  # Should a later boot lack the disk, nothing can start another etcd on the OS disk in its place.
  chattr +i "$ETCD_MOUNT"
  mount -o noatime,nodev,nosuid "$device" "$ETCD_MOUNT"
}

# A reimage leaves the data of a member whose keys are gone. It is kept for whoever needs it.
set_old_etcd_aside() {
  chmod 0700 "$ETCD_MOUNT"
  [[ ! -e $ETCD_MOUNT/etcd ]] || mv "$ETCD_MOUNT/etcd" "$ETCD_MOUNT/etcd-before-reimage-$(date +%s)"
}

# SCSI's name, and NVMe's.
find_etcd_disk() {
  local link
  udevadm settle --timeout=60 >&2 || true
  for link in /dev/disk/azure/scsi1/lun0 /dev/disk/azure/data/by-lun/0; do
    udevadm info --query=name --root "--name=$link" 2>/dev/null && return
  done
  return 1
}
