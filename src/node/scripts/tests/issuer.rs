use serde_json::{Value, json};

use super::ctl::check;
use super::vm::Vm;

#[test]
fn the_keys_are_answered_and_stored_only_where_the_request_says() {
    let (vm, keys) = (Vm::new(json!({})).booted(), json!([{ "kid": "signing" }]));
    assert_eq!(vm.ctl("publish", json!({ "site": null }))["keys"], keys);
    assert!(vm.world().blobs.is_empty());

    let discovery = json!({ "issuer": "https://issuer.test" });
    let site = json!({ "container_url": "https://blob.test/snapshots", "audience": "storage", "discovery": discovery });
    check(&vm.ctl("publish", json!({ "site": site })), "ok", "");
    let stored = |name: &str| serde_json::from_slice::<Value>(&vm.world().blobs[name].bytes).unwrap();
    assert_eq!(stored("openid/v1/jwks"), json!({ "keys": keys }));
    assert_eq!(stored(".well-known/openid-configuration"), discovery);

    vm.world().container_is_gone = true;
    check(&vm.ctl("publish", json!({ "site": site })), "failed", "there is no such container");
}
