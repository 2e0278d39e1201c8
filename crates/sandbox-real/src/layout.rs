//! Where things are, as a VM sees them. The sandbox reads a VM's disk at the same paths, [`under`] its root.

use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

/// What all VMs share, read-only.
pub const SHARED: &str = "/.sandbox";
/// The host's `/usr`, into which a VM's own `/usr` links.
pub const HOST_USR: &str = "/.sandbox/usr";
/// etcd, Kubernetes, and the sandbox's binary under each stand-in's name. It is on no `PATH`.
pub const PROGRAMS: &str = "/.sandbox/bin";
/// Holds a file for each fault that is on.
pub const FAULTS: &str = "/.sandbox/faults";
/// Exists if waits are to be cut short.
pub const HASTE: &str = "/.sandbox/haste";
/// The authority that the image trusts.
pub const IMAGE_CA: &str = "/.sandbox/ca.crt";

/// The VM as Azure made it, in JSON.
pub const PROVISIONING: &str = "/var/lib/sandbox/vm.json";
/// What the `rke2` stand-in read when it first started, as a [`sandbox_azure::machine::NodeReport`].
pub const FIRST_START: &str = "/var/lib/sandbox/first-start.json";
/// Made when this disk founds a cluster, and removed by the sandbox once it has taken note.
pub const FOUNDED: &str = "/var/lib/sandbox/founded";
/// The same for `--cluster-reset`.
pub const RESET: &str = "/var/lib/sandbox/reset";
/// One file for each systemd unit.
pub const JOURNAL: &str = "/var/log/journal";

/// RKE2's data directory.
pub const DATA: &str = "/var/lib/rancher/rke2";
pub const TLS: &str = "/var/lib/rancher/rke2/server/tls";
/// Exists if the disk holds an etcd member.
pub const ETCD_LOG: &str = "/var/lib/rancher/rke2/server/db/etcd/member/wal";
/// Exists from the start of `--cluster-reset` until RKE2 next starts.
pub const RESET_FLAG: &str = "/var/lib/rancher/rke2/server/db/reset-flag";
/// Tells clusters apart. It travels with the bootstrap data, to servers that join and into snapshots, and nothing
/// rotates it.
pub const CLUSTER_ID: &str = "/var/lib/rancher/rke2/server/cred/ipsec.psk";

/// The `PATH` of systemd's units and of Azure's agent.
pub const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Azure's name server. RKE2 takes no link-local one.
pub const NAME_SERVER: Ipv4Addr = Ipv4Addr::new(168, 63, 129, 16);
/// A VM's router, which answers names too.
pub const GATEWAY: Ipv4Addr = Ipv4Addr::new(169, 254, 0, 1);

/// Azure promises no order between an extension's script and cloud-init's `runcmd`, so each waits for up to this long.
pub const FIRST_BOOT_JITTER_MS: u64 = 400;

/// Exists unless the image has cgroup v1.
pub const CGROUP_V2: &str = "/sys/fs/cgroup/cgroup.controllers";
/// The release's `bin/rke2` is a script that sets these two and runs the stand-in.
pub const VERSION_VARIABLE: &str = "SANDBOX_RKE2_VERSION";
pub const ARCHITECTURE_VARIABLE: &str = "SANDBOX_RKE2_ARCHITECTURE";

/// The address of every host but the metadata service. It is set aside for examples, and no public address of the
/// sandbox's Azure can be the same.
pub const SERVICES: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);

/// One of the paths above, on the disk at `root`.
pub fn under(root: &Path, path: &str) -> PathBuf {
    root.join(path.trim_start_matches('/'))
}

/// One of [`PROGRAMS`].
pub fn program(name: &str) -> String {
    format!("{PROGRAMS}/{name}")
}
