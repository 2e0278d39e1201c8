//! What the tests of the models share.

mod external;
mod models;
mod policy;
mod properties;
mod rules;
mod values;
mod yaml;

use std::fmt::{Debug, Display};
use std::str::FromStr;

use serde_json::{Value, json};

use super::{Cluster, NodePool, NodeSettings};

pub const GROUP: &str = "/subscriptions/0b1f6471-1bf0-4dda-aec3-111122223333/resourceGroups/Net-RG/providers";
pub const SSH_KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAABAgMEBQYHCAkKCwwNDg8QERITFBUWFxgZGhscHR4f";

pub fn id(path: &str) -> String {
    format!("{GROUP}/Microsoft.{path}")
}

pub fn subnet() -> String {
    id("Network/virtualNetworks/hub/subnets/nodes")
}

pub fn certificate() -> String {
    let made = rcgen::generate_simple_self_signed(["example.test".to_owned()]).unwrap();
    super::pem("CERTIFICATE", made.cert.der())
}

/// Certificates that compress as little as those with RSA keys of the US Department of Defense's bundle.
pub fn large_bundle(count: u64) -> String {
    let one = |seed| {
        let (mut random, mut params) = (fastrand::Rng::with_seed(seed), rcgen::CertificateParams::default());
        let content = (0..600).map(|_| random.u8(..)).chain([0; 350]).collect();
        params.custom_extensions.push(rcgen::CustomExtension::from_oid_content(&[2, 999], content));
        super::pem("CERTIFICATE", params.self_signed(&rcgen::KeyPair::generate().unwrap()).unwrap().der())
    };
    (0..count).map(one).collect()
}

/// Text that does not compress.
pub fn noise(bytes: usize) -> String {
    let mut random = fastrand::Rng::with_seed(1);
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

fn merge(base: &mut Value, edits: Value) {
    match edits {
        Value::Object(edits) if base.is_object() => {
            edits.into_iter().for_each(|(name, edit)| merge(&mut base[name], edit));
        }
        edit => *base = edit,
    }
}

pub fn model<M: tfplugin::Object>(mut required: Value, edits: Value) -> M {
    merge(&mut required, edits);
    tfplugin::from_json(required).unwrap()
}

/// The quickstart's cluster, with `edits`.
pub fn cluster(edits: Value) -> Cluster {
    let required = json!({
        "name": "demo",
        "statestore_id": id("KeyVault/vaults/demo-1a2b"),
        "subnet_id": subnet(),
        "rke2_version": "v1.35.7+rke2r1",
    });
    model(required, edits)
}

/// A pool of that cluster, with `edits`.
pub fn pool(edits: Value) -> NodePool {
    let cluster_data = json!({
        "id": id("Network/loadBalancers/demo-api"),
        "name": "demo",
        "incarnation": "3f9c0a1b7d2e",
        "location": "usgovvirginia",
        "server_url": "https://10.0.0.4:9345",
        "cluster_identity_id": id("ManagedIdentity/userAssignedIdentities/demo-agent"),
        "cluster_identity_client_id": "client",
        "token": { "vault_url": "https://v.test", "token_secret": "t", "vault_id": id("KeyVault/vaults/demo-1a2b") },
        "subnet_id": subnet(),
        "rke2_version": "v1.35.7+rke2r1",
        "ssh_public_key": SSH_KEY,
        "autoscaler": true,
        "outbound_type": "loadBalancer",
        "node_settings": NodeSettings::default().to_string(),
    });
    model(json!({ "name": "general", "cluster_data": cluster_data }), edits)
}

trait Parsed: FromStr<Err = String> + Display + Debug + PartialEq {}
impl<T: FromStr<Err = String> + Display + Debug + PartialEq> Parsed for T {}

/// The first spelling is the canonical one, and the others mean the same.
#[track_caller]
fn same<T: Parsed>(spellings: &[&str]) {
    let canonical: T = spellings[0].parse().unwrap();
    assert_eq!(canonical.to_string(), spellings[0]);
    for spelling in spellings {
        assert_eq!(spelling.parse::<T>().as_ref(), Ok(&canonical), "{spelling:?}");
    }
}

/// Each text is refused, with `reason` in the message.
#[track_caller]
fn refused<T: Parsed>(reason: &str, texts: &[&str]) {
    for text in texts {
        let shown: String = text.chars().take(200).collect();
        let Err(message) = text.parse::<T>() else { panic!("{shown:?} was accepted") };
        assert!(message.contains(reason), "{shown:?}: {message}");
        assert!(!message.contains("hunter2"), "a secret is repeated: {message}");
    }
}
