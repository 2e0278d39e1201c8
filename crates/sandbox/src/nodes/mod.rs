//! What runs inside the VMs.

pub mod client;
pub mod cloud_config;
pub mod cloud_controller;
pub mod encoding;
pub mod json;
pub mod labels;
pub mod protocol;
#[cfg(target_os = "linux")]
pub mod real;
pub mod rke2_config;
pub mod yaml;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::Value;

use crate::machine::{Command, CommandOutput, Nodes, NodesFactory, NodesReport, Vm, VmEvent, Write};

/// Nodes modelled in memory. `Options::default()` and `--nodes simulated` use them.
pub fn simulated() -> NodesFactory {
    Box::new(|_, _| Ok(Arc::new(Empty)))
}

/// VMs in which nothing runs.
struct Empty;

#[async_trait]
impl Nodes for Empty {
    fn vm_changed(&self, _: &VmEvent) {}
    fn wrote(&self, _: &Write) {}
    async fn run_command(&self, _: &Vm, _: &Command) -> CommandOutput {
        CommandOutput { exit_code: 127, stdout: String::new(), stderr: "this VM runs nothing".into() }
    }
    fn faults(&self) -> Vec<&'static str> {
        Vec::new()
    }
    async fn fault(&self, name: &str, _: Option<&str>) -> anyhow::Result<()> {
        anyhow::bail!("no such fault: {name}")
    }
    async fn clear_faults(&self) -> anyhow::Result<()> {
        Ok(())
    }
    fn age(&self, _: Duration) {}
    async fn report(&self) -> NodesReport {
        NodesReport::default()
    }
    fn save(&self) -> Value {
        Value::Null
    }
    async fn shut_down(&self) {}
}
