//! Has a server send the rest of its audit log.

use lifecycle::Vm;
use lifecycle::audit::{Flush, Logging};

use crate::engine::client::NodeClient;
use crate::engine::retry::{FEW_ATTEMPTS, retry};
use crate::engine::run::Run;
use crate::error::{Error, Result};
use crate::infra::Instance;
use crate::node::protocol::{Flushed, Request};

/// Fails if the server says that it cannot. One that says nothing is no better off for staying.
pub async fn require(client: &NodeClient<'_>, server: &Instance) -> Result<()> {
    match client.order(server, None, Request::Flush { patience: 300 }).await {
        Ok(Flushed { unsent: 0, .. }) | Err(Error::Command { .. }) => Ok(()),
        Ok(Flushed { unsent, message }) => {
            let detail = format!(
                "It has {unsent} lines left ({}), so it stays. Check the servers' role on the container and the storage \
                 account's firewall, and apply again. To go on without those lines, remove audit_log.",
                message.unwrap_or_default()
            );
            Err(Error::attribute(
                "audit_log",
                format!("The server {} cannot upload its audit log", server.name),
                detail,
            ))
        }
        Err(error) => Err(error),
    }
}

/// For servers that are deleted in any case. It warns of each whose lines may go with it.
pub async fn attempt(run: &Run<'_>, client: &NodeClient<'_>, logging: Logging, servers: Vec<(&Instance, Vm)>) {
    let attempts = servers.iter().map(|(server, vm)| async move {
        let flush = || client.order(server, None, Request::Flush { patience: 30 });
        let detail = match logging.before_deleting(vm) {
            Flush::Skip => return,
            Flush::Unreachable => {
                "It could not be asked for them. While it ran, it sent new lines every 15 seconds.".into()
            }
            Flush::Try => match retry(run, FEW_ATTEMPTS, flush).await {
                Ok(Flushed { unsent: 0, .. }) => return,
                Ok(Flushed { unsent, message }) => {
                    format!("It could not send {unsent}: {}", message.unwrap_or_default())
                }
                Err(error) => error.to_string(),
            },
        };
        run.warn(format!("The last audit lines of {} may be lost", server.name), detail);
    });
    futures::future::join_all(Vec::from_iter(attempts)).await;
}
