use std::fs;

use serde_json::{Value, json};

use super::ctl::{check, waiting_server, with_members};
use super::vm::{Vm, now};
use super::world::UID;
use crate::node::protocol::{Guard, Request};
use crate::node::workloads::describe;

fn server() -> Vm {
    let vm = Vm::new(json!({})).booted();
    with_members(&vm, 1);
    let kinds = [("v1", vec!["ConfigMap", "Namespace", "Secret"]), ("a.test/v1", vec!["Cart", "ClusterRole"])];
    vm.world().kinds.extend(kinds);
    vm
}

fn object(version: &str, kind: &str, namespace: Option<&str>, name: &str) -> Value {
    json!({ "apiVersion": version, "kind": kind, "metadata": { "namespace": namespace, "name": name } })
}

/// Gives the names that are kept.
#[track_caller]
fn apply(vm: &Vm, set: &str, objects: &[Value], prune: &[Value]) -> Value {
    let prune = (!prune.is_empty()).then(|| Vec::from_iter(prune.iter().map(describe)));
    let mut answer = vm.ctl("apply", json!({ "set": set, "digest": "digest", "objects": objects, "prune": prune }));
    check(&answer, "ok", "");
    answer["kept"].take()
}

fn present(vm: &Vm) -> Vec<String> {
    vm.world().objects.keys().filter(|path| !path.contains("/rke2-azure-")).cloned().collect()
}

fn has_digest(vm: &Vm) -> bool {
    vm.ctl("status", json!({}))["cluster"]["applied"]["user"] == "digest"
}

#[test]
fn only_what_is_named_is_pruned_and_the_rest_stays_listed() {
    let vm = server();
    let objects = [
        object("a.test/v1", "Cart", Some("shop"), "a"),
        object("a.test/v1", "ClusterRole", Some("ignored"), "a:b"),
        object("v1", "ConfigMap", None, "a"),
        object("v1", "ConfigMap", Some("default"), "b"),
        object("v1", "ConfigMap", Some("shop"), "a"),
        object("v1", "Namespace", None, "shop"),
    ];
    let names = |objects: &[Value]| json!(Vec::from_iter(objects.iter().map(describe)));
    apply(&vm, "user", &objects, &objects);
    assert!(has_digest(&vm));
    assert_eq!(apply(&vm, "user", &[], &[]), names(&objects));
    assert_eq!((present(&vm).len(), has_digest(&vm)), (6, false));
    assert_eq!(apply(&vm, "user", &[], &objects[..4]), names(&objects[4..]));
    assert_eq!(present(&vm), ["namespaces/shop", "namespaces/shop/configmaps/a"]);
    assert_eq!(apply(&vm, "user", &[], &objects), json!([]));
    assert_eq!((present(&vm).len(), has_digest(&vm)), (0, true));
}

#[test]
fn what_is_gone_or_has_moved_to_the_other_set_is_forgotten() {
    let vm = server();
    let objects = ["moved", "gone", "going"].map(|name| object("v1", "Namespace", None, name));
    apply(&vm, "user", &objects, &[]);
    apply(&vm, "addons", &objects[..1], &[]);
    vm.world().objects.remove("namespaces/gone");
    vm.world().objects.get_mut("namespaces/going").unwrap()["metadata"]["deletionTimestamp"] = "now".into();
    assert_eq!(apply(&vm, "user", &[], &objects[..1]), json!([]));
    assert!(has_digest(&vm) && present(&vm).contains(&"namespaces/moved".into()));
}

#[test]
fn an_object_is_the_same_in_every_version() {
    let vm = server();
    vm.world().kinds.insert("a.test/v2", vec!["Cart", "ClusterRole"]);
    let old = [object("a.test/v1", "Cart", None, "a"), object("a.test/v1", "ClusterRole", Some("ignored"), "a")];
    let new = [object("a.test/v2", "Cart", None, "a"), object("a.test/v2", "ClusterRole", None, "a")];
    apply(&vm, "user", &old, &[]);
    assert_eq!((apply(&vm, "user", &new, &old), present(&vm).len()), (json!([]), 2));
    vm.world().kinds.remove("a.test/v2");
    assert_eq!(apply(&vm, "user", &[], &new[1..]), json!(["Cart.a.test a"]));
    assert_eq!(present(&vm), ["namespaces/default/carts/a"]);
}

#[test]
fn a_deferred_object_waits_beside_a_kept_one_until_it_is_dropped() {
    let vm = server();
    let files = || fs::read_dir(vm.path("/var/lib/rancher/rke2/server/manifests")).unwrap().count();
    apply(&vm, "user", &[object("v1", "Namespace", None, "shop")], &[]);
    apply(&vm, "user", &[object("b.test/v1", "Unknown", None, "a")], &[]);
    assert!(vm.bash(&["/var/lib/rke2-azure/step.sh", "tend"], &[]).status.success());
    assert_eq!((files(), has_digest(&vm)), (1, false));
    assert_eq!((apply(&vm, "user", &[], &[]), files()), (json!(["Namespace shop"]), 0));
}

#[test]
fn as_many_kept_names_as_fit_are_answered() {
    let vm = server();
    let objects = Vec::from_iter((0..30).map(|index| object("v1", "ConfigMap", None, &format!("{index:0200}"))));
    apply(&vm, "user", &objects, &[]);
    assert_eq!(apply(&vm, "user", &[], &[]), json!(Vec::from_iter(objects[..18].iter().map(describe))));
    assert_eq!(apply(&vm, "user", &[], &objects[..29]), json!([describe(&objects[29])]));
}

#[test]
fn openssl_opens_objects_on_the_disk_that_they_were_sealed_to_and_on_no_other() {
    let (vm, other) = (server(), server());
    let status = vm.ctl("status", json!({}));
    let mut large = object("v1", "ConfigMap", None, "large");
    let mut chance = fastrand::Rng::with_seed(1);
    large["data"] = json!({ "noise": String::from_iter((0..150_000).map(|_| chance.alphanumeric())) });
    let request = Request::Apply {
        set: "user",
        digest: "digest".into(),
        objects: vec![large.clone()],
        prune: vec![],
        references: vec![],
    };
    let guard = Guard {
        nonce: status["nonce"].as_str().unwrap().into(),
        expires: now() + 600,
        uid: Some(UID.into()),
        then: None,
    };
    assert_eq!(request.parameters(Some(&guard), None), None);
    let sealed = request.parameters(Some(&guard), status["key"].as_str()).unwrap();
    assert_eq!(Vec::from_iter(sealed.iter().map(|(name, _)| name)), ["RKE2_SEALED_0", "RKE2_SEALED_1"]);

    check(&vm.call("apply", &sealed), "ok", "");
    assert_eq!(vm.world().objects["namespaces/default/configmaps/large"]["data"], large["data"]);
    assert_eq!(vm.mode("/var/lib/rke2-azure/state/sealing.key"), 0o600);
    assert_eq!(vm.ctl("status", json!({}))["key"], status["key"]);
    check(&other.call("apply", &sealed), "refused", "does not open");
}

#[test]
fn a_rejected_object_is_tried_once_and_holds_up_no_other_but_stops_pruning() {
    let vm = server();
    let old = object("v1", "Namespace", None, "old");
    apply(&vm, "user", std::slice::from_ref(&old), &[]);
    vm.world().refusals.extend([
        ("invalid", (422, "spec: Required value")),
        ("unknown", (500, "failed to create typed patch object: .a: field not declared in schema")),
        ("login", (400, "cannot decode hunter2")),
        ("early", (403, "error looking up service account default/default")),
        ("busy", (500, "etcdserver: leader changed")),
    ]);
    let mut objects =
        ["invalid", "unknown", "early", "sound"].map(|name| object("v1", "ConfigMap", None, name)).to_vec();
    objects.push(object("v1", "Secret", None, "login"));
    let request =
        |set, objects| json!({ "set": set, "digest": "digest", "objects": objects, "prune": [describe(&old)] });
    let answer = vm.ctl("apply", request("user", json!(objects)));
    assert_eq!(answer["rejected"][0], json!({ "object": "ConfigMap invalid", "message": "spec: Required value" }));
    assert_eq!([1, 2].map(|at| &answer["rejected"][at]["object"]), ["ConfigMap unknown", "Secret login"]);
    assert_eq!([&answer["waiting"], &answer["kept"]], [&json!(["ConfigMap early"]), &json!(["Namespace old"])]);
    assert!(!answer.to_string().contains("hunter2"));
    assert_eq!(present(&vm), ["namespaces/default/configmaps/sound", "namespaces/old"]);
    assert_eq!(vm.world().api_calls.iter().filter(|call| call.ends_with("/invalid")).count(), 1);

    assert_eq!(apply(&vm, "user", &[old.clone(), objects[0].clone(), objects[3].clone()], &[]), json!([]));
    assert!(!has_digest(&vm));
    check(&vm.ctl("apply", request("addons", json!(objects))), "failed", "rejected ConfigMap invalid");
    let busy = json!([object("v1", "ConfigMap", None, "busy")]);
    check(&vm.ctl("apply", request("user", busy)), "failed", "leader changed");
}

#[test]
fn a_namespace_that_a_chart_would_create_is_there_for_the_objects_in_it() {
    let vm = server();
    let mut chart = object("helm.cattle.io/v1", "HelmChart", Some("kube-system"), "web");
    chart["spec"] = json!({ "targetNamespace": "shop", "createNamespace": true });
    let [a, b, other] =
        [("shop", "a"), ("shop", "b"), ("other", "c")].map(|(at, name)| object("v1", "Secret", Some(at), name));
    apply(&vm, "user", &[other, a, b, chart], &[]);
    let mut writes = vm.world().api_calls.clone();
    writes.retain(|call| call.starts_with("POST") || call.contains("/secrets/"));
    let secret = |path| format!("PATCH /api/v1/namespaces/{path}");
    let create = "POST /api/v1/namespaces".to_owned();
    assert_eq!(writes, [secret("other/secrets/c"), create, secret("shop/secrets/a"), secret("shop/secrets/b")]);
}

#[test]
fn a_founder_has_the_networks_objects_in_its_folder_until_they_are_applied() {
    let vm = waiting_server();
    let pems =
        json!({ "format": 1, "server-ca.crt": "a", "server-ca.key": "b", "client-ca.crt": "c", "client-ca.key": "d" });
    vm.world().secrets.insert("cas".into(), pems.to_string());
    vm.world().kinds.extend([("v1", vec!["ConfigMap"]), ("helm.cattle.io/v1", vec!["HelmChartConfig"])]);
    let config = [object("helm.cattle.io/v1", "HelmChartConfig", Some("kube-system"), "rke2-calico")];
    let status = vm.ctl("status", json!({}));
    let guard = Guard { nonce: status["nonce"].as_str().unwrap().into(), expires: now() + 600, uid: None, then: None };
    let request = Request::Found { id: "1".into(), objects: config.to_vec() };
    assert_eq!(request.parameters(Some(&guard), None), None, "a chart's values may be secret");
    check(&vm.call("found", &request.parameters(Some(&guard), status["key"].as_str()).unwrap()), "ok", "");
    let vm = vm.booted();
    assert!(vm.bash(&["/var/lib/rke2-azure/step.sh", "tend"], &[]).status.success());
    let files = || Vec::from_iter(fs::read_dir(vm.path("/var/lib/rancher/rke2/server/manifests")).unwrap().flatten());
    let [file] = &files()[..] else { panic!("{:?}", files()) };
    assert!(file.file_name().as_os_str() < "rke2-calico-crd.yaml");
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(file.path()).unwrap()).unwrap(), config[0]);
    apply(&vm, "user", &config, &[]);
    assert!(files().is_empty());
}
