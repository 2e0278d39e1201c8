use serde_json::{Value, json};

use super::vm::Vm;
use super::world::ACCESS_TOKEN;
use crate::node::scripts::ACR;

const FOLDER: &str = "/var/lib/rancher/credentialprovider";

fn agent(mut settings: Value) -> Vm {
    settings["acr"] = json!({ "suffix": "acr.test", "audience": "https://registry", "tenant": "tenant" });
    let vm = Vm::agent(settings);
    ACR.iter().for_each(|file| vm.write(file.path, file.text()));
    let login = |token: &str| (200, json!({ "refresh_token": token }).to_string());
    vm.world().secrets.insert("own".into(), "own-password".into());
    vm.world().replies.extend([
        ("one.acr.test/oauth2/exchange", login("login-one")),
        ("two.acr.test/oauth2/exchange", login("login-two")),
        ("two.acr.test/oauth2/token", (200, json!({ "access_token": "access" }).to_string())),
        ("closed.acr.test/oauth2/exchange", (401, r#"{"errors":[{"code":"UNAUTHORIZED"}]}"#.into())),
    ]);
    vm
}

/// The password that the kubelet gets for an image, `none`, or the provider's error.
fn password(vm: &Vm, image: &str) -> String {
    let request = json!({ "kind": "CredentialProviderRequest", "image": image }).to_string();
    let output = vm.bash(&["-c", &format!(r#"{FOLDER}/bin/rke2-azure-acr <<<"$0""#), &request], &[]);
    let Ok(answer) = serde_json::from_slice::<Value>(&output.stdout) else {
        return String::from_utf8(output.stderr).unwrap().trim().into();
    };
    answer["auth"][image.split('/').next().unwrap()]["password"].as_str().unwrap_or("none").into()
}

#[test]
fn a_login_goes_only_where_nothing_but_its_registry_would_see_it() {
    let vm = agent(json!({ "registries": {
        "quay.io": { "endpoints": ["https://two.acr.test/v2/quay"] },
        "mixed.test": { "endpoints": ["https://two.acr.test", "https://other.test"] },
        "plain.test": { "endpoints": ["http://two.acr.test"] },
        "away.acr.test": { "endpoints": ["https://other.test"] },
        "own.acr.test": { "username": "bob", "password_url": "https://vault.test/secrets/own" },
    } }))
    .booted();
    let config: Value = serde_json::from_str(&vm.read(&format!("{FOLDER}/config.yaml"))).unwrap();
    assert_eq!(config["providers"][0]["matchImages"], json!(["*.acr.test", "quay.io"]));
    vm.assert_no_call("oauth2/exchange");
    for (image, expected) in [
        ("one.acr.test/shop/cart:1", "login-one"),
        ("quay.io/a/b", "login-two"),
        (
            "closed.acr.test/a",
            "could not log in to closed.acr.test (HTTP 401 UNAUTHORIZED): check container_registry_ids",
        ),
    ] {
        assert_eq!(password(&vm, image), expected);
    }
    for host in ["mixed.test", "plain.test", "away.acr.test", "own.acr.test", "one.acr.test.example.test", "docker.io"]
    {
        assert_eq!(password(&vm, &format!("{host}/a")), "none", "{host}");
    }
    let form = format!("grant_type=access_token&tenant=tenant&access_token={ACCESS_TOKEN}&service=one.acr.test");
    assert_eq!(vm.world().forms[0], form);
    vm.assert_no_call(ACCESS_TOKEN);
}

#[test]
fn the_pause_image_gets_a_login_that_is_fresh_when_rke2_starts() {
    let airgap = json!({ "artifact_url": "https://mirror.test", "system_default_registry": "any.test/rke2" });
    let vm =
        agent(json!({ "airgap": airgap, "registries": { "*": { "endpoints": ["https://two.acr.test/v2/all"] } } }));
    let login = || {
        let registries: Value = serde_json::from_str(&vm.read("/etc/rancher/rke2/registries.yaml")).unwrap();
        assert_eq!(registries["mirrors"]["*"]["endpoint"][0], "https://two.acr.test/v2/all");
        registries["configs"]["two.acr.test"]["auth"]["password"].clone()
    };
    assert!(vm.boot().starts_with("failed install"));
    vm.assert_calls(&["two.acr.test/v2/all/rke2/rancher/rke2-runtime/manifests/v1.35.7-rke2r1"]);
    assert_eq!(login(), "login-two");

    vm.publish("mirror.test/v1.35.7%2Brke2r1", "amd64");
    vm.world().replies.insert("two.acr.test/oauth2/exchange", (200, r#"{"refresh_token":"later"}"#.into()));
    vm.bash(&["-c", "touch -d '4 hours ago' /etc/rancher/rke2/registries.yaml"], &[]);
    assert_eq!((vm.boot(), login()), ("done finish".into(), "later".into()));
    assert!(vm.read(&format!("{FOLDER}/config.yaml")).contains(r#""*.*.*""#));
}

#[test]
fn a_hooks_own_provider_is_not_overwritten() {
    let vm = agent(json!({}));
    vm.write(&format!("{FOLDER}/config.yaml"), "providers: [theirs]");
    assert!(vm.boot().starts_with(&format!("failed secrets {FOLDER}/config.yaml exists")));
}
