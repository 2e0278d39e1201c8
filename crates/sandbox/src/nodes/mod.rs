//! What runs inside the VMs.

pub mod client;
pub mod cloud_config;
pub mod cloud_controller;
pub mod cron;
pub mod encoding;
pub mod labels;
pub mod protocol;
#[cfg(target_os = "linux")]
pub mod real;
pub mod rke2_config;
mod simulated;
pub mod yaml;

pub use self::simulated::simulated;
