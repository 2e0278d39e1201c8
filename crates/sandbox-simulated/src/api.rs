//! What a cluster's API shows of its Nodes, and what deleting or annotating one does.

use anyhow::{Context, ensure};
use sandbox_azure::machine::VmId;
use sandbox_nodes::checker::Standing;

use crate::state::agenda::Program;
use crate::state::cluster::{Cluster, ClusterId, Node};
use crate::state::world::World;

impl World {
    /// Fails unless some server of the cluster answers API calls.
    pub fn check_api(&self, cluster: &Cluster) -> anyhow::Result<()> {
        ensure!(!self.faults.api_down, "the API server at 127.0.0.1:6443 refused the connection");
        ensure!(cluster.etcd.has_quorum(), "etcdserver: request timed out: there is no leader");
        Ok(())
    }

    /// The cluster that a server can read through its own API server and etcd member.
    pub fn local_cluster(&self, vm: &VmId) -> anyhow::Result<(ClusterId, &Cluster)> {
        let machine = &self.machines[vm];
        ensure!(machine.is_server(), "this node is not a server");
        let (id, cluster) = machine.cluster.zip(self.cluster_of(vm)).context("this server has not joined a cluster")?;
        let member = cluster.etcd.member_on(vm).context("this server's etcd member was removed")?;
        ensure!(!member.estranged, "etcd rejects its peers: tls: failed to verify certificate: unknown authority");
        ensure!(member.up && !member.learner, "the API server at 127.0.0.1:6443 refused the connection");
        self.check_api(cluster)?;
        Ok((id, cluster))
    }

    /// A cluster that is known to exist.
    pub fn cluster(&mut self, id: ClusterId) -> &mut Cluster {
        self.clusters.get_mut(&id).expect("a cluster lasts as long as a disk belongs to it")
    }

    /// The Node for which this VM's kubelet reports, or last did.
    pub fn node_of(&self, vm: &VmId) -> Option<&Node> {
        self.cluster_of(vm)?.store.nodes.get(&self.machines.get(vm)?.name).filter(|node| node.vm == *vm)
    }

    /// Whether a Node's condition `Ready` is true.
    pub fn is_ready_node(&self, cluster: &Cluster, node: &Node) -> bool {
        node.alive
            && cluster.store.has_network()
            && !self.faults.unready.contains(&node.vm)
            && self.is_trusted(cluster, &node.vm)
    }

    /// Whether a Node is Ready and initialised, so that it runs pods.
    pub fn is_usable(&self, cluster: &Cluster, node: &Node) -> bool {
        self.is_ready_node(cluster, node) && node.is_initialized()
    }

    pub fn standing(&self, vm: &VmId) -> Option<Standing> {
        let cluster = self.cluster_of(vm)?;
        let runs_pods = self.node_of(vm).is_some_and(|node| self.is_usable(cluster, node) && !node.is_drained());
        Some(Standing {
            cluster: cluster.identity().into(),
            needs_drain: runs_pods && self.check_api(cluster).is_ok(),
            is_cordoned: self.node_of(vm).is_some_and(|node| node.cordoned),
            is_healthy_voter: cluster.etcd.member_on(vm).is_some_and(|member| member.up && !member.learner),
            voters: cluster.etcd.voters().count(),
            healthy_voters: cluster.etcd.voters().filter(|member| member.up).count(),
        })
    }

    /// Deletes a Node and its password. Its kubelet does not register again until it restarts.
    ///
    /// A server stops its own etcd on seeing this, and only then does RKE2's finalizer try to remove its member.
    pub fn delete_node(&mut self, id: ClusterId, name: &str, keeps_finalizers: bool) {
        let cluster = self.cluster(id);
        cluster.store.node_passwords.remove(name);
        let Some(node) = cluster.store.nodes.remove(name) else { return };
        cluster.store.balancers_are_current = false;
        if let Some(member) = cluster.etcd.member_on(&node.vm).map(|member| member.id) {
            cluster.etcd.set_up(&node.vm, false);
            if keeps_finalizers {
                // Without a quorum the member stays, as it would.
                let _ = cluster.etcd.remove(member);
            }
            self.servers_changed(id);
        }
        self.agenda.after(10, Program::Addons(id));
    }

    /// The last step of the boot: says which VM booted, and which labels and taints are the provider's.
    pub fn annotate(&mut self, vm: &VmId) -> anyhow::Result<()> {
        let machine = &self.machines[vm];
        let (id, name) = (machine.cluster.context("this node has not joined a cluster")?, machine.name.clone());
        let data = machine.data.clone().context("there is no node.json")?;
        self.check_api(&self.clusters[&id])?;
        let node = self.cluster(id).store.nodes.get_mut(&name).with_context(|| format!("nodes {name:?} not found"))?;
        if node.booted.replace(vm.clone()).as_ref() != Some(vm) {
            let key = |taint: &String| taint.split(['=', ':']).next().map(String::from);
            node.owned_labels.extend(data.settings.labels.iter().flatten().map(|(key, _)| key.clone()));
            node.owned_taints.extend(data.settings.taints.iter().flatten().filter_map(key));
        }
        Ok(())
    }
}
