//! etcd's own disk.

use std::fs;

use serde_json::json;

use super::vm::Vm;
use crate::node::scripts::ETCD_DISK;

const DB: &str = "/var/lib/rancher/rke2/server/db";

fn server(link: Option<&str>) -> Vm {
    let vm = Vm::new(json!({}));
    vm.write(ETCD_DISK.path, ETCD_DISK.text());
    link.iter().for_each(|link| vm.write(&format!("/dev/disk/azure/{link}"), "/dev/sdc\n"));
    vm
}

#[test]
fn a_blank_disk_is_formatted_once_and_mounted_at_every_boot() {
    let vm = server(Some("data/by-lun/0"));
    vm.exit_with(2, "blkid");
    let (vm, mount) = (vm.booted(), format!("mount -o noatime,nodev,nosuid /dev/sdc {DB}"));
    vm.assert_calls(&["mkfs.ext4", &format!("chattr +i {DB}"), &mount, "RKE2 starts"]);

    for file in ["/mounted", "/calls"] {
        fs::remove_file(vm.path(file)).unwrap();
    }
    vm.write("/statuses", "");
    let vm = vm.booted();
    vm.assert_calls(&[&mount, "RKE2 starts"]);
    vm.assert_no_call("mkfs");
    assert_eq!(fs::read_dir(vm.path(DB)).unwrap().count(), 2, "a reboot leaves etcd and the snapshots as they are");
}

#[test]
fn rke2_does_not_start_without_the_disk() {
    let (missing, unreadable) = (server(None), server(Some("scsi1/lun0")));
    unreadable.exit_with(4, "blkid");
    for (vm, words) in [(missing, "azure-vm-utils"), (unreadable, "cannot be read")] {
        assert!(vm.boot().contains(words));
        vm.assert_no_call("mkfs");
        vm.assert_no_call("RKE2 starts");
    }
}

#[test]
fn a_reimaged_server_keeps_its_old_data_and_does_not_start_from_it() {
    let vm = server(Some("scsi1/lun0"));
    vm.write(&format!("{DB}/etcd/name"), "old");
    let vm = vm.booted();
    let kept = fs::read_dir(vm.path(DB)).unwrap().flatten().filter(|it| it.path().join("name").exists());
    assert!(
        matches!(&Vec::from_iter(kept)[..], [it] if it.file_name().to_string_lossy().starts_with("etcd-before-reimage"))
    );
}
