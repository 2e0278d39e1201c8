//! What each cluster accepts, read from its servers' disks.

use std::collections::BTreeMap;

use sandbox_azure::machine::Vm;
use sandbox_nodes::bootstrap::{AUTHORITIES, Credentials, ENCRYPTION_CONFIG, Files, PASSWD, SERVER, SERVICE_KEY};

use super::fleet::{Fleet, State};
use crate::layout::RESET_FLAG;

/// Shows that to the checker, and returns it by cluster, with the servers that run. Resets must have been noticed.
pub fn judge(fleet: &Fleet) -> BTreeMap<String, (Credentials, Vec<Vm>)> {
    let State { machines, checker } = &mut *fleet.state();
    let mut clusters = BTreeMap::<String, (Credentials, Vec<Vm>)>::new();
    // A server that is about to take its tokens from etcd has none on its disk, which revokes nothing.
    let mut starting = Vec::new();
    for machine in machines.values().filter(|machine| !machine.superseded) {
        // A disk that is being reset is not yet known to hold another cluster.
        let Some(cluster) = machine.cluster.as_ref().filter(|_| machine.read(RESET_FLAG).is_none()) else { continue };
        let (mut files, authorities) = (Files::default(), AUTHORITIES.map(|stem| format!("{stem}.crt")));
        for path in authorities.iter().map(String::as_str).chain([PASSWD, SERVICE_KEY, ENCRYPTION_CONFIG]) {
            files.write(path, machine.read(&format!("{SERVER}/{path}")).unwrap_or_default(), 0);
        }
        let (accepted, servers) = clusters.entry(cluster.clone()).or_default();
        accepted.add(&Credentials::of(&files));
        servers.extend(machine.power.as_ref().map(|_| machine.vm.clone()));
        if files.text(PASSWD).is_empty() {
            starting.push(cluster);
        }
    }
    for (cluster, (accepted, servers)) in clusters.iter().filter(|(cluster, _)| !starting.contains(cluster)) {
        checker.accepts(&fleet.azure, cluster, servers, accepted);
    }
    clusters
}
