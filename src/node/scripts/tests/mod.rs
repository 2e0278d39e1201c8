//! Runs the scripts unmodified, in namespaces with files of their own and no network, against stand-in programs.

#[cfg(target_os = "linux")]
mod acr;
#[cfg(target_os = "linux")]
mod audit;
#[cfg(target_os = "linux")]
mod boot;
#[cfg(target_os = "linux")]
mod ctl;
#[cfg(target_os = "linux")]
mod etcd_disk;
mod guards;
#[cfg(target_os = "linux")]
mod incidents;
#[cfg(target_os = "linux")]
mod install;
#[cfg(target_os = "linux")]
mod issuer;
#[cfg(target_os = "linux")]
mod manifests;
#[cfg(target_os = "linux")]
mod prepare;
#[cfg(target_os = "linux")]
mod recovery;
#[cfg(target_os = "linux")]
mod references;
#[cfg(target_os = "linux")]
mod reporter;
#[cfg(target_os = "linux")]
mod requirements;
#[cfg(target_os = "linux")]
mod rotation;
#[cfg(target_os = "linux")]
mod snapshots;
#[cfg(target_os = "linux")]
mod vm;
#[cfg(target_os = "linux")]
mod world;

use base64::prelude::{BASE64_STANDARD, Engine};

use super::{boot_files, ctl_helper};
use crate::node::gzip;

#[cfg(not(target_os = "linux"))]
#[test]
#[ignore = "NOT RUN: the tests of boot.sh and ctl.sh need Linux's namespaces"]
fn the_scripts_run() {
    panic!("the tests of boot.sh and ctl.sh need Linux's namespaces");
}

/// No more than version 0.1.0's took, each with its entry, or a hook that fitted then would be refused.
#[test]
fn the_scripts_leave_room_for_the_users_text() {
    let size = |server| -> usize {
        boot_files(server).iter().map(|file| BASE64_STANDARD.encode(gzip(file.text().as_bytes())).len() + 110).sum()
    };
    assert!(size(false) < 19_500 && size(true) < 25_000, "{} and {} bytes", size(false), size(true));
    assert!(ctl_helper().len() < 96 * 1024, "the helper must fit one environment variable");
}
