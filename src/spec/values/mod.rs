//! The types that attributes parse into. `Display` gives one spelling for all that mean the same, except for scripts
//! and YAML, which keep the user's text.

mod access;
mod audit_policy;
mod certificates;
mod choices;
mod host;
mod ids;
mod keys;
mod labels;
mod manifest;
mod names;
mod network;
mod rke2_config;
mod rke2_keys;
mod rke2_refusals;
mod schedule;
mod script;
mod secrets;
mod tags;
pub(super) mod text;
mod urls;
mod version;
mod yaml;

pub use access::*;
pub use audit_policy::*;
pub use certificates::*;
pub use choices::*;
pub use host::*;
pub use ids::*;
pub use keys::*;
pub use labels::*;
pub use manifest::*;
pub use names::*;
pub use network::*;
pub use rke2_config::*;
pub use schedule::*;
pub use script::*;
pub use secrets::*;
pub use tags::*;
pub use urls::*;
pub use version::*;
pub use yaml::flow_yaml;
