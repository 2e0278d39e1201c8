//! The names of a cluster's secrets in the vault.
//!
//! Tokens and CAs are named by incarnation and generation, so new ones never overwrite those that open a snapshot.

/// The secret in which servers keep an administrator's kubeconfig.
pub const KUBECONFIG_NAME: &str = "kubeconfig";
/// The secret in whose tags servers say how their copying to the replica goes.
pub const REPLICA_REPORT_NAME: &str = "replica";
/// The secret that holds the private half of the cluster's SSH key.
pub const SSH_KEY_NAME: &str = "node-key";

/// Which tokens and CAs are meant. A revision takes only the incarnation, so a new generation outdates no node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Credentials {
    pub incarnation: String,
    pub generation: u32,
}

impl Credentials {
    /// Those that a cluster is built with.
    pub fn first(incarnation: &str) -> Self {
        Self { incarnation: incarnation.to_owned(), generation: 0 }
    }

    pub fn server_token(&self) -> String {
        self.name("server-token")
    }

    pub fn agent_token(&self) -> String {
        self.name("agent-token")
    }

    pub fn authorities(&self) -> String {
        self.name("authorities")
    }

    /// The secret whose tags hold what a cluster must share with this incarnation in order to restore its snapshots.
    pub fn settings(&self) -> String {
        format!("settings-{}", self.incarnation)
    }

    fn name(&self, kind: &str) -> String {
        match self.generation {
            0 => format!("{kind}-{}", self.incarnation),
            generation => format!("{kind}-{}-{generation}", self.incarnation),
        }
    }
}
