//! The audit log on its way to Blob Storage.

use sandbox_azure::cloud;
use sandbox_nodes::encoding::gunzip;
use serde_json::{Value, json};

use super::infrastructure::{id, scale_set};
use super::rig::{Rig, assert_mentions};

const POLICY: &str = "apiVersion: audit.k8s.io/v1\nkind: Policy\nrules:
- { level: None, resources: [{ group: '', resources: [configmaps], resourceNames: [quiet] }] }
- { level: Metadata }";

fn container() -> String {
    id("Storage/storageAccounts/demostore/blobServices/default/containers/audit")
}

impl Rig {
    async fn auditing(has_container: bool) -> Self {
        let rig = Self::new().await;
        if has_container {
            rig.provide(&container(), json!({ "properties": {} })).await;
        }
        let (mut model, url) = (rig.model("server"), format!("https://demostore.blob.{}/audit", cloud::STORAGE_SUFFIX));
        model.settings["audit"] = json!({ "container_url": url, "audience": cloud::STORAGE_AUDIENCE });
        model.files.insert("/etc/rke2-azure/audit-policy.yaml", POLICY.into());
        model.configure("audit-policy-file: /etc/rke2-azure/audit-policy.yaml");
        rig.form(&model, 1).await;
        rig
    }

    /// The name of the object in each line that is stored.
    fn audited(&self) -> Vec<Value> {
        let azure = self.sandbox.azure();
        let blobs = azure.blobs(&container()).into_iter().map(|blob| azure.blob(&container(), &blob.name).unwrap());
        let lines = String::from_utf8(blobs.flat_map(|blob| gunzip(&blob).unwrap()).collect()).unwrap();
        lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["objectRef"]["name"].take()).collect()
    }

    async fn audit_trouble(&self) -> Value {
        self.call(&self.vms("server")[0], "status", json!({})).await["cluster"]["audit_trouble"].take()
    }
}

#[tokio::test(start_paused = true)]
async fn lines_wait_for_their_container_and_only_dropped_ones_are_lost() {
    let rig = Rig::auditing(false).await;
    rig.fault("write-marker early").await;
    rig.fault("write-marker quiet").await;
    assert_mentions(&rig.audit_trouble().await, "demo-server000000: audit lines cannot be uploaded");
    assert_eq!(rig.ok(&rig.vms("server")[0], "flush", json!({ "patience": 60 })).await["unsent"], 3);
    rig.provide(&container(), json!({ "properties": {} })).await;
    assert_eq!(rig.audit_trouble().await, Value::Null);
    assert_eq!(rig.audited(), ["heartbeat", "early", "heartbeat"]);

    rig.fault("drop-audit-lines").await;
    rig.fault("write-marker lost").await;
    rig.fault("clear").await;
    assert_eq!(rig.audit_trouble().await, "demo-server000000: 2 audit lines were dropped");
    rig.fault("age 1").await;
    assert_eq!(rig.audit_trouble().await, Value::Null);
    assert_eq!(rig.audited().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_server_must_be_flushed_before_it_goes() {
    for (is_flushed, lines, violations) in [(true, 2, &[][..]), (false, 1, &["audit lines lost"])] {
        let rig = Rig::auditing(true).await;
        if is_flushed {
            assert_eq!(rig.ok(&rig.vms("server")[0], "flush", json!({ "patience": 60 })).await["unsent"], 0);
        }
        rig.arm("DELETE", &scale_set("server"), Value::Null).await;
        assert_eq!(rig.violations().await, violations);
        assert_eq!(rig.audited().len(), lines);
    }
}
