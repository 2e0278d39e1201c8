//! The rules of `rke2_cluster`.

use std::collections::BTreeMap;

use lifecycle::fit::sharing::PORTS_PER_ADDRESS;
use tfplugin::{Diagnostics, Draft, Path};

use super::Rules;
use crate::spec::{
    Address, Cidr, Cluster, DataDisk, ETCD_LUN, HelmChart, HttpProxy, IdentityId, Manifest, NoProxyEntry, NodeSettings,
    OutboundType, Registry, RegistryHost, ReleaseName, Rke2Config, Role, VaultId,
};

impl Cluster {
    /// Checks the rules that span attributes.
    pub fn validate(draft: &Draft<Self>, found: &mut Diagnostics) {
        let mut rules = Rules { draft, found };
        let settings = rules.known_settings();
        rules.machine(&"control_plane".into(), Role::Server, &settings);
        rules.server_count();
        rules.etcd_disk();
        rules.access();
        rules.api_access();
        rules.ranges();
        rules.outbound();
        rules.addons();
        rules.ingress();
        rules.identity();
        rules.replica();
        rules.registries(&settings.registries);
        rules.proxy(settings.http_proxy_config.as_ref());
        rules.manifests();
        rules.charts();
        rules.external();
    }
}

impl Rules<'_, Cluster> {
    /// The node settings that rules read. What is not known yet counts as unset, which breaks no rule.
    pub fn known_settings(&self) -> NodeSettings {
        NodeSettings {
            cis_profile: self.is("cis_profile", true),
            airgap: self.get("airgap"),
            registries: self.get("registries").unwrap_or_default(),
            acr: NodeSettings::planned_acr(self.draft) == Some(true),
            trusted_ca_pem: self.get("trusted_ca_pem"),
            http_proxy_config: self.get("http_proxy_config"),
            ..NodeSettings::default()
        }
    }

    fn etcd_disk(&mut self) {
        let disks: Vec<DataDisk> = self.get("control_plane.data_disks").unwrap_or_default();
        if self.get::<u32>("control_plane.etcd_disk_size_gb").is_some() && disks.iter().any(|disk| disk.lun == ETCD_LUN)
        {
            let detail = format!("The disk of etcd_disk_size_gb takes lun = {ETCD_LUN}. Give this one another.");
            self.refuse("control_plane.data_disks", detail);
        }
    }

    fn server_count(&mut self) {
        let path = "control_plane.node_count";
        if let Some(count) = self.get::<u32>(path).filter(|count| ![1, 3, 5, 7].contains(count)) {
            let detail = format!(
                "A cluster cannot have {count} servers: use 1, 3, 5 or 7. etcd needs a majority, so an even number \
                 survives no more failures than the odd number below it."
            );
            self.refuse(path, detail);
        }
    }

    fn access(&mut self) {
        let ranges = "authorized_ip_ranges";
        if self.is("private_cluster_enabled", false) && self.draft.is_null(ranges) {
            let detail = "A public API needs authorized_ip_ranges: your own addresses, [\"0.0.0.0/0\"] to open it to \
                          all, or [] to close it.";
            self.refuse("private_cluster_enabled", detail);
        }
        if self.is("private_cluster_enabled", true) && self.get::<Vec<Cidr>>(ranges).is_some_and(|r| !r.is_empty()) {
            self.warn(ranges, "These ranges apply to a public API, and private_cluster_enabled is true.");
        }
    }

    fn ranges(&mut self) {
        let (pods, services) = ("network_profile.pod_cidr", "network_profile.service_cidr");
        if let (Some(pod_range), Some(service_range)) = (self.get::<Cidr>(pods), self.get::<Cidr>(services))
            && pod_range.overlaps(&service_range)
        {
            self.refuse(pods, format!("pod_cidr {pod_range} overlaps service_cidr {service_range}. Move one of them."));
        }
        for path in [pods, services] {
            if let (Some(range), Some(api)) = (self.get::<Cidr>(path), self.get::<Address>("api_private_ip_address"))
                && range.contains(&*api)
            {
                let detail = format!("{api} is inside {path}, {range}, which must not overlap the subnet.");
                self.refuse("api_private_ip_address", detail);
            }
        }
        if let (Some(range), Some(servers)) = (self.get::<Cidr>(pods), self.get::<u32>("control_plane.node_count")) {
            let room = 1u32 << 24u8.saturating_sub(range.prefix_len());
            if servers <= 7 && room <= servers {
                let detail = format!(
                    "Each node takes a /24, so {range} has room for {room}, and replacing a server needs {}. Use a \
                     wider range.",
                    servers + 1
                );
                self.refuse(pods, detail);
            }
        }
        let config = "control_plane.rke2_config";
        if let (Some(range), Some(keys)) = (self.get::<Cidr>(services), self.get::<Rke2Config>(config)) {
            for dns in keys.list("cluster-dns").iter().flat_map(|list| list.split(',')) {
                if !dns.parse::<std::net::Ipv4Addr>().is_ok_and(|address| range.contains(&address)) {
                    self.refuse(config, format!("cluster-dns {dns:?} is not an address in service_cidr, {range}."));
                }
            }
        }
    }

    fn outbound(&mut self) {
        let (addresses, ports) = ("network_profile.outbound_ip_count", "network_profile.outbound_ports_allocated");
        match self.get::<OutboundType>("network_profile.outbound_type") {
            Some(OutboundType::LoadBalancer) => {
                let numbers = [addresses, ports, "control_plane.node_count"].map(|path| self.get::<u32>(path));
                let [Some(count), Some(each), Some(servers)] = numbers.map(|n| n.map(|n| n as usize)) else { return };
                if each * (servers + 1).min(8) > count * PORTS_PER_ADDRESS {
                    let detail = format!(
                        "{count} outbound addresses have {} ports, too few to give {each} to each of {servers} servers \
                         and one more during a roll. Allocate fewer, or raise outbound_ip_count.",
                        count * PORTS_PER_ADDRESS
                    );
                    self.refuse(ports, detail);
                }
            }
            Some(other) => {
                for (path, default) in [(addresses, 1), (ports, 0)] {
                    if self.get::<u32>(path).is_some_and(|number| number != default) {
                        self.refuse(path, format!("This is for outbound_type loadBalancer, not {other}. Remove it."));
                    }
                }
            }
            None => {}
        }
    }

    fn addons(&mut self) {
        for addon in ["addons.disk_csi", "addons.cluster_autoscaler"] {
            if self.is("addons.cloud_controller", false) && self.is(addon, true) {
                let detail = format!(
                    "{addon} finds a node's VM by the id that the cloud controller gives it. Set {addon} = false, or \
                     keep the cloud controller."
                );
                self.refuse("addons.cloud_controller", detail);
            }
        }
    }

    fn ingress(&mut self) {
        let path = "control_plane.rke2_config";
        if let (Some(version), Some(config)) = (self.get("rke2_version"), self.get(path))
            && let Err(detail) = crate::spec::ingress::check(version, &config)
        {
            self.refuse(path, detail);
        }
    }

    fn replica(&mut self) {
        let path = "etcd.replica_statestore_id";
        if self.get::<VaultId>(path).is_some_and(|id| self.is("statestore_id", id)) {
            self.refuse(path, "This is the cluster's own statestore. Make a second one, in another region.");
        }
    }

    fn identity(&mut self) {
        let (server, agent) = ("identity.server_identity_id", "identity.agent_identity_id");
        for path in [server, agent] {
            if self.is("identity.create_role_assignments", false) && self.draft.is_null(path) {
                let detail = format!("An identity that the provider makes would have no role. Set {path}.");
                self.refuse("identity.create_role_assignments", detail);
            }
        }
        if self.get::<IdentityId>(server).is_some_and(|id| self.is(agent, id)) {
            self.warn(
                agent,
                "With the servers' identity, any agent can read the server token and take over the cluster.",
            );
        }
    }

    fn registries(&mut self, registries: &BTreeMap<RegistryHost, Registry>) {
        let config = "control_plane.rke2_config";
        let keys = self.get::<Option<Rke2Config>>(config);
        let is_embedded = keys.map(|keys| keys.is_some_and(|keys| keys.is_on("embedded-registry")));
        for (host, registry) in registries {
            let path = Path::from("registries").key(host);
            match (&registry.username, &registry.password_secret_id) {
                (Some(_), None) | (None, Some(_)) => {
                    self.refuse(path, "A login needs both username and password_secret_id.");
                }
                (None, None) if registry.endpoints.is_empty() && is_embedded == Some(false) => {
                    let detail = "Give the registry endpoints, a login or both. To have the nodes share its images \
                                  instead, put `embedded-registry: true` in control_plane.rke2_config.";
                    self.refuse(path, detail);
                }
                _ => {}
            }
        }
        let is_mirrored = |registry: &Registry| !registry.endpoints.is_empty() || registry.username.is_none();
        if is_embedded == Some(true) && !self.draft.is_unknown("registries") && !registries.values().any(is_mirrored) {
            let detail = "The embedded registry starts only for the registries that are named. To share the images of \
                          all, set registries = { \"*\" = {} }.";
            self.warn(config, detail);
        }
    }

    fn proxy(&mut self, proxy: Option<&HttpProxy>) {
        let Some(proxy) = proxy else { return };
        match (&proxy.http_proxy, &proxy.https_proxy) {
            (None, None) => self.refuse("http_proxy_config", "Give http_proxy, https_proxy or both."),
            (Some(url), None) => {
                let detail = format!(
                    "http_proxy is for http:// URLs alone, and nodes reach Azure and the registries by https://. To \
                     send that through the proxy too, add https_proxy = \"{}\".",
                    url.as_proxy()
                );
                self.warn("http_proxy_config", detail);
            }
            _ => {}
        }
        for detail in proxy.no_proxy.iter().filter_map(NoProxyEntry::warning) {
            self.warn("http_proxy_config.no_proxy", detail);
        }
    }

    fn manifests(&mut self) {
        for (key, manifest) in self.get::<BTreeMap<String, Manifest>>("manifests").unwrap_or_default() {
            for detail in manifest.doubts() {
                self.warn(Path::from("manifests").key(&key), detail);
            }
        }
    }

    fn charts(&mut self) {
        let charts: BTreeMap<ReleaseName, HelmChart> = self.get("helm_charts").unwrap_or_default();
        for (name, chart) in &charts {
            let path = Path::from("helm_charts").key(name);
            match (chart.chart.is_url(), &chart.repo) {
                (false, None) => self.refuse(path, format!("The chart {} needs the repo that it is in.", chart.chart)),
                (true, Some(_)) => self.refuse(path, "A chart that is given by its URL takes no repo. Remove repo."),
                _ => {}
            }
        }
    }
}
