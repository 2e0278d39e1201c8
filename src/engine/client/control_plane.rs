//! Reaches a formed cluster through whichever of its servers answers, and stays with that one for as long as it does.

use serde::de::DeserializeOwned;

use super::node::NodeClient;
use crate::error::{Error, Result};
use crate::infra::{ApiBalancer, ClusterIds, Instance, Resource, ScaleSets};
use crate::node::protocol::{ClusterStatus, Group, Request, Until};

pub struct ControlPlane<'a> {
    pub client: NodeClient<'a>,
    ids: ClusterIds,
    uid: Option<String>,
    /// The server that answered last.
    server: Option<Instance>,
    /// Which server to try first. Azure limits the commands to each VM, so pools begin at different ones.
    offset: usize,
}

impl<'a> ControlPlane<'a> {
    pub fn new(client: NodeClient<'a>, ids: ClusterIds, asker: &str) -> Self {
        Self { client, ids, uid: None, server: None, offset: asker.bytes().map(usize::from).sum() }
    }

    /// The cluster's word on `group`, at once or when all of it is Ready, and the seconds that took.
    pub async fn view(&mut self, group: &Group, wait: bool) -> Result<(ClusterStatus, u64)> {
        if let Some((_, reply)) = self.client.take_status(group).filter(|_| !wait)
            && let Some(cluster) = reply.cluster()
        {
            return Ok((cluster.clone(), 0));
        }
        // Only the first server that is asked waits.
        let mut until = wait.then_some(Until::Ready);
        if let Some(server) = self.server.take()
            && let Ok(view) = self.view_from(server, group, until.take()).await?
        {
            return Ok(view);
        }
        let (azure, balancer, servers) = (&self.client.engine.azure, self.ids.api_balancer(), self.ids.servers());
        let (balancer, sets) = futures::try_join!(Resource::read(azure, &balancer), ScaleSets::read(azure, &servers))?;
        let mut servers = sets.instances(azure).await?;
        self.uid = balancer.as_ref().map(ApiBalancer::record).transpose()?.unwrap_or_default().uid().map(str::to_owned);
        servers.retain(Instance::is_reachable);
        let first = self.offset.checked_rem(servers.len()).unwrap_or(0);
        servers.rotate_left(first);

        let mut excuses = Vec::new();
        for server in servers {
            match self.view_from(server, group, until.take()).await? {
                Ok(view) => return Ok(view),
                Err(excuse) => excuses.push(excuse),
            }
        }
        let message = if excuses.is_empty() { "no server is running".to_owned() } else { excuses.join("; ") };
        Err(Error::command(self.ids.servers().name(), "status", message))
    }

    async fn view_from(
        &mut self,
        server: Instance,
        group: &Group,
        until: Option<Until>,
    ) -> Result<Result<(ClusterStatus, u64), String>> {
        let reply = self.client.ask(&server, Some(group), until).await?;
        let Some(cluster) = reply.cluster() else { return Ok(Err(format!("{}: {}", server.name, reply.excuse()))) };
        check_uid(self.uid.get_or_insert_with(|| cluster.uid.clone()), cluster, &server.name)?;
        self.server = Some(server);
        Ok(Ok((cluster.clone(), reply.waited())))
    }

    /// Has the next view come from another server.
    pub fn move_on(&mut self) {
        (self.server, self.offset) = (None, self.offset + 1);
    }

    /// Runs a verb on the server that gave the last view.
    pub async fn order<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        self.client.order(self.server(&request)?, self.uid.as_deref(), request).await
    }

    /// The same. Its answer brings the next view, if that is to be of `group`.
    pub async fn order_and_view<T: DeserializeOwned>(&self, request: Request, group: Group) -> Result<T> {
        self.client.order_and_ask(self.server(&request)?, self.uid.as_deref(), request, (group, None)).await
    }

    fn server(&self, request: &Request) -> Result<&Instance> {
        let silent = || Error::command(self.ids.servers().name(), request.verb(), "no server has answered");
        self.server.as_ref().ok_or_else(silent)
    }
}

/// Fails if `server` answers for another cluster than the recorded one.
pub fn check_uid(recorded: &str, cluster: &ClusterStatus, server: &str) -> Result<()> {
    if cluster.uid == recorded {
        return Ok(());
    }
    let detail = format!(
        "The record names the cluster whose kube-system namespace has the UID {recorded}, and {server} answers with {}. \
         Somebody has reset or restored that server by hand. Delete that VM, or set etcd_snapshot_restore.",
        cluster.uid
    );
    Err(Error::refused(format!("The server {server} belongs to another cluster"), detail))
}
