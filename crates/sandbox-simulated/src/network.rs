//! Whom a VM can reach, and who answers.

use std::net::{Ipv4Addr, SocketAddrV4};

use anyhow::{Context, bail};
use sandbox_azure::cloud;
use sandbox_azure::machine::{Landing, Source, VmId};
use sandbox_nodes::protocol::Proxy;
use url::{Host, Url};

use crate::state::cluster::ClusterId;
use crate::state::world::World;

pub const API_PORT: u16 = 6443;
pub const SUPERVISOR_PORT: u16 = 9345;

/// Any other name is taken for a host on the user's own network.
const INTERNET_DOMAINS: [&str; 8] = [
    "github.com",
    "github.io",
    "githubusercontent.com",
    "rancher.io",
    "rke2.io",
    "docker.io",
    "k8s.io",
    "microsoft.com",
];

impl World {
    /// The servers that answer at a server's or a load balancer's URL, with their clusters. The list is never empty.
    pub fn servers_at(&self, from: &VmId, url: &str) -> anyhow::Result<Vec<(ClusterId, VmId)>> {
        let (to, landings) = self.landings(from, url)?;
        let answers: Vec<_> = landings.iter().filter_map(|it| Some((self.answers(it)?, it.vm.clone()))).collect();
        anyhow::ensure!(!answers.is_empty(), "dial tcp {to}: no server answers");
        Ok(answers)
    }

    /// Fails unless the NSGs let one VM reach another's port.
    pub fn reach_peer(&self, from: &VmId, to: &VmId, port: u16) -> anyhow::Result<()> {
        let address = self.machines.get(to).and_then(|machine| machine.address).context("no route to host")?;
        self.dial(from, SocketAddrV4::new(address, port)).map(drop)
    }

    /// Fails unless a VM has a way to the host of a download, by itself or through its proxy.
    pub fn reach_download(&self, from: &VmId, url: &str, proxy: Option<&Proxy>) -> anyhow::Result<()> {
        let direct = Url::parse(url).with_context(|| format!("invalid URL {url:?}"))?;
        let next = match proxy.and_then(|proxy| proxy.for_host(direct.host_str()?)) {
            Some(proxy) if proxy.contains("://") => Url::parse(proxy)?,
            Some(proxy) => Url::parse(&format!("http://{proxy}"))?,
            None => direct,
        };
        let under = |name: &str, domain: &str| name == domain || name.ends_with(&format!(".{domain}"));
        let private = |address: Ipv4Addr| SocketAddrV4::new(address, next.port_or_known_default().unwrap_or(443));
        let reached = match next.host() {
            Some(Host::Ipv4(address)) if address.is_private() => self.azure.reach_private(from, private(address)),
            Some(Host::Domain(name)) if under(name, cloud::STORAGE_SUFFIX) => self.azure.reach_service(from, name),
            Some(Host::Domain(name)) if !INTERNET_DOMAINS.iter().any(|domain| under(name, domain)) => Ok(()),
            _ => self.azure.reach_internet(from),
        };
        reached.with_context(|| format!("connecting to {} timed out", next.host_str().unwrap_or_default()))
    }

    fn dial(&self, from: &VmId, to: SocketAddrV4) -> anyhow::Result<Vec<Landing>> {
        self.azure.connect(&Source::Vm(from.clone()), to).with_context(|| format!("dial tcp {to}: i/o timeout"))
    }

    /// Whether a server passes the load balancer's probe and takes connections, though it can serve none.
    pub fn is_dead_backend(&self, vm: &VmId) -> bool {
        self.machines.get(vm).is_some_and(|machine| machine.stranded && !machine.ports_closed) && !self.faults.api_down
    }

    /// Whether `/ping` is answered at a URL, which takes no etcd.
    pub fn answers_ping(&self, from: &VmId, url: &str) -> bool {
        self.landings(from, url).is_ok_and(|(_, landings)| {
            landings.iter().any(|it| self.answers(it).is_some() || self.is_dead_backend(&it.vm) && !it.hairpin)
        })
    }

    fn landings(&self, from: &VmId, url: &str) -> anyhow::Result<(SocketAddrV4, Vec<Landing>)> {
        let parsed = Url::parse(url).with_context(|| format!("invalid server URL {url:?}"))?;
        let Some(Host::Ipv4(address)) = parsed.host() else {
            bail!("dial tcp: lookup {}: no such host", parsed.authority())
        };
        let to = SocketAddrV4::new(address, parsed.port().unwrap_or(443));
        Ok((to, self.dial(from, to)?))
    }

    fn answers(&self, landing: &Landing) -> Option<ClusterId> {
        let machine = self.machines.get(&landing.vm)?;
        let (id, held) = (machine.cluster?, &machine.held);
        self.clusters.get(&id)?.etcd.member_on(&landing.vm).filter(|member| member.up && !member.learner)?;
        let listens = |port| port == SUPERVISOR_PORT && held.supervises || port == API_PORT && !self.faults.api_down;
        // Anonymous requests get 401 from the API server, so only the supervisor passes a probe that is not TCP.
        let passes = landing.probe.as_ref().is_none_or(|probe| {
            let pings =
                probe.port == SUPERVISOR_PORT && probe.protocol == "Https" && probe.path.as_deref() == Some("/ping");
            listens(probe.port) && (probe.protocol == "Tcp" || pings)
        });
        (passes && listens(landing.port) && !landing.hairpin).then_some(id)
    }
}
