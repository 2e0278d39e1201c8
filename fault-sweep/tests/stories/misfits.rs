//! What Azure would refuse is refused at plan, and the way out that the plan names works.

use fault_sweep::landing_zone::subscription;
use fault_sweep::{CLUSTER, POOL, STORE, Stack, assert_mentions, story};
use serde_json::{Value, json};

#[test]
fn zones_for_snapshots_are_refused_and_another_region_is_not() {
    story(|story| {
        let mut stack = Stack { cluster: Value::Null, ..Stack::new(1, 0) };
        story.apply(&stack);
        let first = story.attributes(STORE)["snapshot_replication"].as_str().unwrap().to_owned();
        let (refused, allowed) = if first.contains('Z') { ("LRS", "GZRS") } else { ("ZRS", "GRS") };
        stack.store["snapshot_replication"] = refused.into();
        assert_mentions(&story.plan_fails(&stack), &["az storage account migration start", &first]);
        stack.store["snapshot_replication"] = allowed.into();
        story.apply(&stack);
    });
}

#[test]
fn an_image_needs_its_disk_its_plan_and_its_terms_before_anything_is_built() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        let (publisher, offer, sku) = ("center-for-internet-security-inc", "cis-rhel", "cis-redhat9-l1-gen2");
        stack.pool()["source_image_reference"] = json!({ "publisher": publisher, "offer": offer, "sku": sku });
        stack.pool()["os_disk_size_gb"] = 30.into();
        assert_mentions(&story.plan_fails(&stack), &["Give it 64 or more", "needs its purchase plan"]);
        stack.pool()["os_disk_size_gb"] = 64.into();
        stack.pool()["plan"] = json!({ "publisher": publisher, "product": offer, "name": sku.to_uppercase() });
        assert_mentions(&story.plan_fails(&stack), &["needs its purchase plan"]);
        stack.pool()["plan"]["name"] = sku.into();
        assert_mentions(&story.plan(&stack).warnings(), &["az vm image terms accept", sku]);
        let terms = format!(
            "{}/providers/Microsoft.MarketplaceOrdering/offerTypes/virtualmachine/publishers/{publisher}/offers/{offer}\
             /plans/{sku}/agreements/current?api-version=2021-01-01",
            subscription(story)
        );
        story.arm("PUT", &terms, &json!({ "properties": { "accepted": true } }));
        story.apply(&stack);
    });
}

#[test]
fn a_deprecated_image_is_announced_and_a_new_generation_leaves_it() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        story.apply(&stack);
        let version = story.attributes(POOL)["image_version"].clone();
        story.fault("deprecate-images 30");
        stack.pool()["node_count"] = 2.into();
        assert_mentions(&story.apply(&stack), &["will be deprecated", "Raise node_generation"]);

        story.fault("deprecate-images");
        story.assert_empty_plan();
        stack.cluster["tags"] = json!({ "team": "a" });
        assert_mentions(&story.apply(&stack), &["is deprecated", "Raise control_plane.node_generation"]);
        let mut pinned = stack.clone();
        let image =
            json!({ "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": version });
        pinned.pools["other"] = json!({ "source_image_reference": image });
        assert_mentions(&story.plan_fails(&pinned), &["is deprecated", "Choose another version"]);

        stack.pool()["node_count"] = 3.into();
        assert_mentions(&story.plan(&stack).warnings(), &["is deprecated", "Raise node_generation"]);
        assert_mentions(&story.apply_fails(&stack), &["ImageVersionDeprecated"]);
        stack.pool()["node_generation"] = 1.into();
        stack.servers()["node_generation"] = 1.into();
        assert!(!story.apply(&stack).contains("deprecated"));
        story.report().assert_ready(1, 3);
    });
}

#[test]
fn spot_and_host_encryption_need_the_size_and_the_subscription() {
    story(|story| {
        story.fault("unregistered-features");
        let mut stack = Stack::new(1, 1);
        *stack.pool() = json!({ "priority": "Spot", "vm_size": "Standard_B2ms", "host_encryption_enabled": true });
        assert_mentions(&story.plan_fails(&stack), &["does not support Spot"]);
        stack.pool()["vm_size"] = Value::Null;
        assert_mentions(&story.plan(&stack).warnings(), &["az feature register"]);
        let feature = "Microsoft.Features/providers/Microsoft.Compute/features/EncryptionAtHost";
        let register = format!("{}/providers/{feature}/register?api-version=2021-07-01", subscription(story));
        story.arm("POST", &register, &Value::Null);
        story.apply(&stack);
    });
}

#[test]
fn pod_ranges_and_outbound_ports_are_summed_over_all_scale_sets() {
    story(|story| {
        let mut stack = Stack::new(3, 2);
        stack.pools["other"] = json!({ "node_count": 2 });
        stack.cluster["network_profile"] = json!({ "pod_cidr": "10.60.0.0/22" });
        assert_mentions(&story.plan_fails(&stack), &["pod_cidr has too few ranges", "no more than 4"]);
        stack.cluster["network_profile"] = json!({ "outbound_ports_allocated": 8000 });
        assert_mentions(&story.plan_fails(&stack), &["too few outbound ports", "more than 8 nodes"]);

        stack.servers()["node_count"] = 1.into();
        story.apply(&stack);
        let mut tighter = stack.clone();
        tighter.cluster["network_profile"]["outbound_ports_allocated"] = 16000.into();
        assert_mentions(&story.plan_fails(&tighter), &["too few outbound ports", "more than 4 nodes"]);

        // A pool that this state does not have counts too.
        let ids = [STORE, CLUSTER, POOL].map(|address| (address, story.id(address)));
        story.use_state(Default::default());
        ids.iter().for_each(|(address, id)| story.import(address, id));
        stack.pools["other"] = Value::Null;
        stack.pool()["node_count"] = 4.into();
        assert_mentions(&story.plan_fails(&stack), &["too few outbound ports", "come to 7, and to 9"]);
        stack.cluster["network_profile"]["outbound_ip_count"] = 2.into();
        story.apply(&stack);
        story.report().assert_ready(1, 6);
    });
}

#[test]
fn pools_that_roll_at_once_share_their_quota() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        stack.pools["other"] = json!({ "node_count": 1 });
        story.apply(&stack);
        story.fault("low-quota 16");
        stack.pool()["node_generation"] = 1.into();
        assert!(!story.plan(&stack).warnings().contains("at once"));
        stack.pools["other"]["node_generation"] = 1.into();
        assert_mentions(&story.plan(&stack).warnings(), &["for all pools to roll at once", "-parallelism=1"]);
    });
}

#[test]
fn a_new_subscription_lists_no_quota_and_nothing_is_refused_for_that() {
    story(|story| {
        story.fault("unregistered-providers");
        let mut stack = Stack::new(1, 1);
        stack.pools["spot"] = json!({ "priority": "Spot" });
        let before = story.report();
        let plan = story.plan(&stack);
        assert!(story.report().writes_since(&before).is_empty(), "a plan wrote to Azure");
        story.apply_plan(plan);
        story.report().assert_ready(1, 2);
    });
}
