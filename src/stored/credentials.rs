//! The names of a cluster's secrets in the vault.
//!
//! The server token and the CAs are named by incarnation and generation, so new ones never overwrite those that open a
//! snapshot. The agent token opens none, and keeps its name: pools' custom data has that, and Azure does not give custom
//! data back to be edited.

use lifecycle::rotation::{Generation, Secrets};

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
    pub generation: Generation,
}

impl From<Secrets> for Credentials {
    fn from(Secrets { incarnation, generation }: Secrets) -> Self {
        Self { incarnation, generation }
    }
}

impl Credentials {
    /// Those that a cluster is built with.
    pub fn first(incarnation: &str) -> Self {
        Self { incarnation: incarnation.to_owned(), generation: Generation::default() }
    }

    /// Those of `incarnation` that have these names, as a snapshot gives them.
    pub fn named(incarnation: &str, server_token: &str, authorities: &str) -> Option<Secrets> {
        let number = |name: &str, first: String| match name.strip_prefix(&first)? {
            "" => Some(0),
            suffix => suffix.strip_prefix('-')?.parse().ok(),
        };
        let first = Self::first(incarnation);
        let (tokens, authorities) =
            number(server_token, first.server_token()).zip(number(authorities, first.authorities()))?;
        Some(Secrets { incarnation: first.incarnation, generation: Generation { tokens, authorities } })
    }

    pub fn server_token(&self) -> String {
        self.name("server-token", self.generation.tokens)
    }

    pub fn agent_token(&self) -> String {
        self.name("agent-token", 0)
    }

    pub fn authorities(&self) -> String {
        self.name("authorities", self.generation.authorities)
    }

    /// The secret whose tags hold what a cluster must share with this incarnation in order to restore its snapshots.
    pub fn settings(&self) -> String {
        format!("settings-{}", self.incarnation)
    }

    fn name(&self, kind: &str, generation: u32) -> String {
        match generation {
            0 => format!("{kind}-{}", self.incarnation),
            generation => format!("{kind}-{}-{generation}", self.incarnation),
        }
    }
}
