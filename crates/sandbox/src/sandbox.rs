//! The sandbox as its client and its operator see it.
#![allow(unused_variables)]

use std::path::PathBuf;

use bytes::Bytes;
use http::{Request, Response};
use serde_json::Value;
use time::OffsetDateTime;

use crate::machine::{Azure, NodesFactory};
use crate::report::Report;

/// How to start a sandbox.
pub struct Options {
    /// Decides every id, secret and random fault of a new world.
    pub seed: u64,
    /// How many times faster than Azure things happen. With `None`, nothing waits.
    pub speed: Option<f64>,
    /// The time at the start. A saved world that is further on keeps its own.
    pub epoch: OffsetDateTime,
    pub nodes: NodesFactory,
    /// Where blobs are kept. With `None`, in memory.
    pub blob_directory: Option<PathBuf>,
}

impl Default for Options {
    fn default() -> Self {
        let epoch = time::macros::datetime!(2027-01-04 09:00 UTC);
        Self { seed: 0, speed: None, epoch, nodes: crate::nodes::simulated(), blob_directory: None }
    }
}

/// The connection broke before a reply came. The request may have been carried out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the connection was lost before a reply came")]
pub struct ConnectionLost;

/// How a call by [`Sandbox::arm`] ended.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Outcome {
    /// The status of the refusal, or of the last reply. An operation that was accepted and then failed gives 409.
    pub status: u16,
    /// The resource, the error, or null.
    pub body: Value,
}

/// A local Azure. Clones share one world, whose tasks end when the last clone is dropped.
#[derive(Clone)]
pub struct Sandbox {}

impl Sandbox {
    /// Starts a new world, inside a tokio runtime. [`crate::cloud`] names its hosts, ids, group and subnet.
    pub fn new(options: Options) -> anyhow::Result<Self> {
        unimplemented!()
    }

    /// The secret with which [`crate::cloud::CLIENT_ID`] logs in.
    pub fn client_secret(&self) -> String {
        unimplemented!()
    }

    /// Answers one of the client's requests, to the host of its absolute URI or else its `Host` header.
    pub async fn handle(&self, request: Request<Bytes>) -> Result<Response<Bytes>, ConnectionLost> {
        unimplemented!()
    }

    /// Makes one ARM call as somebody else, an Owner whom no fault touches, and waits for its end. `path` may leave
    /// out `api-version`.
    pub async fn arm(&self, method: &str, path: &str, body: Option<Value>) -> anyhow::Result<Outcome> {
        unimplemented!()
    }

    /// Turns a fault on, or with `clear` all of them off.
    pub async fn fault(&self, name: &str, argument: Option<&str>) -> anyhow::Result<()> {
        unimplemented!()
    }

    /// What exists, what was asked, and any violations.
    pub async fn report(&self) -> Report {
        unimplemented!()
    }

    /// The handle that the nodes have.
    pub fn azure(&self) -> &Azure {
        unimplemented!()
    }
}
