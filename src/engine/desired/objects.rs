//! The Kubernetes objects that the servers apply, and those that they may delete.
//!
//! The cluster's own list can have more than the state does, after an import or a restore. So an apply names what its
//! plan named, and the servers delete nothing else.

use std::collections::BTreeSet;

use azure::Cloud;
use lifecycle::cluster::{Goal, Inventory};
use lifecycle::{Pending, Vm};

use crate::node::addons::{Addons, Proxy, Webhook};
use crate::node::objects::ObjectSet;
use crate::node::workloads;
use crate::spec::{Cluster, NoProxyEntry, WebUrl};
use crate::stored::{External, Facts, Principal};

pub struct Objects {
    /// For as long as a server of an earlier version is left.
    interim_addons: ObjectSet,
    addons: ObjectSet,
    pub workloads: ObjectSet,
    pub prune: Vec<String>,
    /// The cluster holds nothing of ours that the configuration lacks, as far as the state can tell.
    pub is_known: bool,
}

impl Objects {
    /// Those for a cluster that has these servers.
    pub fn addons(&self, servers: &[Vm]) -> &ObjectSet {
        if servers.iter().all(|vm| vm.current) { &self.addons } else { &self.interim_addons }
    }

    /// For a second roll, whose outdated servers already run the new version.
    pub fn end_interim(&mut self) {
        self.interim_addons = self.addons.clone();
    }
}

impl Cluster {
    pub(in crate::engine) fn objects(
        &self,
        prior: Option<&Self>,
        (goal, seen): (&Goal, &Inventory),
        facts: &Facts,
        cloud: &Cloud,
    ) -> Objects {
        let addons = |minor| self.addon_set(minor, Some(cloud), Some(&facts.servers));
        let (interim_addons, addons) = (addons(goal.interim_minor(seen)), addons(goal.version.minor()));
        let mut prune = prior.map(|prior| self.dropped_objects(prior)).unwrap_or_default();
        let is_known = prune.is_empty() && prior.is_none_or(|it| it.pending().is_empty()) && !goal.announces_restore();
        prune.extend(interim_addons.names().filter(|name| addons.names().all(|kept| kept != *name)));
        let (mut workloads, secrets) = (self.workloads(&facts.external), self.references().secrets);
        workloads.references =
            secrets.iter().flat_map(|it| it.references(&facts.external, &cloud.vault_suffix)).collect();
        Objects { interim_addons, addons, workloads, prune, is_known }
    }

    /// The objects that an update from `prior` deletes: those that it has or was left with, and this has not.
    pub fn dropped_objects(&self, prior: &Self) -> Vec<String> {
        let left = prior.pending().iter().filter_map(|line| Pending::deleted_by(line)).map(str::to_owned);
        let had = BTreeSet::from_iter(left.chain(prior.workload_names()).chain(prior.addon_names()));
        let has = BTreeSet::from_iter(self.workload_names().into_iter().chain(self.addon_names()));
        had.difference(&has).cloned().collect()
    }

    pub fn workload_names(&self) -> Vec<String> {
        self.workloads(&External::default()).names().collect()
    }

    /// Those that a plan can tell without Azure. The autoscaler's ConfigMap in a custom cloud is not among them, so an
    /// apply that drops it leaves it for the next plan to announce.
    pub fn addon_names(&self) -> Vec<String> {
        self.addon_set(self.rke2_version.minor(), None, None).names().collect()
    }

    pub(super) fn workloads(&self, external: &External) -> ObjectSet {
        let mut objects = workloads::objects(&self.manifests, &self.helm_charts);
        objects.extend(self.references().secrets.iter().map(|secret| secret.object(external)));
        ObjectSet::of_user(objects)
    }

    fn addon_set(&self, kubernetes_minor: u32, cloud: Option<&Cloud>, servers: Option<&Principal>) -> ObjectSet {
        let (ids, settings) = (self.ids(), self.node_settings());
        let (airgap, roots) = (self.airgap.as_ref(), self.trusted_ca_pem.as_ref().map(ToString::to_string));
        let addons = Addons {
            cluster_name: &self.name,
            kubernetes_minor,
            custom_cloud: cloud.filter(|cloud| cloud.environment.is_none()),
            cni: settings.cni,
            selinux: settings.selinux,
            pod_cidr: self.network_profile.pod_cidr.to_string(),
            service_cidr: self.network_profile.service_cidr.to_string(),
            cloud_controller: self.addons.cloud_controller,
            disk_csi: self.addons.disk_csi,
            cluster_autoscaler: self.addons.cluster_autoscaler,
            security_responder: self.addons.security_responder,
            subscription_id: ids.group.subscription(),
            resource_group: ids.group.name(),
            identity_client_id: servers.map_or("", |servers| &servers.client_id),
            workload_identity: self.workload_identity.as_ref().map(|_| Webhook {
                tenant_id: servers.map_or("", |servers| &servers.tenant_id),
                cloud_name: cloud.map_or("", |cloud| &cloud.name),
                cis_profile: self.cis_profile,
            }),
            admin_groups: self
                .entra_id
                .iter()
                .flat_map(|it| &it.admin_group_object_ids)
                .map(ToString::to_string)
                .collect(),
            airgap_artifact_url: airgap.map(|airgap| airgap.artifact_url.as_str()),
            registry: airgap.and_then(|airgap| airgap.system_default_registry.as_ref()).map(|host| host.as_str()),
            trusted_ca_pem: roots.as_deref(),
            proxy: self.http_proxy_config.as_ref().map(|proxy| Proxy {
                http_proxy: proxy.http_proxy.as_ref().map(WebUrl::as_proxy),
                https_proxy: proxy.https_proxy.as_ref().map(WebUrl::as_proxy),
                no_proxy: proxy.no_proxy.iter().map(NoProxyEntry::portable).collect(),
            }),
        };
        ObjectSet::new("addons", addons.objects())
    }
}
