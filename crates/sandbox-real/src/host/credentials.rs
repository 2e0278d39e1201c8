//! What each cluster accepts, read from its running servers' disks.

use std::collections::BTreeMap;

use sandbox_azure::machine::Vm;
use sandbox_nodes::bootstrap::{AUTHORITIES, Credentials, ENCRYPTION_CONFIG, Files, PASSWD, SERVER, SERVICE_KEY};

use super::fleet::{Fleet, State};
use crate::layout::RESET_FLAG;

/// Shows that to the checker, and returns it by cluster, with those servers.
pub fn judge(fleet: &Fleet) -> BTreeMap<String, (Credentials, Vec<Vm>)> {
    super::judge::notice(fleet);
    let State { machines, checker } = &mut *fleet.state();
    let mut clusters = BTreeMap::<String, (Credentials, Vec<Vm>)>::new();
    for machine in machines.values().filter(|machine| machine.power.is_some() && !machine.superseded) {
        // A disk that is being reset is not yet known to hold another cluster.
        let Some(cluster) = machine.cluster.as_ref().filter(|_| machine.read(RESET_FLAG).is_none()) else { continue };
        let (mut files, authorities) = (Files::default(), AUTHORITIES.map(|stem| format!("{stem}.crt")));
        for path in authorities.iter().map(String::as_str).chain([PASSWD, SERVICE_KEY, ENCRYPTION_CONFIG]) {
            files.write(path, machine.read(&format!("{SERVER}/{path}")).unwrap_or_default(), 0);
        }
        let (accepted, servers) = clusters.entry(cluster.clone()).or_default();
        accepted.add(&Credentials::of(&files));
        servers.push(machine.vm.clone());
    }
    for (cluster, (accepted, servers)) in &clusters {
        checker.accepts(&fleet.azure, cluster, servers, accepted);
    }
    clusters
}
