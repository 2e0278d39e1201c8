//! Carries out the node planners' actions on the servers.
//!
//! An order about the cluster goes to the best server that it does not itself concern, and names the cluster's UID. An
//! order about one disk, such as a bootstrap, goes to that server and names none.

use lifecycle::audit::Logging;
use lifecycle::cluster::Restore;
use lifecycle::cluster::nodes::BOOTSTRAP_JOB;
use lifecycle::record::{Disk, Phase, Record};
use lifecycle::rotation::Secrets;
use lifecycle::{Action, Rke2Version};
use serde::de::DeserializeOwned;

use super::lease::Lease;
use super::{audit, nodes};
use crate::engine::client::NodeClient;
use crate::engine::desired::Objects;
use crate::engine::observe::Servers;
use crate::error::{Error, Result};
use crate::infra::StoreIds;
use crate::node::objects::ObjectSet;
use crate::node::protocol::{
    Acknowledged, Applied, Blocked, Drained, Fetched, Group, Request, Status, StoreUrls, Stored, Until,
};
use crate::stored::Credentials;

/// All that an action on the servers refers to, as of the decision.
pub struct ServerSteps<'a> {
    pub lease: &'a Lease<'a>,
    pub client: &'a NodeClient<'a>,
    pub servers: &'a Servers,
    pub objects: &'a Objects,
    pub record: &'a Record,
    /// The incarnation in the servers' model.
    pub incarnation: &'a str,
    /// The restore that is under way, and otherwise the UID of the cluster if it is formed.
    pub restore: Option<&'a Restore>,
    pub uid: Option<&'a str>,
    pub logging: Logging,
    /// Where the snapshot is, should the restore be external.
    pub source: StoreIds,
    /// The secret that opens the snapshot, if the servers' own token may not.
    pub snapshot_token: Option<String>,
}

pub enum ServerReply {
    Done,
    Drained(Vec<Blocked>),
    /// With the set's name and digest.
    Applied(&'static str, String, Applied),
    /// The version that the snapshot was taken under, and its secrets.
    Fetched(Rke2Version, Secrets),
    Recorded(Record),
}

impl ServerSteps<'_> {
    /// How long a server's pods get to leave.
    pub const DRAIN_SECONDS: u64 = 30 * 60;

    pub async fn execute(&self, action: &Action) -> Result<ServerReply> {
        let fleet = &self.servers.fleet;
        match action {
            Action::Add(count) => nodes::add(fleet, *count).await?,
            Action::Start(names) => nodes::start(fleet, names).await?,
            Action::InstallReporter(names) => nodes::install_reporter(fleet, names).await?,
            Action::Drain { nodes: names, force } => {
                let drain = self.order(names, nodes::drain(fleet, names, Self::DRAIN_SECONDS, *force));
                let (drained, ()) = futures::join!(drain, self.get_to_know(names));
                let Drained { blocked } = drained?;
                return Ok(ServerReply::Drained(blocked));
            }
            Action::RemoveMember { id, survivor, .. } => self.remove_member(id, survivor).await?,
            Action::Delete(names) => {
                let leaving = fleet.instances.iter().zip(fleet.vms.clone()).filter(|(vm, _)| names.contains(&vm.name));
                audit::attempt(self.lease.run, self.client, self.logging, leaving.collect()).await;
                let remove = async {
                    // Before a bootstrap there are no Nodes, and a restore is about to replace them.
                    if self.uid.is_some() {
                        let Acknowledged {} =
                            self.order_for(names, nodes::remove(fleet, names), fleet.group_without(names)).await?;
                    }
                    Ok(())
                };
                // A drained server is out of etcd by now, so its kubelet has no API to register with.
                nodes::delete(fleet, names, |node| node.drained, remove).await?
            }
            Action::DeleteNodes(names) => self.tell(names, nodes::remove(fleet, names)).await?,
            Action::Mark { shield, release } => self.tell(&[], nodes::mark(fleet, *shield, release)).await?,
            Action::Snapshot => self.snapshot().await?,
            Action::ApplyAddons => return self.apply(self.objects.addons(&fleet.vms)).await,
            Action::ApplyWorkloads => return self.apply(&self.objects.workloads).await,

            Action::RecordFounder(server) => {
                let founder =
                    server.as_ref().map(|server| self.disk(server, self.servers.status(server))).transpose()?;
                return self.write(self.record.with_phase(Phase::Forming { founder })).await;
            }
            Action::Found(server) => {
                let objects = self.objects.workloads.network_objects();
                self.start_job(server, Request::Found { id: BOOTSTRAP_JOB.into(), objects }).await?;
            }
            Action::RecordFormed => {
                let uid = &self.servers.cluster().expect("the planner saw a cluster answer").uid;
                let restored = self.restore.map(|restore| (restore.generation, restore.snapshot.as_str()));
                return self.write(self.record.formed(self.incarnation, uid, restored)).await;
            }

            Action::Fetch(server) => return self.fetch(server).await,
            Action::RecordRestorer(server) => {
                // Only an answer gives the nonce, and the planner knows a Ready server without one.
                let reply = self.client.ask(fleet.instance(server)?, None, None).await?;
                let restorer = self.disk(server, reply.status())?;
                return self.write(self.record.with_phase(Phase::Restoring { restorer })).await;
            }
            Action::Restore(server) => {
                let Restore { job, snapshot, .. } = self.due_restore();
                let (source, token) = (self.source().await?, self.snapshot_token.clone());
                self.start_job(server, Request::Restore { id: job.clone(), name: snapshot.clone(), source, token })
                    .await?;
            }
            Action::Restart(_) => unreachable!("no planner restarts a server"),
        }
        Ok(ServerReply::Done)
    }

    fn due_restore(&self) -> &Restore {
        self.restore.expect("only the restore planner asks for this")
    }

    async fn source(&self) -> Result<Option<StoreUrls>> {
        let cloud = self.lease.scope.azure.cloud().await?;
        Ok(self.due_restore().external.then(|| self.source.urls(cloud)))
    }

    /// Runs a verb for the cluster, if possible on a server that is not among `except`.
    pub async fn order<T: DeserializeOwned>(&self, except: &[String], request: Request) -> Result<T> {
        self.order_for(except, request, self.servers.fleet.group()).await
    }

    /// The same, where the next observation will be of another `group` than the last.
    async fn order_for<T: DeserializeOwned>(&self, except: &[String], request: Request, group: Group) -> Result<T> {
        let (Some(server), Some(cluster)) = (self.servers.best(except), self.servers.cluster()) else {
            let name = self.servers.fleet.id.name();
            return Err(Error::command(name, request.verb(), "no server answers for the cluster"));
        };
        self.client.order_and_ask(server, Some(&cluster.uid), request, (group, None)).await
    }

    /// Learns the nonces of servers that are being drained, so that `withdraw` reaches them as early as their removal does.
    async fn get_to_know(&self, names: &[String]) {
        let fleet = &self.servers.fleet;
        let is_ready = |name: &str| fleet.vms.iter().any(|vm| vm.name == name && vm.ready());
        for vm in fleet.named(names).into_iter().filter(|vm| is_ready(&vm.name) && !self.client.knows(vm)) {
            // `withdraw` asks again.
            self.client.ask(vm, None, None).await.ok();
        }
    }

    pub async fn tell(&self, except: &[String], request: Request) -> Result<()> {
        self.order(except, request).await.map(|Acknowledged {}| ())
    }

    async fn start_job(&self, server: &str, request: Request) -> Result<()> {
        let (fleet, until) = (&self.servers.fleet, Some(Until::Job));
        self.client
            .order_and_ask(fleet.instance(server)?, None, request, (fleet.group(), until))
            .await
            .map(|Acknowledged {}| ())
    }

    async fn remove_member(&self, id: &str, survivor: &str) -> Result<()> {
        let members = self.servers.members().unwrap_or_default();
        if let Some(member) = members.iter().find(|member| member.id == id)
            && let Ok(vm) = self.servers.fleet.instance(&member.node)
            && self.logging.holds_back(member, self.servers.fleet.has_lost_identity(vm))
        {
            audit::require(self.client, vm).await?;
        }
        let successor = members.iter().find(|member| member.node == survivor).map(|member| member.id.clone());
        let request = Request::RemoveMember {
            member: id.to_owned(),
            successor: successor.unwrap_or_default(),
            members: members.iter().map(|member| member.id.clone()).collect(),
            // A dead voter goes undrained, so it must not have come back since it was observed.
            dead: members.iter().any(|member| member.id == id && member.is_dead_voter()),
        };
        let removal = self.client.order_and_ask(
            self.servers.fleet.instance(survivor)?,
            self.uid,
            request,
            (self.servers.fleet.group(), None),
        );
        let serving = members.iter().find(|member| member.id == id && member.healthy);
        let withdrawal = async {
            // The removal is safe without it, and only costs clients some seconds more.
            if let Some(vm) = serving.and_then(|member| self.servers.fleet.instance(&member.node).ok())
                && let Err(error) = self.client.order::<Acknowledged>(vm, None, Request::Withdraw {}).await
            {
                tracing::warn!("{} stays in the load balancer until it is deleted: {error}", vm.name);
            }
        };
        futures::join!(withdrawal, removal).1.map(|Acknowledged {}| ())
    }

    async fn snapshot(&self) -> Result<()> {
        let fleet = &self.servers.fleet;
        // Apart from the tries of any other change, since the latest of those may be what is being restored.
        let (reason, change) = match self.restore {
            Some(restore) => ("restore", Some(restore.job.clone())),
            None => ("roll", fleet.change().map(|change| change.id)),
        };
        let unable = fleet.instances.iter().filter(|vm| fleet.has_lost_identity(vm)).map(|vm| vm.name.clone());
        match self.order(&Vec::from_iter(unable), Request::Snapshot { reason, change }).await {
            Ok(Stored { name }) => tracing::info!("stored the snapshot {name}"),
            // A cluster that needs restoring may be past saving.
            Err(error @ Error::Refused { .. }) if self.restore.is_some() => self.lease.run.warn(
                "The state before the restore was not saved",
                format!("The restore went on without a snapshot of what it replaced. {error}"),
            ),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn apply(&self, set: &ObjectSet) -> Result<ServerReply> {
        let applied = self.order(&[], set.request(&self.objects.prune)).await?;
        Ok(ServerReply::Applied(set.name, set.digest.clone(), applied))
    }

    async fn fetch(&self, server: &str) -> Result<ServerReply> {
        let Restore { snapshot: name, incarnation, .. } = self.due_restore();
        let request =
            Request::Fetch { name: name.clone(), source: self.source().await?, token: self.snapshot_token.clone() };
        let Fetched { rke2_version, secrets } =
            self.client.order(self.servers.fleet.instance(server)?, None, request).await?;
        let secrets = Credentials::named(incarnation, &secrets.server_token, &secrets.authorities);
        let fetched =
            rke2_version.parse().ok().zip(secrets).map(|(version, secrets)| ServerReply::Fetched(version, secrets));
        fetched.ok_or_else(|| Error::Format(format!("The snapshot {name}")))
    }

    fn disk(&self, server: &str, status: Option<&Status>) -> Result<Disk> {
        let vm_id = self.servers.fleet.instance(server)?.vm_id.clone();
        let status = status.ok_or_else(|| Error::command(server, "status", "it did not answer"))?;
        Ok(Disk { vm_id, nonce: status.nonce.clone() })
    }

    async fn write(&self, record: Record) -> Result<ServerReply> {
        self.lease.write(self.record, record).await.map(ServerReply::Recorded)
    }
}
