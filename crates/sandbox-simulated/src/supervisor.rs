//! What a server's own port 9345 does when it is asked to change credentials.
//!
//! It works on that server's disk and then saves all of it in etcd. That reaches no other server, nor this one's own
//! processes, until they start again.

use anyhow::{Context, ensure};
use sandbox_azure::machine::VmId;
use sandbox_nodes::bootstrap::{DIFFERENT_TOKEN, Files, Kind, fingerprint};
use sandbox_nodes::encoding::sha256;

use crate::state::cluster::ClusterId;
use crate::state::world::World;

impl World {
    /// Fails unless the supervisor listens and has its etcd.
    pub fn reach_supervisor(&self, vm: &VmId) -> anyhow::Result<ClusterId> {
        let machine = &self.machines[vm];
        let id = machine.cluster.filter(|_| machine.held.supervises);
        let id = id.context("dial tcp 127.0.0.1:9345: connect: connection refused")?;
        let etcd = &self.clusters[&id].etcd;
        let is_up = etcd.has_quorum() && etcd.member_on(vm).is_some_and(|member| member.up && !member.learner);
        ensure!(is_up, "etcdserver: request timed out: there is no leader");
        Ok(id)
    }

    /// The same, with the password that is on the disk now. The supervisor takes only the one that it started with.
    pub fn call_supervisor(&self, vm: &VmId) -> anyhow::Result<ClusterId> {
        let (id, password) = (self.reach_supervisor(vm)?, self.password(vm));
        let is_taken = self.loaded(vm).is_some_and(|loaded| loaded.has(Kind::ServerToken, &fingerprint(&password)));
        ensure!(is_taken, "https://127.0.0.1:9345: 401 Unauthorized");
        Ok(id)
    }

    /// The server password in a disk's `passwd`.
    pub fn password(&self, vm: &VmId) -> String {
        self.machines[vm].held.files.password("server").unwrap_or_default().into()
    }

    /// `PUT /token`.
    pub fn put_token(&mut self, vm: &VmId, password: &str) -> anyhow::Result<()> {
        let (id, old, now) = (self.reach_supervisor(vm)?, self.password(vm), self.write_time());
        let files = &mut self.machine(vm).held.files;
        let agent = files.password("node").unwrap_or_default().to_owned();
        files.set_passwords(password, &agent, now);
        let (files, store) = (files.clone(), &mut self.cluster(id).store);
        if store.opens_with(&old) {
            store.server_password = sha256(password);
        }
        self.save_bootstrap(id, files)
    }

    /// `PUT /cert/cacerts?force=true`.
    pub fn put_authorities(&mut self, vm: &VmId, staged: &Files) -> anyhow::Result<()> {
        let id = self.reach_supervisor(vm)?;
        self.save_bootstrap(id, self.machines[vm].held.files.with_authorities(staged))
    }

    fn save_bootstrap(&mut self, id: ClusterId, files: Files) -> anyhow::Result<()> {
        let store = &mut self.cluster(id).store;
        ensure!(store.opens_with(files.password("server").unwrap_or_default()), DIFFERENT_TOKEN);
        store.bootstrap = files;
        self.take_stock(id);
        self.agenda.wake();
        Ok(())
    }
}
