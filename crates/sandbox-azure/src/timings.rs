//! How long Azure takes, in seconds. `docs/development/sandbox-azure.md` gives the source of each figure.

/// How a client learns that a write has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// It has ended when the reply comes.
    Immediate,
    /// By polling `Azure-AsyncOperation`. A reply of 202 also has `Location`.
    Operation,
    /// By polling `Location`.
    Location,
    /// By polling the resource's `provisioningState`.
    Resource,
}

/// The course of one write.
#[derive(Clone, Copy, Debug)]
pub struct Timing {
    pub style: Style,
    pub takes: u32,
    /// `Retry-After` on the first reply, and on each poll that finds it unfinished. Zero is no header.
    pub retry_after: [u32; 2],
}

const fn timing(style: Style, takes: u32, retry_after: [u32; 2]) -> Timing {
    Timing { style, takes, retry_after }
}

pub const IMMEDIATE: Timing = timing(Style::Immediate, 0, [0, 0]);
pub const GROUP_DELETE: Timing = timing(Style::Location, 30, [15, 15]);

pub const NETWORK_WRITE: Timing = timing(Style::Operation, 3, [3, 10]);
pub const NETWORK_DELETE: Timing = timing(Style::Operation, 10, [10, 10]);
pub const PUBLIC_ADDRESS_WRITE: Timing = timing(Style::Operation, 1, [1, 2]);
pub const LOAD_BALANCER_WRITE: Timing = timing(Style::Operation, 0, [0, 0]);
pub const PRIVATE_ENDPOINT_WRITE: Timing = timing(Style::Operation, 30, [10, 10]);
pub const PRIVATE_DNS_WRITE: Timing = timing(Style::Operation, 30, [30, 30]);

pub const VAULT_CREATE: Timing = timing(Style::Resource, 30, [0, 0]);
pub const VAULT_PURGE: Timing = timing(Style::Location, 600, [5, 5]);
pub const STORAGE_CREATE: Timing = timing(Style::Location, 17, [17, 3]);

/// How long the reply to a write to a vault or a private endpoint takes, in milliseconds and at every speed.
pub const CONTENDED_WRITE_MILLIS: i64 = 50;
/// Until a resource provider is registered.
pub const REGISTRATION: u32 = 60;
/// Until Network knows that a deleted scale set uses nothing.
pub const IN_USE_LAG: u32 = 30;

pub const SCALE_OUT: Timing = timing(Style::Operation, 60, [10, 61]);
pub const COMPUTE_UPDATE: Timing = timing(Style::Operation, 20, [10, 37]);
pub const COMPUTE_DELETE: Timing = timing(Style::Operation, 30, [10, 10]);
pub const POWER_CHANGE: Timing = timing(Style::Operation, 40, [10, 10]);
pub const DISK_WRITE: Timing = timing(Style::Operation, 2, [2, 2]);
/// For a script that takes no time. Unless it runs asynchronously, the operation also waits for its end.
pub const RUN_COMMAND: Timing = timing(Style::Operation, 26, [0, 0]);
pub const RUN_COMMAND_DELETE: Timing = timing(Style::Operation, 11, [0, 0]);
/// The part of [`RUN_COMMAND`] that passes between the script's end and Azure's hearing of it.
pub const COMMAND_REPORT: u32 = 10;
/// After a write to a scale set or an instance, until Compute takes another.
pub const COMPUTE_CONFLICT: u32 = 1;

/// From the write that makes or starts a VM until it boots.
pub const BOOT: u32 = 30;
/// Until a new identity is known to a role assignment that does not name its `principalType`.
pub const PRINCIPAL_REPLICATION: u32 = 10;
/// Until a new role assignment takes effect.
pub const ROLE_PROPAGATION: u32 = 30;
/// Until the login knows of a federated identity credential.
pub const FEDERATION_PROPAGATION: u32 = 120;
/// From a change of the health extension's state until the instance view shows it.
pub const HEALTH_REPORT: u32 = 30;
/// From the guest agent's last report until the instance view calls it `Not Ready`.
pub const AGENT_SILENCE: u32 = 300;
/// How long Azure waits for an extension or a Run Command to report, and lets a CustomScript run.
pub const EXTENSION_TIMEOUT: u32 = 90 * 60;
