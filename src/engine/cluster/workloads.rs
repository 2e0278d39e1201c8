//! Tells which of the user's objects the cluster does not have after an apply, by the entries that give them.

use std::collections::BTreeMap;

use lifecycle::Refusal;

use crate::engine::run::Run;
use crate::error::Error;
use crate::node::protocol::Applied;
use crate::node::workloads::{by_entry, describe};
use crate::spec::Cluster;

/// The error of an update.
pub fn rejection(cluster: &Cluster, applied: &Applied, refusal: &Refusal) -> Error {
    let (summary, reasons) = rejections(cluster, applied);
    let path = ["helm_charts", "secrets"].into_iter().find(|path| reasons.starts_with(path)).unwrap_or("manifests");
    Error::attribute(path, summary, format!("{reasons}{refusal}"))
}

/// The warnings of an apply that has gone on to its end.
pub fn warn(run: &Run<'_>, cluster: &Cluster, applied: &Applied) {
    if !applied.rejected.is_empty() {
        let (summary, reasons) = rejections(cluster, applied);
        let detail = "The cluster runs, with all its other objects. Correct these, and apply again.";
        run.warn(summary, format!("{reasons}{detail}"));
    }
    if !applied.unread.is_empty() {
        let name = namer(cluster);
        let reasons =
            String::from_iter(applied.unread.iter().map(|it| format!("{}: {}\n\n", name(&it.object), it.message)));
        run.warn("Some Secrets could not be read again", format!("{reasons}The cluster keeps the values that it has."));
    }
    if applied.deferred > 0 {
        let name = namer(cluster);
        let list = String::from_iter(applied.waiting.iter().map(|object| format!("\n  {}", name(object))));
        let detail = format!(
            "{} of them wait for a kind, a namespace or a webhook that does not exist yet. RKE2 keeps trying. If no \
             chart is going to bring it, check the apiVersion, the kind and the namespace.\n{list}",
            applied.deferred
        );
        run.warn("Some manifests are not applied yet", detail);
    }
}

/// A headline, and a paragraph for each object.
fn rejections(cluster: &Cluster, applied: &Applied) -> (String, String) {
    let name = namer(cluster);
    let reasons = applied.rejected.iter().map(|it| format!("{}: {}\n\n", name(&it.object), it.message));
    let summary = match applied.rejected.first().is_some_and(|it| it.message.starts_with("could not read https://")) {
        true => format!("The servers of {} cannot read a secret", cluster.name),
        false => format!("The API server of {} rejected an object", cluster.name),
    };
    (summary, reasons.collect())
}

/// Puts an object's entry before its name: `manifests["shop"], Secret shop/login`.
fn namer(cluster: &Cluster) -> impl Fn(&str) -> String + use<> {
    let entries = by_entry(&cluster.manifests, &cluster.helm_charts).map(|(entry, object)| (describe(&object), entry));
    let secrets = cluster.references().secrets.into_iter().map(|secret| (secret.name(), secret.entry));
    let entries = BTreeMap::from_iter(entries.chain(secrets));
    move |object| entries.get(object).map_or_else(|| object.to_owned(), |entry| format!("{entry}, {object}"))
}
