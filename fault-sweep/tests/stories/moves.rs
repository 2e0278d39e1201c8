//! Edits that Azure takes only in a new scale set.

use fault_sweep::{CLUSTER, POOL, Report, STORE, SUBNET_ID, Stack, Story, assert_mentions, markers, story};
use serde_json::{Value, json};

fn scale_sets(report: &Report) -> Vec<&str> {
    let mut names = Vec::from_iter(report.of_type("virtualMachineScaleSets").iter().flat_map(|it| it["name"].as_str()));
    names.sort_unstable();
    names
}

fn is_autoscaled(report: &Report, name: &str) -> bool {
    report.resource("virtualMachineScaleSets", name)["tags"]["cluster-autoscaler-enabled"] == "true"
}

#[test]
fn a_pool_moves_back_and_forth_under_one_id() {
    story(|story| {
        let (network, _) = SUBNET_ID.rsplit_once('/').unwrap();
        let subnet = format!("{network}/more");
        story.arm("PUT", &subnet, &json!({ "properties": { "addressPrefix": "10.0.200.0/24" } }));
        let keys = format!(
            "{}/providers/Microsoft.Compute/diskEncryptionSets/keys",
            SUBNET_ID.split("/providers/").next().unwrap()
        );
        story.arm("PUT", &keys, &json!({ "location": "usgovvirginia", "properties": {} }));
        let mut stack = Stack::new(1, 2);
        story.apply(&stack);
        let (id, built) = (story.id(POOL), story.report());
        let edits = [
            ("zones", json!(["1", "2"])),
            ("vm_size", json!("Standard_D4s_v6")),
            ("disk_encryption_set_id", json!(keys)),
            ("disk_encryption_set_id", Value::Null),
            ("subnet_id", json!(subnet)),
            ("zone_balance", json!(true)),
            ("priority", json!("Spot")),
        ];
        for ((name, value), to) in edits.into_iter().zip(["demo-general--b", "demo-general"].into_iter().cycle()) {
            stack.pool()[name] = value;
            let plan = story.plan(&stack);
            assert_eq!(plan.changes(), [format!("update {POOL}")], "{name}");
            assert_mentions(
                &plan.warnings(),
                &["will replace 2 agents", name, &format!("will move to the scale set {to}")],
            );
            story.apply_plan(plan);
            let (report, state) = (story.report(), story.attributes(POOL));
            report.assert_ready(1, 2);
            assert_eq!(scale_sets(&report), [to, "demo-server"]);
            assert_eq!(
                (&state["id"], &state["scale_set_id"]),
                (&json!(id), &report.resource("virtualMachineScaleSets", to)["id"])
            );
        }
        assert_eq!(story.report().of_type("roleAssignments").len(), built.of_type("roleAssignments").len());

        let (moved, ids) = (story.report(), [STORE, CLUSTER, POOL].map(|address| (address, story.id(address))));
        story.use_state(Default::default());
        ids.iter().for_each(|(address, id)| story.import(address, id));
        story.apply(&stack);
        assert_eq!((story.id(POOL), story.report().vm_ids()), (id, moved.vm_ids()));
        stack.pool()["vm_size"] = "Standard_D8s_v6".into();
        assert!(!story.apply(&stack).contains("will move"));
    });
}

#[test]
fn servers_go_from_ubuntu_in_no_zone_to_rhel_in_three_and_keep_their_data() {
    story(|story| {
        let empty = story.report();
        let mut stack = Stack::new(3, 1);
        story.apply(&stack);
        story.fault("write-marker before");
        let snapshot = story.snapshot();
        stack.servers()["zones"] = json!(["1", "2", "3"]);
        stack.servers()["etcd_disk_size_gb"] = 64.into();
        stack.servers()["source_image_reference"] =
            json!({ "publisher": "RedHat", "offer": "RHEL", "sku": "9-lvm-gen2" });
        assert_mentions(&story.apply(&stack), &["will replace 3 servers", "will move to the scale set demo-server--b"]);
        let moved = story.report();
        moved.assert_ready(3, 1);
        assert_eq!(scale_sets(&moved), ["demo-general", "demo-server--b"]);
        assert_eq!(markers(&moved), ["before"]);
        let model = &moved.resource("virtualMachineScaleSets", "demo-server--b")["properties"]["virtualMachineProfile"];
        let disk = &model["storageProfile"]["dataDisks"][0];
        assert_eq!(json!([disk["lun"], disk["diskSizeGB"], disk["caching"]]), json!([0, 64, "None"]));
        assert!(moved.servers()[0].files().contains_key("/var/lib/rke2-azure/etcd_disk.sh"));
        let mut clash = stack.clone();
        clash.servers()["data_disks"] = json!([{ "lun": 0, "disk_size_gb": 8 }]);
        assert_mentions(&story.plan_fails(&clash), &["etcd_disk_size_gb takes lun = 0"]);
        let mut zones = Vec::from_iter(
            story.attributes(CLUSTER)["nodes"].as_array().unwrap().iter().map(|it| it["zone"].to_string()),
        );
        zones.sort();
        assert_eq!(zones.concat(), r#""1""2""3""#);

        // Pools find the servers there, and a restore can move them again.
        stack.pool()["node_count"] = 2.into();
        story.apply(&stack);
        story.fault("write-marker after");
        stack.servers()["zones"] = Value::Null;
        stack.cluster["etcd_snapshot_restore"] = json!({ "name": snapshot, "generation": 1 });
        story.apply(&stack);
        let restored = story.report();
        restored.assert_ready(3, 2);
        assert_eq!((scale_sets(&restored), markers(&restored)), (vec!["demo-general", "demo-server"], vec!["before"]));
        story.destroy();
        story.report().assert_nothing_left_since(&empty);
    });
}

/// Three autoscaled agents, of which one has moved before a budget blocks the second drain.
fn block_a_move(story: &Story) -> Stack {
    let mut stack = Stack::new(1, 3);
    stack.cluster["addons"] = json!({ "cluster_autoscaler": true });
    *stack.pool() = json!({ "node_count": 3, "auto_scaling_enabled": true, "min_count": 1, "max_count": 9,
        "upgrade_settings": { "max_surge": "1", "drain_timeout_in_minutes": 1 } });
    story.apply(&stack);
    story.fault("block-evictions 1");
    let mut moved = stack.clone();
    moved.pool()["zones"] = json!(["1"]);
    assert_mentions(&story.apply_fails(&moved), &["could not be drained", "PodDisruptionBudget"]);
    let blocked = story.report();
    assert_eq!(blocked.agents().len(), 4);
    assert_eq!(["demo-general", "demo-general--b"].map(|name| is_autoscaled(&blocked, name)), [false, true]);
    story.fault("clear");
    stack
}

#[test]
fn a_move_that_was_blocked_can_be_finished_undone_or_destroyed_and_not_redirected() {
    for (zones, ends_in) in [(json!(["1"]), "demo-general--b"), (Value::Null, "demo-general")] {
        story(|story| {
            let mut stack = block_a_move(story);
            stack.pool()["zones"] = json!(["2"]);
            assert_mentions(&story.plan_fails(&stack), &["between two scale sets"]);
            stack.pool()["zones"] = zones;
            assert_mentions(&story.apply(&stack), &["will replace 1 agent and remove 1 agent"]);
            let after = story.report();
            after.assert_ready(1, 3);
            assert_eq!(scale_sets(&after), [ends_in, "demo-server"]);
            assert!(is_autoscaled(&after, ends_in));
            assert!(after.agents().iter().all(|vm| vm.more["cordoned"] == false && vm.more["shielded"] == false));
        });
    }
    story(|story| {
        let mut stack = block_a_move(story);
        stack.pools = json!({});
        story.apply(&stack);
        story.report().assert_ready(1, 0);
        assert_eq!(scale_sets(&story.report()), ["demo-server"]);
    });
}

#[test]
fn a_move_that_got_no_vm_makes_way_for_another() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        story.apply(&stack);
        stack.pool()["zones"] = json!(["1"]);
        story.fault("allocation-failure");
        story.apply_fails(&stack);
        story.fault("clear");
        assert_eq!(scale_sets(&story.report()).len(), 3);
        stack.pool()["zones"] = json!(["2"]);
        story.apply(&stack);
        assert_eq!(story.attributes(POOL)["nodes"][0]["zone"], "2");
        story.report().assert_ready(1, 1);
    });
}

#[test]
fn a_zone_that_holds_a_volume_is_not_dropped() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        stack.pool()["zones"] = json!(["1"]);
        story.apply(&stack);
        stack.pool()["zones"] = json!(["2"]);
        let saved = story.plan(&stack);
        story.fault("create-claim");
        story.wait(2);
        let (before, words) = (story.report(), ["would strand a volume", "is in zone 1"]);
        assert_mentions(&story.plan_fails(&stack), &words);
        assert_mentions(&story.apply_plan_fails(saved), &words);
        assert_eq!(story.report().resource_ids(), before.resource_ids());
        stack.pool()["zones"] = json!(["1", "2"]);
        assert_mentions(&story.plan(&stack).warnings(), &["will move"]);
    });
}
