//! Chooses what goes wrong during one run.

use std::time::Duration;

use anyhow::Result;
use sandbox_azure::{Sandbox, id};
use serde_json::json;

use super::{Tally, checks};
use crate::wire::Troubles;

/// The sandbox's faults: how the tally names each, its name, and its argument.
const OF_AZURE: [(&str, &str, &str); 14] = [
    ("fault: operations fail in passing", "fail-operations", "3"),
    ("fault: an extension fails on every VM", "fail-extension", ""),
    ("fault: guests in FIPS mode", "fips", "always"),
    ("fault: no resource provider is registered", "unregistered-providers", ""),
    ("fault: encryption at host is not registered", "unregistered-features", ""),
    ("fault: what a deleted scale set used stays in use", "linger", ""),
    ("fault: throttling", "throttle", "7"),
    ("fault: stale lists", "stale-lists", "2"),
    ("fault: paging", "small-pages", "2"),
    ("fault: late roles", "late-roles", "3"),
    ("fault: expiring logins", "short-tokens", "5"),
    ("fault: no capacity", "allocation-failure", "1"),
    ("fault: passing errors of any request", "random", "0.02"),
    ("fault: servers boot in any order", "boot-order", "random"),
];

fn picks(chance: &mut fastrand::Rng, tally: &mut Tally, what: &'static str, one_in: usize) -> bool {
    let picked = chance.usize(..one_in) == 0;
    *tally.entry(what).or_default() += u64::from(picked);
    picked
}

/// Turns on some of the sandbox's faults.
pub async fn of_azure(sandbox: &Sandbox, chance: &mut fastrand::Rng, tally: &mut Tally) -> Result<()> {
    for (what, name, argument) in OF_AZURE {
        if picks(chance, tally, what, 6) {
            tracing::info!("{what}");
            sandbox.fault(name, Some(argument).filter(|it| !it.is_empty())).await?;
        }
    }
    Ok(())
}

/// Chooses what befalls the provider's process and its connection.
pub fn of_process(chance: &mut fastrand::Rng, tally: &mut Tally) -> Troubles {
    let shares = [("fault: refused writes", 0.03), ("fault: failed writes", 0.1), ("fault: lost replies", 0.1)];
    let [refused, failed, lost] = shares.map(|(what, share)| if picks(chance, tally, what, 4) { share } else { 0.0 });
    // Short applies are the more common.
    let writes = [15, 70][chance.usize(..2)];
    let crash_after = picks(chance, tally, "fault: a crash is due", 2).then(|| chance.u64(..writes));
    Troubles { refused, failed, lost, crash_after, stall_after: None }
}

/// Perhaps harms one VM, at some moment in the next quarter of an hour, and says how. A server is harmed only while
/// the cluster can spare one, since nothing can keep a quorum that others take away.
pub async fn damage(sandbox: &Sandbox, mut chance: fastrand::Rng, keeps_three: bool) -> Result<Option<&'static str>> {
    if chance.usize(..3) != 0 {
        return Ok(None);
    }
    tokio::time::sleep(Duration::from_secs(chance.u64(..900))).await;
    let report = sandbox.report().await;
    let servers: Vec<_> = checks::of_role(&report, "server").collect();
    let is_whole = servers.len() >= 3 && servers.len() == checks::voters(&report);
    let can_spare = keeps_three && is_whole && servers.iter().all(|vm| vm.node.ready);
    let victims: Vec<_> = checks::of_role(&report, "agent").chain(servers.into_iter().filter(|_| can_spare)).collect();
    let Some(victim) = chance.choice(victims) else { return Ok(None) };

    // An action of Azure's, or else a fault of the sandbox's.
    let harms = [
        ("fault: a VM is deleted", Ok("delete")),
        ("fault: a VM is stopped", Ok("deallocate")),
        ("fault: a VM is reimaged, and replays its commands", Ok("reimage")),
        ("fault: a node dies inside its VM", Err("kill-node")),
        ("fault: a VM hangs", Err("hang-vm")),
    ];
    let (what, action) = harms[chance.usize(..harms.len())];
    if action.is_err() && !victim.node.ready {
        return Ok(None);
    }
    tracing::info!("{what}: {}", victim.name);
    match action {
        Ok(action) => act_on(sandbox, &victim.id, action).await?,
        Err(fault) => sandbox.fault(fault, Some(&victim.name)).await?,
    }
    Ok(Some(what))
}

/// Has Azure do something to a VM, such as `delete`, on somebody else's word.
pub async fn act_on(sandbox: &Sandbox, vm: &str, action: &str) -> Result<()> {
    let body = json!({ "instanceIds": [id::name(vm)] });
    sandbox.arm("POST", &format!("{}/{action}", id::parent(vm)), Some(body)).await.map(drop)
}
