//! What the nodes may ask of Azure without sending a request, so that none of it is in the report.

use std::net::Ipv4Addr;
use std::sync::MutexGuard;

use bytes::Bytes;
use serde_json::Value;

use crate::access::app_tokens;
use crate::handle::Azure;
use crate::json::items;
use crate::network::interface::Interface;
use crate::network::{outbound, private_link, records};
use crate::report::BlobReport;
use crate::seam::{Blocked, Source, VmId};
use crate::service::Service;
use crate::state::contents::Blob;
use crate::state::world::World;
use crate::wire::Origin;
use crate::{gateway, registry};

impl Azure {
    /// Whether a VM could pull from a container registry's host with this user and password: by its path there, the
    /// firewall, the token and the roles. With no VM, the pull goes through a proxy.
    pub fn may_pull(&self, from: Option<&VmId>, host: &str, login: Option<(&str, &str)>) -> Result<(), Blocked> {
        let (host, mut world) = (host.to_ascii_lowercase(), self.world_now());
        let Some(Service::Registry(name)) = Service::at(&host) else {
            return Err(Blocked(format!("{host} is not a container registry")));
        };
        let origin = match from {
            Some(vm) => outbound::to_service(&world, vm, &host)?,
            None => Origin::Internet(outbound::APPLIANCE_ADDRESS),
        };
        let verdict = registry::data_plane::check_pull(&mut world, name, &origin, login);
        verdict.map_err(|why| Blocked(format!("{host} answered {why}")))
    }

    /// The addresses that private DNS zones give for a name. A VM sees the zones that are linked to its network. A
    /// machine on a joined network sees all, and one on the internet none.
    pub fn resolve(&self, from: &Source, name: &str) -> Vec<Ipv4Addr> {
        let world = self.0.world();
        match from {
            Source::Outside(address) => records::resolve(&world, |_| address.is_private(), name),
            Source::Vm(vm) => Interface::of(&world, vm)
                .map(|interface| records::resolve(&world, |zone| private_link::sees(&world, &interface, zone), name))
                .unwrap_or_default(),
        }
    }

    /// The key set that the login publishes.
    pub fn login_keys(&self) -> Value {
        app_tokens::key_set(&mut self.0.world())
    }

    /// What an anonymous visitor from the internet gets at the URL of a blob or of a static website.
    pub fn fetch_public(&self, url: &str) -> Option<Bytes> {
        gateway::fetch_public(&mut self.world_now(), url)
    }

    /// The blobs of the container with this resource id, with no check. For judging, not for acting.
    pub fn blobs(&self, container: &str) -> Vec<BlobReport> {
        let (id, world) = (container.to_ascii_lowercase(), self.0.world());
        let blobs = world.contents.containers.get(&id).into_iter().flat_map(|container| &container.blobs);
        let describe = |(name, blob): (&String, &Blob)| BlobReport {
            container: id.clone(),
            name: name.clone(),
            size: blob.size(),
            metadata: blob.metadata.clone(),
        };
        blobs.map(describe).collect()
    }

    /// The bytes of one of those.
    pub fn blob(&self, container: &str, name: &str) -> Option<Vec<u8>> {
        let world = self.0.world();
        let blob = world.contents.containers.get(&container.to_ascii_lowercase())?.blobs.get(name)?;
        world.contents.read(blob, 0..blob.size()).ok()
    }

    /// Every version of the secret with this resource id, oldest first and with its `value`, in the same way.
    pub fn secret_versions(&self, secret: &str) -> Vec<Value> {
        self.0.world().store.get(secret).map(|entry| items(&entry.hidden["versions"]).to_vec()).unwrap_or_default()
    }

    /// The world's own time moves only with a change, and tokens expire between changes too.
    fn world_now(&self) -> MutexGuard<'_, World> {
        let mut world = self.0.world();
        world.now = self.0.now();
        world
    }
}
