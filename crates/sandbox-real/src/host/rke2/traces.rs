//! What RKE2 has done on a disk, read from the files that it leaves there.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use sandbox_azure::machine::NodeReport;
use sandbox_nodes::encoding::sha256;
use sandbox_nodes::rke2_config::{CONFIG_PATH, Config};

use crate::files;
use crate::host::platform::Membership;
use crate::layout::{CLUSTER_ID, DATA, ETCD_LOG, under};

/// What was last seen on each disk.
#[derive(Default)]
pub struct Traces(Mutex<BTreeMap<PathBuf, Seen>>);

#[derive(Default)]
struct Seen {
    /// RKE2 draws a new name for its etcd member whenever it founds, joins or resets.
    member: String,
    resetting: bool,
}

impl Traces {
    /// It must be called more often than RKE2 can restart, which rewrites etcd's configuration.
    pub fn membership(&self, disk: &Path) -> Option<(Membership, String)> {
        let database = under(disk, DATA).join("server/db");
        let [member, config] = ["etcd/name", "etcd/config"].map(|file| files::read(database.join(file)).ok());
        let mut all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let seen = all.entry(disk.to_owned()).or_default();
        // The flag lasts until RKE2 next starts. Only by then has a snapshot's files replaced the disk's.
        if database.join("reset-flag").exists() {
            seen.resetting = true;
            return None;
        }
        let member = member.filter(|member| *member != seen.member && under(disk, ETCD_LOG).exists())?;
        let how = match config?.lines().any(|line| line == "initial-cluster-state: new") {
            _ if seen.resetting => Membership::Reset,
            true => Membership::Founded,
            false => Membership::Joined,
        };
        let cluster = sha256(files::read(under(disk, CLUSTER_ID)).ok()?);
        *seen = Seen { member, resetting: false };
        Some((how, cluster))
    }
}

/// Nothing until RKE2 has started. The configuration is what its files hold now.
pub fn describe(disk: &Path) -> NodeReport {
    // RKE2 unpacks its runtime image into a folder such as `v1.34.4-rke2r1-0123456789ab`.
    let Some(runtime) = files::list(under(disk, DATA).join("data")).pop() else { return NodeReport::default() };
    let version = files::name(&runtime).rsplit_once('-').map(|(version, _)| version.replace("-rke2r", "+rke2r"));
    let read = |path: &str| files::read(under(disk, path)).ok();
    let drop_ins = files::list(under(disk, &format!("{CONFIG_PATH}.d")));
    let paths =
        drop_ins.iter().map(|file| format!("{CONFIG_PATH}.d/{}", files::name(file))).chain([CONFIG_PATH.into()]);
    let texts: Vec<_> = paths.filter_map(|path| Some((read(&path)?, path))).collect();
    let config = Config::read(texts.iter().map(|(text, path)| (path.as_str(), text.as_str())));
    let config = config.map(|config| config.resolved(read)).unwrap_or_default();
    NodeReport { rke2_version: version, config, ..NodeReport::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_founding_join_and_reset_counts_once() {
        let (disk, traces) = (tempfile::tempdir().unwrap(), Traces::default());
        let server = under(disk.path(), DATA).join("server");
        let write = |path: &str, text: &str| files::write(server.join(path), text, 0o600).unwrap();
        let start = |name: &str, state: &str, cluster: &str| {
            write("db/etcd/name", name);
            write("db/etcd/config", &format!("initial-cluster-state: {state}\n"));
            write("db/etcd/member/wal/0.wal", "");
            write("cred/ipsec.psk", cluster);
            traces.membership(disk.path())
        };
        assert_eq!(traces.membership(disk.path()), None);
        assert_eq!(start("a-1", "new", "first"), Some((Membership::Founded, sha256("first"))));
        assert_eq!(start("a-1", "new", "first"), None);
        assert_eq!(start("a-2", "existing", "first"), Some((Membership::Joined, sha256("first"))));
        write("db/reset-flag", "");
        assert_eq!(start("a-3", "new", "first"), None);
        files::remove(server.join("db/reset-flag")).unwrap();
        assert_eq!(start("a-3", "new", "restored"), Some((Membership::Reset, sha256("restored"))));
    }
}
