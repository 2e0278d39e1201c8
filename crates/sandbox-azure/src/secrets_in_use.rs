//! Which vault secrets a cluster refers to, told from the requests for them. A vault may also hold what is no secret,
//! such as an SSH public key, so a checker must not look for every value.

use std::collections::BTreeSet;

use crate::handle::Azure;
use crate::json::{items, text};
use crate::report::RequestReport;
use crate::seam::Caller;
use crate::service::Service;
use crate::{id, types};

/// A place in the list of requests.
#[derive(Debug, Default)]
pub struct SecretsInUse {
    seen: usize,
    /// What nodes publish, by vault and name.
    written_by_nodes: BTreeSet<(String, String)>,
}

impl SecretsInUse {
    /// Every value of each secret that a node has read since the last call, or that the client has looked up in ARM.
    pub fn more(&mut self, azure: &Azure) -> Vec<String> {
        let (requests, mut asked) = (azure.0.requests(), BTreeSet::new());
        for request in requests.iter().skip(self.seen).filter(|request| request.status == 200) {
            match (secret(request), request.method.as_str()) {
                (Some(secret), "GET") => drop(asked.insert(secret)),
                (Some(secret), "PUT") if request.caller == Caller::Node => drop(self.written_by_nodes.insert(secret)),
                _ => {}
            }
        }
        self.seen = requests.len();
        drop(requests);
        let world = azure.0.world();
        let entries = asked.difference(&self.written_by_nodes).filter_map(|(vault, name)| {
            world.store.get(&format!("{}/secrets/{name}", world.store.named(types::VAULT, vault)?.id()))
        });
        entries.flat_map(|entry| items(&entry.hidden["versions"])).map(|it| text(&it["value"]).to_owned()).collect()
    }
}

/// The vault and the secret that a node's request names, or the client's to ARM.
fn secret(request: &RequestReport) -> Option<(String, String)> {
    let url = request.url.split('?').next().filter(|url| url.contains("/secrets/"))?.to_ascii_lowercase();
    let (host, path) = url.strip_prefix("https://")?.split_once('/')?;
    let path = format!("/{path}");
    let vault = match (request.caller, Service::at(host)?) {
        (Caller::Node, Service::Vault(vault)) => vault,
        (Caller::Client, Service::Arm) => id::segment(&path, "vaults")?,
        _ => return None,
    };
    Some((vault.into(), path.split_once("/secrets/")?.1.split('/').next()?.into()))
}
