//! The steps of a cluster's apply. Each prints as a line for a person.

use std::fmt;

use crate::announced::Remainder;
use crate::decision::{Action, PlanStep};
use crate::record::Record;
use crate::rotation::{Kinds, Secrets};
use crate::version::Rke2Version;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    /// Destroy what an unfinished create has left.
    StartOver,
    /// Write into the statestore that it serves this cluster.
    HoldStatestore,
    /// Build the internal load balancer if need be, and make this run the one that may act. `address` is the one that
    /// it must get if the configuration names none.
    Claim {
        address: Option<String>,
    },
    /// Replace the record, provided that it is still the one in the inventory.
    WriteRecord(Record),
    Ensure(Component),
    /// Ensure the keys and [`Component::Identities`], and then the identities' roles on the keys. With `reserve`, a
    /// failure leaves the keys for the next create, so that roles which somebody grants on them meanwhile hold.
    GrantAccess {
        keys: Keys,
        reserve: bool,
    },
    /// Write the servers' model, which changes no VM that exists. `first_size` counts only for a new scale set, and
    /// `running` is kept on it as the version that the servers have.
    WriteModel {
        first_size: usize,
        running: Option<Rke2Version>,
    },
    /// Tell the replica whose it is, and give the servers their roles on it.
    OpenReplica,
    /// Have a server copy what the replica lacks.
    Replicate,
    /// Remove the servers' roles on these statestores.
    GiveBack(Vec<String>),
    /// Put VMs back into the backend pools and the security group that they were taken out of.
    Reconnect,
    Nodes(Action),
    /// Store the new secrets, grant the roles on them, and only then write the rotation to the record.
    BeginRotation(Kinds),
    /// Carry the record's rotation out. With `may_put_off`, rewriting the Secrets may be left until the agents are back.
    Rotate {
        may_put_off: bool,
    },
    /// Give the token to the agents that a rotation could not reach.
    CatchUpAgents,
    /// Close the servers' ports to all, or open them again.
    Fence(bool),
    /// Ensure the storage account that serves the issuer's documents.
    HostIssuer,
    /// Point the API's DNS record at the load balancer.
    NameApi,
    /// Have a server store the service account keys that it accepts. A failure ends the run only if that is `required`.
    PublishKeys {
        required: bool,
    },
    /// Write the servers' model again, now signing with the issuer that all of them accept.
    SwitchIssuer {
        running: Option<Rke2Version>,
    },
    /// Remove the addresses and roles that only the earlier settings needed.
    Prune,
    /// After a restore: delete the Nodes of scale sets that do not exist, and bring the agents of the others back.
    RejoinPools,
    /// These two first delete the scale set that the servers have moved from, if it is empty.
    MarkConverged,
    /// End without that mark, so that the next plan announces what is left.
    Leave(Vec<Remainder>),
}

/// A group of the Azure resources around the servers. No group refers to another, so they are built, and removed, side
/// by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Component {
    Identities,
    /// The public load balancer and its addresses.
    PublicNetwork,
    SecurityGroups,
}

/// Where the tokens and CAs come from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Keys {
    /// They stay those that the servers' model has.
    Kept,
    /// They are in the vault, under this incarnation.
    Load(String),
    /// The same, of a generation that the vault may not have made its newest yet.
    Exactly(Secrets),
    Generate,
}

impl PlanStep for Step {
    fn action(&self) -> Option<&Action> {
        match self {
            Self::Nodes(action) => Some(action),
            _ => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::StartOver => f.write_str("deleting what an unfinished create has left"),
            Self::HoldStatestore => f.write_str("taking the statestore"),
            Self::Claim { .. } => f.write_str("claiming the cluster"),
            Self::WriteRecord(_) => f.write_str("writing the cluster's record"),
            Self::Ensure(component) => write!(f, "bringing {component} up to date"),
            Self::GrantAccess { .. } => f.write_str("giving the nodes their keys and roles"),
            Self::WriteModel { .. } => f.write_str("writing the scale set's model"),
            Self::OpenReplica => f.write_str("giving the servers their roles on the replica"),
            Self::Replicate => f.write_str("copying snapshots to the replica"),
            Self::GiveBack(_) => f.write_str("removing the servers' roles on other statestores"),
            Self::Reconnect => f.write_str("checking the VMs' network interfaces"),
            Self::Nodes(action) => action.fmt(f),
            Self::BeginRotation(kinds) => write!(f, "preparing new {kinds}"),
            Self::Rotate { .. } => f.write_str("rotating the credentials"),
            Self::CatchUpAgents => f.write_str("giving the remaining agents their new token"),
            Self::Fence(true) => f.write_str("closing the servers' ports"),
            Self::Fence(false) => f.write_str("opening the servers' ports"),
            Self::HostIssuer => f.write_str("bringing the issuer's storage account up to date"),
            Self::NameApi => f.write_str("bringing the API's DNS record up to date"),
            Self::PublishKeys { .. } => f.write_str("publishing the issuer's keys"),
            Self::SwitchIssuer { .. } => f.write_str("writing a model that signs with the new issuer"),
            Self::Prune => f.write_str("removing unused addresses and roles"),
            Self::RejoinPools => f.write_str("bringing the agents back"),
            Self::MarkConverged => f.write_str("marking the scale set as converged"),
            Self::Leave(_) => f.write_str("recording what is left for the next plan"),
        }
    }
}

impl fmt::Display for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Identities => "the identities",
            Self::PublicNetwork => "the public load balancer and addresses",
            Self::SecurityGroups => "the security groups",
        })
    }
}
