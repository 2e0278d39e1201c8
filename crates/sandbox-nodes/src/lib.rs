//! What every kind of node shares: how cloud-init and RKE2 read their input, the node protocol, Azure's cloud
//! controller, and the [`checker`] that judges the client.

pub mod api_server;
pub mod bootstrap;
pub mod checker;
pub mod client;
pub mod cloud_config;
pub mod cloud_controller;
pub mod cron;
pub mod encoding;
pub mod labels;
pub mod protocol;
pub mod release;
pub mod rke2_config;
pub mod sealing;
pub mod yaml;
