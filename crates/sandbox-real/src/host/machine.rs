//! One VM: its disk, its power, and what has been seen of it.

use std::path::PathBuf;

use sandbox_azure::machine::Vm;

use super::power::Running;
use crate::kube::Kube;
use crate::{files, layout};

pub struct Machine {
    pub vm: Vm,
    pub disk: PathBuf,
    pub power: Option<Running>,
    /// The cluster whose etcd data the disk holds.
    pub cluster: Option<String>,
    /// Whether another server of that cluster has since been reset.
    pub superseded: bool,
    /// Whether it was the client, if anybody told this VM to found a cluster.
    pub told_by_client: Option<bool>,
    /// An administrator's client of this server's API, after the certificates that it was made from.
    pub kube: Option<(String, Kube)>,
}

impl Machine {
    pub fn read(&self, path: &str) -> Option<String> {
        files::read(layout::under(&self.disk, path)).ok()
    }

    pub fn node(&self) -> String {
        self.vm.computer_name.to_lowercase()
    }
}
