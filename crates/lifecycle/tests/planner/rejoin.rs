use lifecycle::agents::Observed;
use lifecycle::rejoin;

use crate::table::{Situation, check, terse};

fn plan(text: &str) -> String {
    let Situation { mut facts, vms, strays, .. } = Situation::parse(text);
    let observed = Observed { vms, strays, waited: facts.get("waited").unwrap_or(0), ..Observed::default() };
    terse(&rejoin::plan(&observed, facts.has("restarted")))
}

#[test]
fn running_agents_are_restarted_and_waited_for() {
    let cases = [
        (":", "Done"),
        (": a; b gone stray", "DeleteNodes([b])"),
        (": a; b nodeless old; c stopped; d failed", "Restart([a, b])"),
        ("restarted waited=299: a; b nodeless; c unready", "Wait(Ready([b, c]))"),
        ("restarted waited=300: a; b nodeless; c unready", "Refuse(NotRejoined(b))"),
        ("restarted: a; b old; c stopped; d failed", "Done"),
    ];
    check(plan, &cases);
}
