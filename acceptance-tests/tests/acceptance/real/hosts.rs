//! What a hook can do in a VM, and what it cannot do to the host.

use std::fs;

use acceptance_tests::{Nodes, Scenario, Workspace, assert_mentions};

use super::{add_to_cluster, configure};

/// Those that a hardened node sets.
const SETTINGS: [&str; 4] = ["kernel/panic", "kernel/panic_on_oops", "vm/overcommit_memory", "vm/max_map_count"];
/// It only looks, so a VM that was not confined would do no harm.
const HOOK: &str = r"echo sysctls on $(stat -f -c %T /proc/sys/kernel), panic $(cat /proc/sys/kernel/panic)
grep CapBnd /proc/self/status | tr -d '\t'
test -w /usr/bin/env || echo borrowed files are read-only
exit 7";

fn a_hook_fails_its_node_and_spares_the_host(tf: &Workspace) {
    let host = || SETTINGS.map(|setting| fs::read_to_string(format!("/proc/sys/{setting}")).unwrap());
    let before = host();
    configure(tf, 1, 0);
    add_to_cluster(tf, "cis_profile = true");
    tf.edit("node_count = 1", &format!("node_count = 1, pre_userdata = {HOOK:?}"));

    let errors = tf.apply_fails();
    assert_mentions(&errors, &[&tf.report().vms[0].name.to_lowercase(), "pre_userdata", "status 7"]);
    assert_mentions(&errors, &["sysctls on tmpfs, panic 10", "CapBnd:00000000000004fb", "files are read-only"]);
    assert_eq!(host(), before);
}

#[test]
fn a_hook_that_exits_7_is_named() {
    Scenario::new().nodes(Nodes::Real).run(a_hook_fails_its_node_and_spares_the_host);
}

#[test]
fn a_hook_that_exits_7_is_named_without_root() {
    Scenario::new().nodes(Nodes::Real).without_root().run(a_hook_fails_its_node_and_spares_the_host);
}
