//! What the policies yield without Azure. The pins hold them against whole plans and revisions.

use serde_json::{Value, json};
use tfplugin::{Object, Path, Type, to_json};

use super::{cluster, id, pool, subnet};
use crate::spec::Change::{self, *};
use crate::spec::policy::{declared, public};
use crate::spec::{ClusterConfig, Config, NodePoolConfig, StatestoreConfig};

fn edits<C: Config>(before: &C, after: &C) -> Vec<(String, Change)> {
    before.edits(after).into_iter().map(|edit| (edit.path.to_string(), edit.change)).collect()
}

fn without_policy<C: Object>() -> Vec<String> {
    let ty = Type::of::<C>();
    let lacking = declared(&ty, &Path::default()).into_iter().filter(|(_, policy)| policy.is_none());
    lacking.map(|(path, _)| path.to_string()).collect()
}

#[test]
fn every_input_has_a_policy() {
    let lacking =
        [without_policy::<StatestoreConfig>(), without_policy::<ClusterConfig>(), without_policy::<NodePoolConfig>()];
    assert_eq!(lacking.concat(), [""; 0], "say what an edit does, with #[tf(policy = ...)]");
}

#[test]
fn an_input_without_a_policy_is_found_at_any_depth() {
    #[derive(PartialEq, Object)]
    struct Outer {
        #[tf(policy = public(InPlace))]
        whole: Option<Inner>,
        #[tf(default)]
        delegating: Inner,
        optional: Option<Inner>,
    }
    #[derive(PartialEq, Object)]
    #[tf(default)]
    struct Inner {
        #[tf(policy = public(InPlace))]
        declared: Option<u32>,
        forgotten: Option<u32>,
    }
    assert_eq!(without_policy::<Outer>(), ["delegating.forgotten", "optional"]);
}

#[test]
fn what_needs_a_new_scale_set_replaces_a_pool_and_is_refused_for_servers() {
    let image = |publisher| json!({ "source_image_reference": { "publisher": publisher, "offer": "a", "sku": "b" } });
    let custom = |name: &str| json!({ "source_image_id": id(&format!("Compute/images/{name}")) });
    let gallery = json!({ "source_image_id": id("Compute/galleries/g/images/a") });
    let disk = |lun, kind| json!({ "data_disks": [{ "lun": lun, "disk_size_gb": 8, "storage_account_type": kind }] });
    let (trusted, grouped) = (json!({ "trusted_launch_enabled": true }), json!({ "single_placement_group": true }));
    for (before, after, name, change) in [
        (json!({}), json!({ "zones": ["1"] }), "zones", NewScaleSet),
        (json!({}), trusted.clone(), "trusted_launch_enabled", Rollout),
        (
            json!({ "data_disks": [{ "lun": 0, "disk_size_gb": 8 }] }),
            json!({ "data_disks": [{ "lun": 0, "disk_size_gb": 8 }], "trusted_launch_enabled": true }),
            "trusted_launch_enabled",
            NewScaleSet,
        ),
        (trusted, json!({}), "trusted_launch_enabled", NewScaleSet),
        (json!({}), grouped.clone(), "single_placement_group", NewScaleSet),
        (grouped, json!({}), "single_placement_group", InPlace),
        (json!({}), image("canonical"), "source_image_reference", Rollout),
        (json!({}), image("RedHat"), "source_image_reference", NewScaleSet),
        (custom("a"), custom("b"), "source_image_id", Rollout),
        (json!({}), custom("a"), "source_image_id", NewScaleSet),
        (custom("a"), json!({}), "source_image_id", NewScaleSet),
        (custom("a"), gallery, "source_image_id", NewScaleSet),
        (disk(0, "Standard_LRS"), disk(0, "Premium_LRS"), "data_disks", NewScaleSet),
        (disk(0, "Standard_LRS"), disk(1, "Premium_LRS"), "data_disks", Rollout),
    ] {
        let [old, new] = [&before, &after].map(|machine| cluster(json!({ "control_plane": machine })).config);
        assert_eq!(edits(&old, &new), [(format!("control_plane.{name}"), change)]);
        let [old, new] = [before, after].map(|machine| pool(machine).config);
        assert_eq!(edits(&old, &new), [(name.to_owned(), change)]);
        assert_eq!(old.can_become(&new), change != NewScaleSet);
    }
}

#[test]
fn another_spelling_is_no_edit_and_a_pool_follows_its_cluster() {
    let from_plain = |edit: Value| edits(&pool(json!({})).config, &pool(edit).config);
    let same = json!({
        "subnet_id": subnet().to_uppercase(), "rke2_version": "v1.35.7+rke2r1", "vm_size": "d4s v5", "image_version": "1",
    });
    assert_eq!(from_plain(same), []);
    assert_eq!(
        from_plain(json!({ "cluster_data": { "rke2_version": "v1.36.3+rke2r1" } })),
        [("cluster_data".into(), InPlace), ("rke2_version".into(), Rollout)]
    );
}

#[test]
fn neither_the_public_copy_nor_an_edit_holds_what_may_be_secret() {
    let machine = json!({
        "vm_size": "Standard_D8s_v5", "image_version": "hunter2",
        "rke2_config": "log: hunter2", "pre_userdata": "hunter2", "post_userdata": "hunter2",
    });
    let private = cluster(json!({
        "control_plane": machine,
        "manifests": { "a": "{apiVersion: v1, kind: Secret, metadata: {name: hunter2}}" },
        "helm_charts": { "a": { "chart": "oci://r.test/a", "values": "password: hunter2" } },
    }));
    let edits = format!("{:?}", cluster(json!({})).edits(&private));
    for text in [to_json(&private.public()).to_string(), to_json(&pool(machine).public()).to_string(), edits] {
        assert!(!text.contains("hunter2") && text.contains("Standard_D8s_v5"), "{text}");
    }
}

#[test]
fn a_failed_update_keeps_only_what_steers_the_provider() {
    let (timeouts, servers) = (json!({ "delete": "2h" }), json!({ "pre_userdata": "a", "image_version": "1" }));
    let mut kept = cluster(json!({ "control_plane": servers, "deletion_protection": true })).config;
    kept.take_provider_only(&cluster(json!({ "selinux": true, "timeouts": timeouts })));
    assert_eq!(kept, cluster(json!({ "control_plane": servers, "timeouts": timeouts })).config);

    let (surge, mut kept) = (json!({ "max_surge": "3" }), pool(json!({})).config);
    kept.take_provider_only(&pool(json!({ "node_count": 5, "upgrade_settings": surge })));
    assert_eq!(kept, pool(json!({ "upgrade_settings": surge })).config);
}
