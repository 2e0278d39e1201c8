//! Restores from another statestore, and the replica.

use fault_sweep::landing_zone::{assign, group_of, network};
use fault_sweep::{CLUSTER, Report, STORE, SUBNET_ID, Stack, Story, assert_mentions, story};
use serde_json::{Value, json};

const REGION: &str = "usgovtexas";

/// A cluster of the same name as the source, in a group and a region of its own.
fn elsewhere(story: &Story, group: &str, agents: usize) -> Stack {
    let mut stack = Stack::new(1, agents);
    stack.cluster["subnet_id"] = network(story, group, REGION, json!({ "addressPrefix": "10.8.0.0/24" })).into();
    stack.store["resource_group_name"] = group.into();
    stack
}

/// Makes a statestore in another region and another state, and gives its id.
fn statestore_in(story: &Story, group: &str) -> String {
    let (own, stack) = (story.state(), Stack { cluster: Value::Null, ..elsewhere(story, group, 0) });
    story.use_state(Default::default());
    story.apply(&stack);
    let id = story.id(STORE);
    story.use_state(own);
    id
}

/// Builds a cluster, and gives what restores its snapshot. The story goes on with an empty state.
fn source(story: &Story, stack: &Stack) -> Value {
    story.apply(stack);
    story.fault("write-marker before");
    let restore = json!({ "statestore_id": story.id(STORE), "name": story.snapshot(), "generation": 1 });
    story.fault("write-marker after");
    story.use_state(Default::default());
    restore
}

/// Newest first.
fn snapshots(story: &Story, store: &str) -> Vec<String> {
    let all = story.read("rke2_snapshots", json!({ "statestore_id": store }));
    all["snapshots"].as_array().unwrap().iter().map(|it| it["name"].as_str().unwrap().to_owned()).collect()
}

/// The assignments that were made for a restore or a replica.
fn loans(report: &Report) -> Vec<&Value> {
    let is_loan = |it: &&Value| it["properties"]["description"].as_str().is_some_and(|it| it.contains("snapshot"));
    report.of_type("roleAssignments").into_iter().filter(is_loan).collect()
}

fn scopes(assignments: &[&Value]) -> String {
    assignments.iter().map(|it| format!("{}\n", it["properties"]["scope"])).collect()
}

/// Demands that the cluster in `group` is the snapshot's, with only its own Nodes.
#[track_caller]
fn assert_copy(report: &Report, group: &str, nodes: usize) {
    let copy = report.cluster_in(group);
    assert_eq!(["before", "after"].map(|name| copy.object("ConfigMap", name).is_some()), [true, false]);
    let own = report.vms.iter().filter(|vm| vm.id.contains(&format!("/{group}/")));
    let mut ready = Vec::from_iter(own.filter(|vm| vm.ready).map(|vm| vm.name.to_lowercase()));
    ready.sort();
    assert_eq!((&copy.nodes, ready.len()), (&ready, nodes));
}

#[test]
fn a_drill_leaves_its_source_untouched_and_shares_nothing_with_it() {
    story(|story| {
        let mut original = Stack::new(3, 2);
        let volume = "{ apiVersion: v1, kind: PersistentVolume, metadata: { name: data }, spec: { persistentVolumeReclaimPolicy: Delete } }";
        original.cluster["manifests"] = json!({ "data": volume });
        original.cluster["workload_identity"] = json!({ "issuer_url": "https://issuer.example.com/prod" });
        story.apply(&original);
        let own_state = story.state();
        let restore = source(story, &original);
        let mut drill = elsewhere(story, "drill", 1);
        drill.cluster["etcd_snapshot_restore"] = restore.clone();
        let before = story.report();

        // All of this is said while the drill's own statestore is still unknown.
        let refusal = |edit: Value| {
            let mut stack = drill.clone();
            edit.as_object().unwrap().iter().for_each(|(key, value)| stack.cluster[key] = value.clone());
            story.plan_fails(&stack)
        };
        let identity = &before.resource("userAssignedIdentities", "demo-agent")["id"];
        for (edit, cause) in [
            (json!({ "subnet_id": SUBNET_ID }), "With the same resource group"),
            (json!({ "subnet_id": SUBNET_ID, "name": "copy" }), "With the same resource group"),
            (
                json!({ "identity": { "server_identity_id": identity.as_str().unwrap().to_uppercase() } }),
                "same identity",
            ),
            (json!({ "workload_identity": { "issuer_url": "https://Issuer.example.com/prod/" } }), "same issuer"),
            (json!({ "statestore_id": restore["statestore_id"] }), "The statestore is in use"),
            (json!({ "network_profile": { "cni": "cilium" } }), "network_profile.cni = canal"),
            (json!({ "etcd": { "replica_statestore_id": restore["statestore_id"] } }), "The replica is in use"),
        ] {
            assert_mentions(&refusal(edit), &[cause]);
        }
        for (key, value, cause) in [
            ("name", "000000000000/20260101T000000Z-a".into(), "Nothing opens the snapshot"),
            ("statestore_id", format!("{}x", restore["statestore_id"].as_str().unwrap()), "statestore does not exist"),
        ] {
            let mut wrong = restore.clone();
            wrong[key] = value.into();
            assert_mentions(&refusal(json!({ "etcd_snapshot_restore": wrong })), &[cause]);
        }

        // The volume is in no configuration of the copy's, so its deletion is left for a plan to announce.
        let warnings = story.apply_leaving(story.plan(&drill));
        assert_mentions(&warnings, &["will be a copy of another cluster", "WORKLOADS WILL RUN"]);
        let report = story.report();
        assert_copy(&report, "drill", 2);
        let (copy, original_now) = (report.cluster_in("drill"), report.cluster_in("sandbox"));
        let policy = [copy, original_now].map(|it| &it.object("PersistentVolume", "data").unwrap()["spec"]);
        assert_eq!(policy.map(|spec| &spec["persistentVolumeReclaimPolicy"]), ["Retain", "Delete"]);
        for (kind, own) in copy.more["credentials"].as_object().unwrap() {
            let theirs = original_now.more["credentials"][kind].as_array().unwrap();
            assert!(own.as_array().unwrap().iter().all(|it| !theirs.contains(it)), "both have the same {kind}");
        }
        let writes = report.writes_since(&before);
        let outside = Vec::from_iter(writes.iter().filter(|it| !it.url.contains("/resourceGroups/drill/")));
        assert_eq!(Vec::from_iter(outside.iter().map(|it| it.method.as_str())), ["PUT", "PUT", "DELETE", "DELETE"]);
        assert!(outside.iter().all(|it| it.url.contains("/roleAssignments/")), "{outside:#?}");

        let own_snapshot = story.snapshot();
        assert_ne!(own_snapshot[..12], restore["name"].as_str().unwrap()[..12]);
        story.destroy();
        story.report().assert_nothing_left_since(&before);
        story.use_state(own_state);
        assert_eq!(story.plan(&original).changes(), [""; 0]);
    });
}

#[test]
fn a_drill_that_fails_or_is_killed_gives_its_roles_back() {
    story(|story| {
        let restore = source(story, &Stack::new(1, 0));
        let mut drill = elsewhere(story, "drill", 0);
        let (before, bare) = (story.report(), Stack { cluster: Value::Null, ..drill.clone() });
        drill.cluster["etcd_snapshot_restore"] = restore;

        story.fault("truncate-snapshots");
        assert_mentions(&story.apply_fails(&drill), &["cannot be restored", "Nothing was stopped"]);
        assert_eq!(scopes(&loans(&story.report())), "");
        story.fault("clear");

        // In turn, it is applied again or given up. With no cluster in the state, only the statestore knows of it.
        let mut killed_with_loans = [0, 0];
        for (round, write) in (0..).step_by(9).enumerate() {
            story.apply(&bare);
            if !story.apply_killed(&drill, write) {
                break;
            }
            killed_with_loans[round % 2] += usize::from(!loans(&story.report()).is_empty());
            if round % 2 == 0 {
                story.apply_or_import(&drill);
                assert_copy(&story.report(), "drill", 1);
                assert_eq!(scopes(&loans(&story.report())), "", "killed at write {write}");
            } else if story.report().of_type("virtualMachineScaleSets").iter().all(is_not_a_finished_copy) {
                story.destroy();
                story.report().assert_nothing_left_since(&before);
            } else {
                story.apply_or_import(&drill);
            }
        }
        assert!(!killed_with_loans.contains(&0), "{killed_with_loans:?}");
    });
}

/// A statestore takes with it only what has never held a cluster.
fn is_not_a_finished_copy(scale_set: &&Value) -> bool {
    !scale_set["id"].as_str().unwrap().contains("/drill/") || scale_set["tags"]["rke2-azure-finished"].is_null()
}

#[test]
fn roles_that_somebody_else_assigns_are_asked_for_and_then_asked_back() {
    story(|story| {
        let restore = source(story, &Stack::new(1, 0));
        let mut drill = elsewhere(story, "drill", 0);
        let group = group_of(drill.cluster["subnet_id"].as_str().unwrap()).to_owned();
        let [servers, agents] = ["servers", "agents"].map(|name| {
            let id = format!("{group}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{name}");
            let made = story.arm("PUT", &id, &json!({ "location": REGION }));
            (id, made["properties"]["principalId"].as_str().unwrap().to_owned())
        });
        assign(story, "Key Vault Secrets User", &agents.1, &group);
        let own = [
            "Key Vault Secrets Officer",
            "Storage Blob Data Contributor",
            "Virtual Machine Contributor",
            "Network Contributor",
        ];
        own.iter().for_each(|role| assign(story, role, &servers.1, &group));
        drill.cluster["identity"] =
            json!({ "server_identity_id": servers.0, "agent_identity_id": agents.0, "create_role_assignments": false });
        drill.cluster["etcd_snapshot_restore"] = restore;

        let needed = ["Storage Blob Data Reader to the identity servers", "/secrets/server-token-"];
        assert_mentions(&story.plan(&drill).warnings(), &needed);
        assert_mentions(&story.apply_fails(&drill), &needed);
        assert_eq!(story.report().vms.len(), 1);

        let before = story.report().resource_ids();
        let lent = ["Key Vault Secrets User", "Storage Blob Data Reader"];
        lent.iter().for_each(|role| assign(story, role, &servers.1, group_of(SUBNET_ID)));
        let assigned = &story.report().resource_ids() - &before;
        let asked_back = ["can still read the statestore", lent[0], lent[1]];
        assert_mentions(&story.apply(&drill), &asked_back);
        assert_copy(&story.report(), "drill", 1);
        assert_mentions(&story.plan(&drill).warnings(), &asked_back);
        assigned.iter().for_each(|id| drop(story.arm("DELETE", id, &Value::Null)));
        assert_eq!(story.plan(&drill).warnings(), "");
    });
}

#[test]
fn a_replica_is_added_fails_is_changed_and_is_removed_and_never_holds_the_cluster_up() {
    story(|story| {
        let mut stack = Stack::new(1, 0);
        stack.cluster["etcd"] = json!({ "snapshot_retention": 3 });
        story.apply(&stack);
        let (own, earlier) = (story.id(STORE), story.snapshot());
        let [first, second] = ["first", "second"].map(|group| statestore_in(story, group));
        let problems =
            || story.read("rke2_cluster_health", json!({ "cluster_id": story.id(CLUSTER) }))["problems"].to_string();
        for (id, cause) in [(own.to_uppercase(), "own statestore"), (format!("{first}x"), "The replica does not exist")]
        {
            stack.cluster["etcd"]["replica_statestore_id"] = id.into();
            assert_mentions(&story.plan_fails(&stack), &[cause]);
        }

        stack.cluster["etcd"]["replica_statestore_id"] = first.as_str().into();
        assert!(!story.apply(&stack).contains("replica of"));
        assert!(snapshots(story, &first).contains(&earlier));
        (0..3).for_each(|_| drop(story.snapshot()));
        assert_eq!((snapshots(story, &first), snapshots(story, &own).len()), (snapshots(story, &own), 3));
        story.import(CLUSTER, &story.id(CLUSTER));
        let plan = story.plan(&stack);
        assert_eq!((plan.changes(), plan.warnings(), problems()), (Vec::new(), String::new(), "[]".into()));

        story.fault("fail-replica-uploads");
        let missed = story.snapshot();
        stack.servers()["node_generation"] = 1.into();
        assert_mentions(&story.apply(&stack), &["The replica of demo is failing"]);
        assert_mentions(&story.plan(&stack).warnings(), &["The replica of demo is failing", "503"]);
        assert_mentions(&problems(), &["the replica", "gets no snapshots"]);
        assert!(!snapshots(story, &first).contains(&missed));
        story.fault("clear");
        story.wait(2);
        assert_eq!((snapshots(story, &first), story.plan(&stack).warnings()), (snapshots(story, &own), String::new()));

        // A role that somebody has deleted is the one trouble that an apply sets right.
        story.arm("DELETE", loans(&story.report())[0]["id"].as_str().unwrap(), &Value::Null);
        assert_mentions(&story.apply(&stack), &["needs these roles assigned"]);
        story.fault(&format!("deny-read {first}"));
        stack.cluster["tags"] = json!({ "team": "a" });
        assert_mentions(&story.apply(&stack), &["could not be checked"]);
        story.fault("clear");

        // A change that is cut off and reverted leaves no role on what it had named.
        let (kept, mut changed) = (snapshots(story, &first), stack.clone());
        changed.cluster["etcd"]["replica_statestore_id"] = second.as_str().into();
        let is_lent = |group: &str| scopes(&loans(&story.report())).contains(&format!("/{group}/"));
        assert!((0..).any(|write| !story.apply_killed(&changed, write) || is_lent("second")));
        assert!(is_lent("first") && is_lent("second"));
        story.apply(&stack);
        assert!(is_lent("first") && !is_lent("second"));
        story.apply(&changed);
        assert!(!is_lent("first") && is_lent("second"));
        assert_eq!((snapshots(story, &first), snapshots(story, &second)), (kept, snapshots(story, &own)));

        let state = story.state();
        story.use_state(Default::default());
        story.import(STORE, &second);
        assert_mentions(&story.destroy(), &["is a replica", "will run on without"]);
        story.use_state(state);
        changed.servers()["node_generation"] = 2.into();
        assert_mentions(&story.apply(&changed), &["has lost its vault"]);
        changed.cluster["etcd"]["replica_statestore_id"] = Value::Null;
        story.apply(&changed);
        assert_eq!((scopes(&loans(&story.report())), story.plan(&changed).warnings()), (String::new(), String::new()));
    });
}

#[test]
fn the_replica_alone_brings_the_cluster_back() {
    // Whether it becomes the new cluster's statestore, and whether the old region is out of reach or deleted.
    for (is_taken_over, is_down) in [(false, false), (true, false), (true, true)] {
        story(|story| {
            let (replica, mut original) = (statestore_in(story, "replica"), Stack::new(1, 1));
            original.cluster["etcd"] = json!({ "replica_statestore_id": replica });
            story.apply(&original);
            // The snapshot then needs another token than the first.
            original.cluster["rotation"] = json!({ "tokens": 1 });
            let mut restore = source(story, &original);
            let mut recovered = elsewhere(story, "recovered", 1);
            recovered.cluster["rotation"] = original.cluster["rotation"].clone();
            restore["statestore_id"] = replica.as_str().into();
            if is_taken_over {
                (recovered.store, recovered.cluster["statestore_id"]) = (Value::Null, restore["statestore_id"].take());
            }
            recovered.cluster["etcd_snapshot_restore"] = restore;
            if is_taken_over {
                assert_mentions(&story.plan_fails(&recovered), &["The statestore is in use"]);
            }

            match is_down {
                true => story.fault(&format!("deny-read {}", group_of(SUBNET_ID))),
                false => drop(story.arm("DELETE", group_of(SUBNET_ID), &Value::Null)),
            }
            story.apply(&recovered);
            let report = story.report();
            assert_copy(&report, "recovered", 2);
            let left = scopes(&loans(&report));
            assert!(!left.contains("/secrets/server-token") && left.contains("/replica/") != is_taken_over, "{left}");
        });
    }
}

#[test]
fn a_cluster_that_has_lost_its_snapshots_is_restored_from_its_replica_in_place() {
    story(|story| {
        let (replica, mut stack) = (statestore_in(story, "replica"), Stack::new(3, 1));
        stack.cluster["etcd"] = json!({ "replica_statestore_id": replica });
        story.apply(&stack);
        let (state, agent) = (story.state(), story.report().agents()[0].vm_id.clone());
        let mut restore = source(story, &stack);
        story.use_state(state);
        let report = story.report();
        let account = report.of_type("storageAccounts").into_iter().find(|it| it["location"] != REGION).unwrap();
        let container = format!("{}/blobServices/default/containers/snapshots", account["id"].as_str().unwrap());
        story.arm("DELETE", &container, &Value::Null);

        restore["statestore_id"] = replica.into();
        stack.cluster["etcd_snapshot_restore"] = restore;
        assert!(!story.apply(&stack).contains("will be a copy"));
        assert_copy(&story.report(), "sandbox", 4);
        assert_eq!(story.report().agents()[0].vm_id, agent);
    });
}
