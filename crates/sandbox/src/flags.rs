//! The flags of `run` and `token`.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use sandbox_azure::{User, cloud};
use serde::{Deserialize, Serialize};

#[derive(Args)]
pub struct Run {
    /// What runs inside the VMs
    #[arg(long, value_enum, default_value_t)]
    pub nodes: NodeKind,
    /// For `--nodes rke2`: a folder with RKE2's release files, in a folder for each version
    #[arg(long, value_name = "DIR", required_if_eq("nodes", "rke2"))]
    pub releases: Option<PathBuf>,
    /// For `--nodes rke2`: the VMs' root file system. By default, vm-image.tar beside a folder on PATH
    #[arg(long, value_name = "FILE")]
    pub vm_image: Option<PathBuf>,
    /// Take as long as Azure does, divided by N. By default nothing waits
    #[arg(long, value_name = "N")]
    pub speed: Option<f64>,
    /// A filesystem mirror of further providers to offer to Terraform
    #[arg(long, value_name = "DIR")]
    pub mirror: Vec<PathBuf>,
    /// Decides the ids and the random faults of a new world
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct Token {
    /// The application's client id
    #[arg(long, value_name = "CLIENT_ID")]
    audience: String,
    /// The user's object id
    #[arg(long, value_name = "OBJECT_ID", default_value = cloud::USER_OBJECT_ID)]
    user: String,
    /// One of the user's groups. Repeat it for more
    #[arg(long, value_name = "OBJECT_ID")]
    group: Vec<String>,
    /// How long the token lasts. Below zero, it has expired
    #[arg(long, value_name = "SECONDS", default_value_t = 3600, allow_negative_numbers = true)]
    lifetime: i64,
    /// Make a version 1 token, as for an application that has not asked for version 2
    #[arg(long)]
    v1: bool,
}

impl From<Token> for User {
    fn from(Token { audience, user, group, lifetime, v1 }: Token) -> Self {
        Self { audience, object_id: user, groups: group, lifetime, v1 }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum NodeKind {
    /// Nodes modelled in memory
    #[default]
    Simulated,
    /// The nodes' scripts on real etcd and Kubernetes, in Linux namespaces
    Real,
    /// A whole Linux in each VM, with RKE2 itself. It needs root and --releases
    Rke2,
}
