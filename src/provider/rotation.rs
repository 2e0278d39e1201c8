//! What a cluster's plan says of a rotation.

use lifecycle::Pending;
use lifecycle::rotation::{Counts, Kinds};
use tfplugin::Plan;

use crate::engine::Run;
use crate::engine::cluster::RotationPreview;
use crate::spec::Cluster;

const CA: &str = "cluster_ca_certificate";

const TOKENS: &str = "Every bootstrap token, as `rke2 token create` makes them, is deleted. No node is replaced, and \
                      scheduled snapshots pause meanwhile.";
const ONLY_TOKENS: &str = "RKE2 restarts on one server at a time. The API stays up, and no pod restarts.";
const AUTHORITIES: &str = "THE API IS DOWN WHILE ALL SERVERS RESTART TOGETHER, AND THEN EVERY POD RESTARTS, on all nodes \
                           at about the same time, with no drain and no regard for disruption budgets. Every kubeconfig, \
                           client certificate and service account token stops working, and clients need the new \
                           cluster_ca_certificate.";
const ENCRYPTION_KEYS: &str = "Every Secret is written again under a new key, for which nothing restarts.";

/// `preview` is `None` if Azure cannot be asked yet. The state then decides.
pub fn plan(
    run: &Run<'_>,
    plan: &mut Plan<Cluster>,
    prior: &Cluster,
    planned: &Cluster,
    preview: Option<&RotationPreview>,
) {
    let (wanted, before) = (Counts::from(planned.rotation), Counts::from(prior.rotation));
    let (due, under_way) = preview.map_or((wanted.beyond(before), Kinds::default()), |it| (it.due, it.under_way));
    let is_open =
        ["rotation.tokens", "rotation.encryption_keys", "rotation.authorities"].map(|it| plan.config.is_unknown(it));
    let [tokens, encryption_keys, authorities] = is_open;
    let possible = Kinds { tokens: tokens || authorities, encryption_keys, authorities };
    let may_be_under_way = preview.is_none() && prior.pending().contains(&Pending::FinishRotation.to_string());

    let incarnation = plan.planned.get::<String>("cluster_data.incarnation");
    if due.and(under_way).and(possible).authorities || may_be_under_way {
        plan.planned.set_unknown(CA);
    } else if let Some((of, certificate)) = preview.and_then(|it| it.ca_certificate.as_ref())
        && Some(of) == incarnation.as_ref()
    {
        plan.planned.set(CA, certificate);
    }

    for (verb, kinds) in [("will finish rotating", under_way), ("will rotate", due), ("may rotate", possible)] {
        if !kinds.is_empty() {
            run.warn(format!("Cluster {} {verb} its {kinds}", planned.name), disruption(kinds));
        }
    }
    for (name, used) in wanted.ignored(before, preview.map_or(before, |it| it.used)) {
        let detail =
            format!("The numbers up to {used} are used, and no rotation is undone. To rotate, set it to {}.", used + 1);
        run.warn(format!("Cluster {} ignores rotation.{name}", planned.name), detail);
    }
}

fn disruption(kinds: Kinds) -> String {
    let parts = [
        (kinds.authorities, AUTHORITIES),
        (kinds.tokens && !kinds.authorities, ONLY_TOKENS),
        (kinds.tokens, TOKENS),
        (kinds.encryption_keys, ENCRYPTION_KEYS),
    ];
    Vec::from_iter(parts.into_iter().filter_map(|(applies, text)| applies.then_some(text))).join(" ")
}
