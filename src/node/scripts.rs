//! The static files that run on a VM. `docs/development/node-protocol.md` says what they do.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::gzip;

/// A file that cloud-init writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct File {
    pub path: &'static str,
    /// In octal, as cloud-init's `permissions` takes it.
    pub mode: &'static str,
    text: &'static str,
}

impl File {
    /// Without comments and docstrings, since custom data is small and the rest of it is the user's. Lines keep their
    /// numbers.
    pub fn text(&self) -> String {
        const QUOTES: &str = "\"\"\"";
        let (mut text, mut in_docstring) = (String::new(), false);
        for line in self.text.lines() {
            let code = line.trim_start();
            if !in_docstring && code.starts_with(QUOTES) {
                // It may be all that a class has for a body.
                text.extend([&line[..line.len() - code.len()], "\"\""]);
            } else if !in_docstring && !code.starts_with("# ") {
                text += line;
            }
            in_docstring ^= code.matches(QUOTES).count() == 1;
            text.push('\n');
        }
        text
    }
}

macro_rules! files {
    ($folder:literal, $mode:literal: $($name:literal),+) => {
        &[$(File { path: concat!($folder, $name), mode: $mode, text: include_str!(concat!("scripts/", $name)) }),+]
    };
}

const BOOT: &[File] = files!("/var/lib/rke2-azure/", "0700": "boot.sh", "prepare.sh", "requirements.sh", "install.sh", "step.sh", "steps.py");
const BOOT_UNITS: &[File] = files!("/etc/systemd/system/", "0644": "rke2-azure-boot.service");
const SERVER_UNITS: &[File] =
    files!("/etc/systemd/system/", "0644": "rke2-azure-snapshots.service", "rke2-azure-snapshots.timer");

/// Only a server that has such a disk gets this.
pub const ETCD_DISK: File = files!("/var/lib/rke2-azure/", "0700": "etcd_disk.sh")[0];

/// Modules that both the boot and the verbs import. A command brings its own copy, never using the disk's.
const MODULES: &[File] = files!("/var/lib/rke2-azure/", "0600": "host.py", "cloud.py", "kube.py");
const SERVER_MODULES: &[File] = files!("/var/lib/rke2-azure/", "0600": "snapshots.py", "deferred.py");
/// Only in the custom data of servers that have a replica.
pub const REPLICA: &[File] = files!("/var/lib/rke2-azure/", "0600": "replica.py");
const VERBS: &[File] = files!(
    "", "0600": "ctl.py", "answers.py", "detached.py", "diagnosis.py", "drain.py", "etcd.py", "isolation.py", "jobs.py", "logs.py", "manifests.py",
    "nodes.py", "on_demand.py", "sealing.py", "status.py", "withdrawal.py", "audit.py", "references.py",
    "authorities.py", "encryption.py", "issuer.py", "rotation.py", "supervisor.py"
);
/// A node has these only if it uses them, since custom data is small.
pub const ACR: &[File] = files!("/var/lib/rke2-azure/", "0600": "acr.py");
pub const AUDIT: &[File] = files!("/var/lib/rke2-azure/", "0600": "audit.py", "audit.sh");
pub const AUDIT_UNITS: &[File] =
    files!("/etc/systemd/system/", "0644": "rke2-azure-audit.service", "rke2-azure-audit.timer");
const REPORTER: &[File] = files!("", "0600": "reporter.py", "health.py", "etcd.py", "host.py", "kube.py", "nodes.py");

/// cloud-init's `runcmd`. It does not wait for the boot, which may last until the provider founds the cluster.
pub const RUNCMD: &[&[&str]] = &[
    &["systemctl", "daemon-reload"],
    &["systemctl", "enable", "rke2-azure-boot.service"],
    &["systemctl", "start", "--no-block", "rke2-azure-boot.service"],
];

/// The script of every Run Command.
pub const CTL: &str = include_str!("scripts/ctl.sh");

/// The scripts and units that go in a node's custom data.
pub fn boot_files(server: bool) -> Vec<File> {
    let mut files = [BOOT, MODULES, BOOT_UNITS].concat();
    if server {
        files.extend([SERVER_MODULES, SERVER_UNITS].concat());
    }
    files
}

/// The value of `RKE2_HELPER`: a JSON object of Python modules by file name, gzipped, in base64.
pub fn ctl_helper() -> String {
    let modules: BTreeMap<_, _> = (VERBS.iter().chain(MODULES).chain(SERVER_MODULES).chain(REPLICA))
        .map(|file| (file.path.rsplit_once('/').map_or(file.path, |(_, name)| name), file.text))
        .collect();
    STANDARD.encode(gzip(serde_json::json!(modules).to_string().as_bytes()))
}

/// The Custom Script that installs the health reporter, gzipped, in base64. JSON escapes every quote in a module, so
/// none can end the string that holds them.
pub fn reporter_installer() -> &'static str {
    static INSTALLER: LazyLock<String> = LazyLock::new(|| {
        let modules = BTreeMap::from_iter(REPORTER.iter().map(|file| (file.path, file.text())));
        let script = include_str!("scripts/reporter.sh").replace("@MODULES@", &serde_json::json!(modules).to_string());
        STANDARD.encode(gzip(script.as_bytes()))
    });
    &INSTALLER
}
