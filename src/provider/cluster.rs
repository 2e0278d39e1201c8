//! Plans `rke2_cluster`.
//!
//! Pools are planned from its `cluster_data`, and an apply may not contradict its plan. So each part of that is planned
//! as known exactly when it is certain.

use tfplugin::{Attribute, Diagnostics, Draft, Plan};

use super::disruption::{Disruption, warn_of_remains, with_repair_advice};
use super::resource::{Planner, keep, plan_image, refuse};
use super::{Client, access, expiry, recovery, rotation, unknowns};
use crate::engine::cluster::{Preview, check_create, check_external, preview};
use crate::engine::{NodePreview, Run};
use crate::error::Result;
use crate::node;
use crate::preflight::{self, Requirements};
use crate::spec::{
    Cluster, ClusterConfig, ClusterId, ClusterName, GroupName, NodeSettings, Objection, OutboundType, SnapshotRestore,
    SshPublicKey, SubnetId, Version,
};

impl Planner for Cluster {
    fn check(config: &Draft<Self>, found: &mut Diagnostics) {
        Self::validate(config, found);
        node::rules::validate_cluster(config, found);
    }

    fn objections(config: &Draft<Self>) -> Vec<Objection> {
        Objection::to_machine(config, &"control_plane".into())
    }

    async fn plan(client: &Client, run: &Run<'_>, plan: &mut Plan<Self>) -> Result<()> {
        let prior = plan.prior.clone();
        plan_image(plan, &"control_plane".into(), prior.as_ref().map(|prior| &prior.control_plane.machine));
        if let Some(prior) = &prior {
            let subject = format!("the cluster {}", prior.name);
            expiry::warn(run, &subject, &prior.outputs.certificates_expire_at, "control_plane.node_generation");
            if client.ending().contains(&prior.statestore_id) {
                plan.require_replace("statestore_id");
            }
        }
        let (needs, was) =
            (Requirements::of_servers(&plan.planned), prior.as_ref().map(|it| Requirements::of_servers(&it.into())));
        client.preflight.enrol(&needs, was.as_ref());
        if !plan.changes() || plan.replaces() {
            return Ok(());
        }
        plan_cluster_data(&mut plan.planned, prior.as_ref().is_some_and(Self::is_finished));
        access::plan_outputs(plan);
        let update = prior.as_ref().and_then(|prior| Some((prior, assume(plan, prior)?)));
        match &prior {
            Some(prior) => plan_update(run, plan, prior, update.as_ref().map(|(_, planned)| planned)),
            None => {
                warn_of_single_server(run, &plan.planned);
                warn_of_restored_create(run, &plan.planned);
            }
        }
        // Only the apply can tell whether these stay, and it may not contradict the plan.
        let may_restore = plan.planned.is_unknown("etcd_snapshot_restore")
            || (client.online().is_none() && !plan.planned.is_null("etcd_snapshot_restore"));
        if may_restore {
            KEYS.into_iter().for_each(|path| plan.planned.set_unknown(path));
        }
        if client.online().is_none() {
            if let Some((prior, planned)) = &update {
                rotation::plan(run, plan, prior, planned, None);
                let goal = planned.goal(Some(prior));
                let restore = goal.restore.as_ref().filter(|_| goal.announces_restore());
                restore.iter().for_each(|restore| warn_of_restore(run, planned, &restore.snapshot));
                disruption(prior, planned, None, None).warn(run);
                let is_new =
                    planned.workload_identity.is_some() && planned.workload_identity != prior.workload_identity;
                access::warn(run, prior, planned, is_new);
            }
            return Ok(());
        }

        if let Some(id) = planned_id(&plan.config).filter(|_| prior.is_none())
            && check_create(run.engine, &id, !plan.config.is_null("etcd_snapshot_restore")).await?
        {
            warn_of_remains(run, &format!("Cluster {}", id.name().trim_end_matches("-api")));
        }
        let checks = client.preflight.begin(run, needs, was);
        let (mut misfits, preview) = futures::join!(checks.fit(), async {
            let (prior, planned) = update.as_ref().filter(|_| !may_restore)?;
            Some(preview(run.engine, prior, planned).await)
        });
        if let Some(id) = planned_id(&plan.config) {
            misfits.extend(preflight::access::check(run, &plan.config, &id).await.err());
        }
        misfits.extend(check_external(run, &plan.planned, prior.as_ref()).await?);
        if refuse(plan, misfits) {
            return Ok(());
        }
        let preview = preview.transpose()?.unwrap_or_default();
        let restores = prior.is_none() || preview.restore.is_some();
        recovery::check(client, run, plan, planned_id(&plan.config), restores).await?;
        let forecast = preview.nodes.as_ref().map(|nodes| nodes.forecast).unwrap_or_default();
        let (shortages, vcpus) = checks.capacity(&forecast).await;
        refuse(plan, with_repair_advice(shortages, prior.as_ref()));
        if let Some((prior, planned)) = update {
            plan_identity(&mut plan.planned, &preview);
            rotation::plan(run, plan, prior, &planned, preview.rotation.as_ref());
            access::warn(run, prior, &planned, preview.rolls_twice);
            if preview.doubts_quorum {
                let detail = "Half of its servers or more do not report themselves as healthy. If they are not back by \
                              then, the apply changes no server, and fails. Fix them, or set etcd_snapshot_restore.";
                run.warn(format!("Cluster {} may have lost its quorum", planned.name), detail);
            }
            if let Some(last) = preview.ignored_restore {
                let detail =
                    format!("The generations up to {last} are used. To restore it, set generation = {}.", last + 1);
                run.warn(
                    format!("Cluster {} ignores the snapshot that etcd_snapshot_restore names", planned.name),
                    detail,
                );
            }
            if let Some(detail) = planned.ingress_hazard(prior.rke2_version) {
                run.warn(format!("The cluster {} may lose its ingress", planned.name), detail);
            }
            match &preview.restore {
                Some(snapshot) => warn_of_restore(run, &planned, snapshot),
                None => disruption(prior, &planned, preview.nodes.as_ref(), vcpus).warn(run),
            }
        }
        Ok(())
    }

    fn announce_end(&self, client: &Client) {
        client.ending().extend(self.outputs.id.known().map(|id| (**id).clone()));
        client.preflight.release(&Requirements::of_servers(&self.into()));
    }

    async fn plan_end(&self, client: &Client, run: &Run<'_>) -> Result<()> {
        self.check_destroyable(client.online()).await?;
        if self.is_finished() {
            let detail = "Everything in it ends with it. Its snapshots stay for as long as the statestore does.";
            run.warn(format!("The cluster {} will be destroyed", self.name), detail);
        }
        Ok(())
    }
}

/// What follows from the state and the configuration alone, so that the plan before the apply cannot contradict it.
fn plan_update(run: &Run<'_>, plan: &mut Plan<Cluster>, prior: &Cluster, planned: Option<&Cluster>) {
    let subject = format!("Cluster {}", prior.name);
    let list = |names: Vec<String>| String::from_iter(names.iter().map(|name| format!("\n  {name}")));
    let mut deciding = plan.config.clone();
    if NodeSettings::planned_acr(&deciding) == Some(true) && !prior.container_registry_ids.is_empty() {
        // Whichever the registries turn out to be, the nodes stay.
        deciding.set("container_registry_ids", &prior.container_registry_ids);
    }
    let is_uncertain = unknowns::warn_of_nodes(run, &subject, &deciding, prior);
    let addons = ["addons.disk_csi", "addons.cluster_autoscaler", "addons.security_responder", "trusted_ca_pem"];
    let addons = [&addons[..], &["entra_id.admin_group_object_ids", "workload_identity"]].concat();
    unknowns::warn_of_objects(run, &subject, &plan.config, &addons, || list(prior.addon_names()));
    unknowns::warn_of_objects(run, &subject, &plan.config, &["manifests", "helm_charts", "secrets"], || {
        list(prior.workload_names())
    });
    let Some(planned) = planned else { return };

    let dropped = planned.dropped_objects(prior);
    if !dropped.is_empty() {
        let title = format!(
            "{subject} will delete {} Kubernetes object{}",
            dropped.len(),
            if dropped.len() == 1 { "" } else { "s" }
        );
        let detail = "The configuration does not have these. A Namespace takes all that is in it, a \
                      CustomResourceDefinition all objects of its kind, and a HelmChart its release.";
        run.warn(title, format!("{detail}\n{}", list(dropped)));
    }
    let outputs = &prior.outputs;
    if !is_uncertain && planned.goal(Some(prior)).servers.keeps(outputs.nodes.known().map_or(0, Vec::len)) {
        keep(plan, "nodes", &outputs.nodes);
        keep(plan, "certificates_expire_at", &outputs.certificates_expire_at);
    }
    let has_all = |count| outputs.outbound_ip_addresses.known().map(Vec::len) == Some(count);
    if !plan.config.is_unknown("network_profile") && has_all(planned.outbound_addresses()) {
        keep(plan, "outbound_ip_addresses", &outputs.outbound_ip_addresses);
    }
}

fn disruption<'a>(
    prior: &'a Cluster,
    planned: &'a Cluster,
    preview: Option<&'a NodePreview>,
    vcpus: Option<usize>,
) -> Disruption<'a, ClusterConfig> {
    let method = "A snapshot of etcd is stored first. A new server must be Ready and a voter before an old one is drained, \
                  taken out of etcd and deleted. Only a dead member goes first.";
    let (subject, announced) = (format!("Cluster {}", planned.name), planned.goal(Some(prior)).servers.announced);
    let (machine, version, method) = (&planned.control_plane, planned.rke2_version, method.to_owned());
    Disruption { subject, noun: "server", prior, planned, machine, version, announced, preview, vcpus, method }
}

fn planned_id(config: &Draft<Cluster>) -> Option<ClusterId> {
    let (name, subnet): (ClusterName, SubnetId) = (config.get("name")?, config.get("subnet_id")?);
    let group = config.get::<Option<GroupName>>("resource_group_name")?.unwrap_or_else(|| subnet.group_name());
    Some(ClusterId::new(&azure::ResourceId::resource_group(subnet.subscription(), &group), &name))
}

/// The outputs that a restore from another incarnation changes.
const KEYS: [&str; 4] = [
    "cluster_ca_certificate",
    "cluster_data.incarnation",
    "cluster_data.token.token_secret",
    "cluster_data.ssh_public_key",
];

/// The planned cluster, if what is unknown turns out to be as it was.
fn assume(plan: &Plan<Cluster>, prior: &Cluster) -> Option<Cluster> {
    let mut assumed = plan.planned.assuming(prior)?;
    assumed.config.control_plane.image_version = plan.planned.get::<String>("control_plane.image_version").into();
    Some(assumed)
}

/// Carries the settings that pools follow into `cluster_data`, so that the same plan shows what happens to them.
fn plan_cluster_data(planned: &mut Draft<Cluster>, is_built: bool) {
    fn put<T: Attribute>(planned: &mut Draft<Cluster>, field: &str, value: Option<T>) {
        let path = tfplugin::Path::from("cluster_data").attribute(field);
        match value {
            Some(value) => planned.set(path, &value),
            None => planned.set_unknown(path),
        }
    }
    if !is_built {
        put(planned, "name", planned.get::<ClusterName>("name"));
        put(planned, "subnet_id", planned.get::<SubnetId>("subnet_id"));
    }
    put(planned, "rke2_version", planned.get::<Version>("rke2_version"));
    put(planned, "autoscaler", planned.get::<bool>("addons.cluster_autoscaler"));
    put(planned, "outbound_type", planned.get::<OutboundType>("network_profile.outbound_type"));
    put(planned, "node_settings", NodeSettings::planned(planned));
}

fn plan_identity(planned: &mut Draft<Cluster>, preview: &Preview) {
    if let Some(keys) = &preview.keys {
        let [certificate, incarnation, token, ssh_key] = KEYS;
        planned.set(certificate, &keys.ca_certificate);
        planned.set(incarnation, &keys.incarnation);
        planned.set(token, &keys.credentials().agent_token());
        keys.ssh_public_key.parse().iter().for_each(|key: &SshPublicKey| planned.set(ssh_key, key));
    }
    if preview.new_identity {
        planned.set_unknown("cluster_data.cluster_identity_client_id");
    }
    if preview.new_host && planned.is_null("api_dns") {
        planned.set_unknown("host");
    }
}

const AFTER_RESTORE: &str = "The snapshot's Nodes whose VMs do not exist are deleted. Its manifests and charts that this \
                             configuration lacks stay, and the next plan names them for deletion. Its \
                             role bindings return, also those that were removed since. If its tokens or CAs are no \
                             longer the cluster's, this apply replaces them and deletes its bootstrap tokens, and until \
                             then the servers' ports 6443 and 9345 are closed.";

fn warn_of_restore(run: &Run<'_>, cluster: &Cluster, snapshot: &str) {
    let detail = format!(
        "EVERYTHING WRITTEN TO THE CLUSTER SINCE THAT SNAPSHOT WILL BE LOST, and the API is down meanwhile. The apply \
         checks the snapshot, saves the present state if it can, and then deletes all servers but one. The servers then \
         run {}. {AFTER_RESTORE}",
        cluster.rke2_version
    );
    run.warn(format!("Cluster {} will restore etcd from the snapshot {snapshot}", cluster.name), detail);
}

/// It is also the only sign of a misspelt `node_count`, which Terraform drops before the provider sees it.
fn warn_of_single_server(run: &Run<'_>, planned: &Draft<Cluster>) {
    if planned.get::<u32>("control_plane.node_count") == Some(1) {
        let name = planned.get::<ClusterName>("name");
        let subject = name.map_or("A new cluster".into(), |name| format!("Cluster {name}"));
        let detail = "It cannot lose that server: the API is down while the server is, and only a restore brings back a \
                      lost one. For a cluster that can, set control_plane = { node_count = 3 }. If you did, check the \
                      spelling, since Terraform ignores a key that an object does not have.";
        run.warn(format!("{subject} will have a single server"), detail);
    }
}

fn warn_of_restored_create(run: &Run<'_>, planned: &Draft<Cluster>) {
    let Some(SnapshotRestore { name: snapshot, .. }) = planned.get("etcd_snapshot_restore") else { return };
    let subject = planned.get::<ClusterName>("name").map_or("A new cluster".into(), |name| format!("Cluster {name}"));
    let detail = format!(
        "The new cluster starts with the snapshot's objects and secrets. Remove etcd_snapshot_restore to start empty. \
         {AFTER_RESTORE}"
    );
    run.warn(format!("{subject} will restore etcd from the snapshot {snapshot}"), detail);
}
