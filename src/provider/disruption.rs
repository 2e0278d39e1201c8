//! A plan's warnings of what happens to nodes, for the person who must sign it.
//!
//! Whenever the apply may delete a VM, there is a warning, also if none is due now. The planner's forecast says how many
//! go, and the attributes' policies name the causes. Terraform folds warnings of one title, so each names its resource.

use lifecycle::forecast::Forecast;
use lifecycle::{Announced, Pending};
use serde_json::Value;
use tfplugin::Type;

use crate::engine::{Move, NodePreview, Run};
use crate::error::Error;
use crate::spec::{Change, Config, Edit, Image, Machine, State, Version};

/// How many nodes a warning names before it counts the rest.
const NAMED: usize = 10;

/// An update of one scale set.
pub struct Disruption<'a, C: Config> {
    /// Such as `Pool demo-general`.
    pub subject: String,
    pub noun: &'static str,
    pub prior: &'a State<C>,
    pub planned: &'a State<C>,
    pub machine: &'a Machine,
    pub version: Version,
    pub announced: Announced,
    /// `None` if Azure could not be asked.
    pub preview: Option<&'a NodePreview>,
    /// Those of one node, if they are known.
    pub vcpus: Option<usize>,
    /// How a node is replaced.
    pub method: String,
}

impl<C: Config> Disruption<'_, C> {
    pub fn warn(&self, run: &Run<'_>) {
        self.warn_of_unshown(run);
        let forecast = self.preview.map(|preview| preview.forecast).unwrap_or_default();
        let (subject, scope) = (&self.subject, self.scope());
        if forecast.replaced + forecast.removed > 0 {
            let parts = [self.causes(), self.pace(forecast), self.build(), self.method.clone()];
            let detail = format!("{}\n\nThis covers any {} that is {scope} by then.", join(parts), self.noun);
            run.warn(format!("{subject} will {}", self.effects(forecast)), detail);
        } else if !self.announced.is_empty() {
            let found = match self.preview {
                Some(_) => "Azure shows none now, and only the apply can ask the cluster.",
                None => "The plan cannot tell how many those are.",
            };
            let parts = [found.to_owned(), self.causes(), self.build(), self.method.clone()];
            run.warn(format!("{subject} will replace or remove only {}s that are {scope}", self.noun), join(parts));
        }
        if let Some(Move { to, from: Some(from), .. }) = self.preview.and_then(|preview| preview.moves.as_ref()) {
            let detail = format!(
                "Azure fixes some of the settings that differ when it makes a scale set. So new {}s come up in {}, and {} is \
                 deleted once it is empty. What you have added to that scale set yourself, such as an extension or a role on \
                 it, does not move.",
                self.noun,
                to.name(),
                from.name()
            );
            run.warn(format!("{subject} will move to the scale set {}", to.name()), detail);
        }
        if let Some(count) = self.preview.map(|preview| preview.unreported).filter(|count| *count > 0) {
            let detail = "Plans can then tell when one is dead. Azure brings each VM to the scale set's model for that, \
                          which adds two extensions and should restart nothing.";
            run.warn(format!("{subject} will install the health reporter on {}", self.count(count)), detail);
        }
        if forecast.started > 0 {
            run.warn(format!("{subject} will start {}", self.count(forecast.started)), "Azure shows them as stopped.");
        }
    }

    /// Warns of the edits that Terraform's diff lacks, since the state does not have what they undo.
    fn warn_of_unshown(&self, run: &Run<'_>) {
        let Some(NodePreview { reverted, lost, .. }) = self.preview else { return };
        let edits = reverted.iter().filter(|edit| edit.change != Change::ProviderOnly);
        let edits = Vec::from_iter(edits.map(describe));
        if !edits.is_empty() {
            let detail = format!(
                "An apply that failed, or that used another state, has left other values in Azure. This one sets back: {}.",
                edits.join(", ")
            );
            run.warn(format!("{} will lose settings that the state does not show", self.subject), detail);
        }
        if let Some(lost) = lost.as_ref().filter(|lost| !lost.is_empty()) {
            let detail = format!(
                "It was last applied with {}, which Azure does not store, so an import cannot read it. Add it to the \
                 configuration to keep it. Otherwise nodes are rebuilt without it. Kubernetes objects stay until a \
                 later plan names them.",
                lost.join(", ")
            );
            run.warn(format!("{} has settings that this configuration lacks", self.subject), detail);
        }
    }

    fn count(&self, count: usize) -> String {
        format!("{count} {}{}", self.noun, if count == 1 { "" } else { "s" })
    }

    /// The nodes that the apply may delete.
    fn scope(&self) -> String {
        let Announced { outdated, unwell, surplus } = self.announced;
        let kinds = [(outdated, "outdated"), (unwell, "not Ready"), (surplus, "surplus")];
        let kinds = Vec::from_iter(kinds.into_iter().filter(|(is_in, _)| *is_in).map(|(_, kind)| kind));
        match kinds.split_last() {
            Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
            _ => kinds.concat(),
        }
    }

    fn effects(&self, Forecast { replaced, added, removed, .. }: Forecast) -> String {
        let bound = if self.preview.is_some_and(|preview| preview.is_upper_bound) { "up to " } else { "" };
        let effects = [("replace", bound, replaced), ("add", "", added), ("remove", "", removed)];
        let effects = effects.into_iter().filter(|(.., count)| *count > 0);
        Vec::from_iter(effects.map(|(verb, bound, count)| format!("{verb} {bound}{}", self.count(count)))).join(" and ")
    }

    fn causes(&self) -> String {
        let mut edits = self.prior.edits(self.planned);
        edits.extend(self.preview.into_iter().flat_map(|preview| preview.reverted.clone()));
        let mut causes = rolling(edits);
        let (lost, pending) = (self.preview.map(|preview| &preview.lost), self.prior.pending());
        causes
            .extend(lost.into_iter().flatten().flatten().map(|name| format!("{name}, which the configuration lacks")));
        if causes.is_empty() && self.announced.outdated {
            causes.push(
                match lost {
                    Some(None) => UNEXPLAINED_0_1_0,
                    _ => UNEXPLAINED,
                }
                .into(),
            );
        }
        let repairs = Vec::from_iter(pending.iter().filter(|line| Pending::is_repair(line)));
        let mut text = if causes.is_empty() { String::new() } else { format!("Why: {}.", causes.join(", ")) };
        text.extend(repairs.iter().take(NAMED).map(|line| format!("\n  {line}")));
        text.extend(repairs.get(NAMED).map(|_| format!("\n  and {} more", repairs.len() - NAMED)));
        text.trim_start_matches('\n').to_owned()
    }

    fn pace(&self, Forecast { replaced, batch, spare, .. }: Forecast) -> String {
        let room = match self.vcpus {
            Some(vcpus) => format!("{} spare vCPUs", spare * vcpus),
            None => format!("room for {} more", self.count(spare)),
        };
        let pace = format!("They go {} at a time", batch.max(1));
        if spare.min(replaced) > 0 { format!("{pace}, which needs {room}.") } else { format!("{pace}.") }
    }

    /// What new nodes are built from.
    fn build(&self) -> String {
        let image = match self.machine.image() {
            Image::Marketplace(image) => format!("{}:{}:{}", image.publisher, image.offer, image.sku),
            Image::Custom(id) => id.to_string(),
        };
        let at = self.preview.map(|preview| format!(", version {}", preview.image_version)).unwrap_or_default();
        format!("New {}s run {} on {image}{at}.", self.noun, self.version)
    }
}

const UNEXPLAINED: &str = "an earlier apply did not finish, or something that the nodes were built with has changed";
const UNEXPLAINED_0_1_0: &str = "an earlier apply did not finish, or the nodes were built with an rke2_config, \
                                 pre_userdata or post_userdata that an import cannot read";

fn join(parts: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(parts.into_iter().filter(|part| !part.is_empty())).join("\n")
}

/// Names the edits that make nodes outdated: the version, the machine's by name, the resource's own, and the cluster's.
fn rolling(mut edits: Vec<Edit>) -> Vec<String> {
    let machine = Type::of::<Machine>();
    edits.retain(|edit| edit.change.outdates());
    edits.sort_by_key(|edit| match edit.name {
        "rke2_version" => (0, ""),
        name if machine.fields().iter().any(|field| field.name == name) => (1, name),
        "cluster_data" => (3, ""),
        _ => (2, ""),
    });
    edits.iter().map(describe).collect()
}

fn describe(Edit { name, values, .. }: &Edit) -> String {
    match (*name, values) {
        ("cluster_data", _) => "the cluster's node settings".to_owned(),
        ("rke2_version" | "vm_size", [Value::String(old), Value::String(new)]) => format!("{name} {old} to {new}"),
        (_, [Value::Number(old), Value::Number(new)]) => format!("{name} {old} to {new}"),
        _ => (*name).to_owned(),
    }
}

/// For a create of `subject`, where one that was cut off has left VMs.
pub fn warn_of_remains(run: &Run<'_>, subject: &str) {
    let detail = "It keeps the VMs that fit the configuration and are Ready. If the scale set itself does not fit, it is \
                  deleted whole, without a drain.";
    run.warn(format!("{subject} will replace or remove what an unfinished create has left"), detail);
}

/// Adds a way on to the `shortages` of room for an update from `prior`, if dead nodes hold some of that room.
pub fn with_repair_advice<C: Config>(mut shortages: Vec<Error>, prior: Option<&State<C>>) -> Vec<Error> {
    let has_dead = prior.is_some_and(|prior| prior.pending().iter().any(|line| Pending::is_repair(line)));
    for shortage in &mut shortages {
        if let Error::Attribute { detail, .. } = shortage
            && has_dead
        {
            detail.push_str(" A repair adds before it removes, so you can also delete the dead nodes' VMs yourself.");
        }
    }
    shortages
}
