//! The command `snapshots`. It reads the statestore, and asks no node.

use azure::Blob;
use serde_json::{Value, json};
use time::format_description::well_known::Rfc3339;

use super::text::{printable, table};
use crate::engine::{Engine, access, locate};
use crate::error::{Error, Result};
use crate::spec::{ClusterId, VaultId};

/// Those in the statestore of `cluster`.
pub async fn of_cluster(engine: &Engine, cluster: &ClusterId, json: bool) -> Result<String> {
    let (statestore, incarnation) = locate::statestore_of(engine, cluster).await.map_err(|error| match error {
        Error::Refused { summary, detail } => Error::refused(
            summary,
            format!("{detail}\n\nTo list the snapshots without the cluster, give --statestore."),
        ),
        other => other,
    })?;
    list(engine, &statestore, Some(&incarnation), json).await
}

/// Newest first. Those of another `incarnation` than the cluster's are an earlier cluster's.
pub async fn list(engine: &Engine, statestore: &VaultId, incarnation: Option<&str>, json: bool) -> Result<String> {
    let describe = |Blob { name, size, created_at, metadata }: Blob| {
        json!({
            "earlier_cluster": incarnation.map(|own| name.split('/').next() != Some(own)),
            "name": name,
            "created_at": created_at.format(&Rfc3339).ok(),
            "size": size,
            "rke2_version": metadata.get("rke2_version"),
            "reason": metadata.get("reason"),
        })
    };
    let snapshots = Vec::from_iter(access::snapshots(engine, statestore).await?.into_iter().map(describe));
    if json {
        return Ok(format!("{:#}\n", Value::Array(snapshots)));
    }
    let row = |snapshot: &Value| {
        let text = |key: &str| snapshot[key].as_str().unwrap_or("-").to_owned();
        let size = format!("{:.1} MiB", snapshot["size"].as_f64().unwrap_or_default() / f64::from(1 << 20));
        let note = if snapshot["earlier_cluster"] == true { ", of an earlier cluster" } else { "" };
        [text("name"), text("created_at"), size, text("rke2_version"), text("reason") + note]
    };
    let head = ["NAME", "TAKEN", "SIZE", "VERSION", "REASON"].map(String::from);
    Ok(printable(&table(&Vec::from_iter([head].into_iter().chain(snapshots.iter().map(row))))))
}
