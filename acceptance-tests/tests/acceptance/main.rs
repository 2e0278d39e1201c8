//! Every scenario, in one binary. The crate's library describes the harness.

mod boot_failures;
mod conformance;
mod drift;
mod examples;
mod founding;
mod import;
mod interruptions;
mod kubeconfig;
mod layering;
mod live;
mod machines;
mod manual;
mod network;
mod quickstart;
mod refusals;
mod release;
mod repair;
mod restore;
mod scaling;
mod secrets;
mod snapshots;
mod stalled_rolls;
mod sweep;
mod teardown;
mod upgrades;
mod workloads;
