//! The replica, and restoring what another cluster stored.

use sandbox_azure::cloud;
use serde_json::{Value, json};

use super::infrastructure::{BLOB_CONTRIBUTOR, Model, SECRETS_OFFICER, id, scale_set, token, vault};
use super::rig::{Rig, assert_mentions};

fn replica() -> Value {
    json!({
        "vault_url": format!("https://second-vault.{}", cloud::VAULT_SUFFIX),
        "container_url": format!("https://secondstore.blob.{}/snapshots", cloud::STORAGE_SUFFIX),
        "audience": cloud::STORAGE_AUDIENCE,
    })
}

impl Rig {
    /// Makes a second statestore, and a model whose servers copy to it.
    async fn replicating(&self) -> Model {
        let (vault, account) = (id("KeyVault/vaults/second-vault"), id("Storage/storageAccounts/secondstore"));
        let properties = json!({
            "tenantId": cloud::TENANT_ID, "sku": { "family": "A", "name": "standard" }, "enableRbacAuthorization": true,
        });
        let tags = json!({ "rke2-azure-part-of": "statestore/second" });
        self.create(&vault, json!({ "tags": tags, "properties": properties })).await;
        self.create(&account, json!({ "tags": tags, "kind": "StorageV2", "sku": { "name": "Standard_LRS" } })).await;
        self.arm("PUT", &format!("{account}/blobServices/default/containers/snapshots"), json!({ "properties": {} }))
            .await;
        self.grant("server", SECRETS_OFFICER, &vault).await;
        self.grant("server", BLOB_CONTRIBUTOR, &account).await;
        let mut model = self.model("server");
        model.settings["snapshots"]["replica"] = replica();
        model.settings["snapshots"]["replica"]["report"] = "replica".into();
        model
    }

    async fn copies(&self) -> Vec<Value> {
        let blobs = self.sandbox.report().await.blobs.into_iter();
        blobs.filter(|blob| blob.container.contains("secondstore")).map(|blob| blob.name.into()).collect()
    }

    fn replica_error(&self) -> Value {
        self.resource(&format!("{}/secrets/replica", vault()))["tags"]["error"].take()
    }
}

#[tokio::test(start_paused = true)]
async fn a_failing_replica_is_reported_blocks_nothing_and_catches_up() {
    let rig = Rig::new().await;
    rig.form(&rig.replicating().await, 1).await;
    let first = rig.snapshot().await;
    assert_eq!(rig.copies().await, std::slice::from_ref(&first));

    rig.fault("fail-replica-uploads").await;
    rig.rotate_tokens().await;
    let later = [rig.snapshot().await, rig.snapshot().await];
    let answer = rig.ok(&rig.vms("server")[0], "replicate", json!({ "patience": 0 })).await;
    assert_eq!((&answer["left"], rig.copies().await), (&json!(2), vec![first]));
    assert_mentions(&rig.replica_error(), "503");

    rig.fault("clear").await;
    assert_eq!((rig.copies().await, rig.replica_error(), rig.violations().await), (later.into(), Value::Null, vec![]));
    let secret = id("KeyVault/vaults/second-vault/secrets/server-token-1");
    rig.arm("PUT", &secret, json!({ "properties": { "value": "lost" } })).await;
    assert_eq!(rig.violations().await, ["unopenable snapshot"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_copy_opens_with_its_sources_token_and_keeps_none_of_its_nodes() {
    let rig = Rig::new().await;
    rig.form(&rig.replicating().await, 2).await;
    rig.wait_ready("server").await;
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": { "name": "data" },
        "spec": { "persistentVolumeReclaimPolicy": "Delete" },
    });
    rig.ok(&rig.vms("server")[0], "apply", json!({ "set": "user", "digest": "one", "objects": [volume] })).await;
    let name = rig.snapshot().await;
    assert_eq!(rig.copies().await.len(), 1);
    rig.sandbox.arm("DELETE", &scale_set("server"), None).await.unwrap();

    rig.set_secret("own-token", &token("server", "the-copys-own-password")).await;
    let mut model = rig.model("server");
    (model.settings["incarnation"], model.settings["secrets"]["server_token"]) = ("0b".into(), "own-token".into());
    rig.launch(&model, 1).await;
    let server = &rig.vms("server")[0];
    rig.ok(server, "restore", json!({ "id": "one", "name": name, "source": replica() })).await;
    assert_eq!(rig.wait(server, "job").await["job"]["state"], "done");
    assert!(rig.node(server).await.node.ready);
    let cluster = rig.sandbox.report().await.clusters.remove(0);
    assert_eq!(cluster["nodes"], json!([super::rig::name(server)]));
    assert_eq!(cluster["objects"][0]["spec"]["persistentVolumeReclaimPolicy"], "Retain");
}
