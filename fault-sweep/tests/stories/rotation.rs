//! Replacing the tokens, the CAs and the encryption key.

use fault_sweep::landing_zone::{LOCATION, assign, group_of};
use fault_sweep::{CLUSTER, POOL, Report, SUBNET_ID, Saved, Stack, Story, assert_mentions, markers, story};
use serde_json::{Value, json};

const TOKENS: [&str; 2] = ["agent_token", "server_token"];
const KEYS: [&str; 1] = ["encryption_keys"];
const AUTHORITIES: [&str; 6] =
    ["client_ca", "etcd_peer_ca", "etcd_server_ca", "request_header_ca", "server_ca", "service_keys"];

fn rotating(stack: &Stack, [tokens, encryption_keys, authorities]: [u32; 3]) -> Stack {
    let mut stack = stack.clone();
    stack.cluster["rotation"] =
        json!({ "tokens": tokens, "encryption_keys": encryption_keys, "authorities": authorities });
    stack
}

/// Demands that the cluster takes nothing that it took `before` of these `kinds`, and that the rest is as it was.
#[track_caller]
fn assert_replaced(before: &Report, after: &Report, kinds: &[&[&str]]) {
    let [old, new] = [before, after].map(|report| &report.cluster().more["credentials"]);
    for kind in [&TOKENS[..], &KEYS, &AUTHORITIES].concat() {
        if kinds.concat().contains(&kind) {
            let is_gone = |it| !new[kind].as_array().unwrap().contains(it);
            assert!(
                old[kind].as_array().unwrap().iter().all(is_gone),
                "{kind} was {}, and is {}",
                old[kind],
                new[kind]
            );
        } else {
            assert_eq!(old[kind], new[kind], "{kind}");
        }
    }
    for vm in &after.vms {
        assert_eq!(vm.more["old_credentials"], json!([]), "{}", vm.name);
    }
}

fn reboot(story: &Story) {
    for vm in &story.report().vms {
        story.arm("POST", &format!("{}/restart", vm.id), &Value::Null);
        story.wait(5);
    }
}

#[test]
fn each_kind_is_replaced_in_place_and_costs_what_its_plan_says() {
    story(|story| {
        let stack = Stack::new(3, 2);
        story.apply(&stack);
        let (built, authority) = (story.report(), story.attributes(CLUSTER)["cluster_ca_certificate"].clone());
        let step = |numbers, says: &[&str], kinds: &[&[&str]]| {
            let (before, plan) = (story.report(), story.plan(&rotating(&stack, numbers)));
            assert_eq!(plan.changes(), [format!("update {CLUSTER}")]);
            assert_eq!(plan.planned(CLUSTER)["cluster_ca_certificate"] == authority, numbers[2] == 0);
            assert_mentions(&story.apply_plan(plan), says);
            let after = story.report();
            assert_replaced(&before, &after, kinds);
            after.assert_ready(3, 2);
            assert_eq!(after.vm_ids(), built.vm_ids());
            after
        };
        step([1, 0, 0], &["will rotate its tokens", "no pod restarts"], &[&TOKENS]);
        let calm = step([1, 1, 0], &["will rotate its encryption keys"], &[&KEYS]);
        let outages = &calm.cluster().more;
        assert_eq!([&outages["api_outages"], &outages["secret_outages"]], [0, 0]);
        assert!(calm.vms.iter().all(|vm| vm.more["pods_lost"] == 0));

        let last = step([1, 1, 1], &["will rotate its tokens and CAs", "EVERY POD RESTARTS"], &[&TOKENS, &AUTHORITIES]);
        assert_ne!(story.attributes(CLUSTER)["cluster_ca_certificate"], authority);
        let incarnation = story.attributes(CLUSTER)["cluster_data"]["incarnation"].as_str().unwrap().to_owned();
        let opened_by = last.cluster().more["opened_by"].as_array().unwrap().iter().flat_map(Value::as_str);
        assert_eq!(
            Vec::from_iter(opened_by.map(|it| it.split_once('/').unwrap().1.replace(&incarnation, "*"))),
            ["agent-token-*", "authorities-*-2", "kubeconfig", "server-token-*-2"]
        );

        // Every node starts again, and new ones join from the models, of which the pool's was never written.
        reboot(story);
        assert!(last.writes_since(&built).iter().all(|write| !write.path().ends_with("/demo-general")));
        let pool = story.id(POOL);
        story.arm("PATCH", &pool, &json!({ "sku": { "capacity": 3 } }));
        story.wait(10);
        story.report().assert_ready(3, 3);
        let mut rolled = rotating(&Stack::new(3, 3), [1, 1, 1]);
        rolled.servers()["node_generation"] = 1.into();
        story.apply(&rolled);
        assert_replaced(&last, &story.report(), &[]);
    });
}

#[test]
fn a_rotation_that_is_killed_is_finished_even_if_it_is_taken_back() {
    story(|story| {
        let stack = Stack::new(3, 1);
        story.apply(&stack);
        let (built, mut finished) = (story.report(), 0);
        for round in 1.. {
            let (before, wanted) = (story.report(), rotating(&stack, [round; 3]));
            if !story.apply_killed(&wanted, 9 * u64::from(round)) {
                break;
            }
            // The autoscaler adds a node halfway.
            if round % 4 == 0 {
                story.arm("PATCH", &story.id(POOL), &json!({ "sku": { "capacity": 2 } }));
                story.wait(25);
            }
            let mut reverted = rotating(&stack, [round - 1; 3]);
            reverted.pool()["node_count"] = story.report().agents().len().into();
            let has_begun = story.apply_only(story.plan(&reverted)).contains("will finish rotating");
            let after = story.report();
            after.assert_ready(3, after.agents().len());
            assert!(after.vm_ids().is_superset(&before.vm_ids()), "round {round} has deleted a node");
            if has_begun {
                assert_replaced(&before, &after, &[&TOKENS, &KEYS, &AUTHORITIES]);
                finished += 1;
            }
            story.wait(5);
            story.apply(&rotating(&stack, [round - 1; 3]));
        }
        assert!(finished > 4, "only {finished} rotations were cut off");
        assert!(built.servers().iter().all(|vm| story.report().vm_ids().contains(vm.vm_id.as_str())));
    });
}

#[test]
fn a_number_rotates_once_whatever_the_state_says() {
    story(|story| {
        let stack = Stack::new(1, 1);
        story.apply(&rotating(&stack, [2, 2, 2]));
        let (built, old) = (story.report(), story.state());
        assert!(!built.requests.iter().any(|request| request.runs("rotate")));

        story.apply(&rotating(&stack, [2, 2, 3]));
        let (rotated, authority) = (story.report(), story.attributes(CLUSTER)["cluster_ca_certificate"].clone());
        assert_replaced(&built, &rotated, &[&TOKENS, &AUTHORITIES]);
        assert_mentions(&story.apply(&stack), &["ignores rotation.authorities", "set it to 4"]);
        assert!(!story.apply(&rotating(&stack, [2, 2, 3])).contains("rotat"));

        // A pool that is built from the old state's `cluster_data` joins too.
        story.use_state(old);
        let mut grown = rotating(&Stack::new(1, 2), [2, 2, 3]);
        story.apply(&grown);
        assert_eq!(story.attributes(CLUSTER)["cluster_ca_certificate"], authority);
        story.import(CLUSTER, &story.id(CLUSTER));
        story.assert_empty_plan();

        let mut balancer = story.arm("GET", &story.id(CLUSTER), &Value::Null);
        balancer["tags"] = json!({});
        story.arm("PUT", &story.id(CLUSTER), &balancer);
        grown.servers()["node_generation"] = 1.into();
        story.apply(&grown);
        let last = story.report();
        last.assert_ready(1, 2);
        assert!(!last.writes_since(&rotated).iter().any(|request| request.runs("rotate")));
        assert_eq!(last.resource("loadBalancers", "demo-api")["tags"]["rke2-azure-rotation"], "used=2.2.3");
    });
}

#[test]
fn a_missing_role_stops_a_rotation_before_any_node_changes() {
    story(|story| {
        let mut stack = Stack::new(1, 1);
        for role in ["server", "agent"] {
            let id =
                format!("{}/providers/Microsoft.ManagedIdentity/userAssignedIdentities/{role}s", group_of(SUBNET_ID));
            story.arm("PUT", &id, &json!({ "location": LOCATION }));
            stack.cluster["identity"][format!("{role}_identity_id")] = id.into();
        }
        story.apply(&stack);
        stack.cluster["identity"]["create_role_assignments"] = false.into();
        story.apply(&stack);
        let (built, wanted) = (story.report(), rotating(&stack, [0, 0, 1]));
        let errors = story.apply_fails(&wanted);
        assert_mentions(&errors, &["lack roles", "/secrets/server-token-", "/secrets/authorities-"]);
        let stopped = story.report();
        assert!(!stopped.writes_since(&built).iter().any(|request| request.runs("rotate")));
        assert_replaced(&built, &stopped, &[]);

        // An import does not take it for done.
        let failed = story.state();
        story.import(CLUSTER, &story.id(CLUSTER));
        assert_eq!(story.attributes(CLUSTER)["rotation"]["authorities"], 0);
        story.use_state(failed);

        let servers = built.resource("userAssignedIdentities", "servers")["properties"]["principalId"].as_str();
        for scope in errors.split_whitespace().filter(|word| word.contains("/secrets/")) {
            assign(story, "Key Vault Secrets User", servers.unwrap(), scope);
        }
        story.apply(&wanted);
        assert_replaced(&built, &story.report(), &[&TOKENS, &AUTHORITIES]);
    });
}

#[test]
fn every_earlier_snapshot_restores_and_brings_no_revoked_credential_back() {
    story(|story| {
        let mut stack = Stack::new(3, 1);
        story.apply(&stack);
        story.fault("write-marker before");
        let mut earlier = Vec::new();
        for numbers in [[1, 1, 0], [1, 1, 1]] {
            earlier.push((story.snapshot(), story.report()));
            stack = rotating(&stack, numbers);
            story.apply(&stack);
        }
        let (report, authority) = (story.report(), story.attributes(CLUSTER)["cluster_ca_certificate"].clone());
        let restoring = |at: usize, generation| {
            Saved { stack: stack.clone(), snapshot: earlier[at].0.clone(), report: report.clone() }
                .restoring(generation)
        };
        let assert_restored = |at: usize| {
            let now = story.report();
            assert_replaced(&earlier[at].1, &now, &[&TOKENS, &KEYS, &AUTHORITIES]);
            assert_eq!((markers(&now), now.servers().len(), now.agents().len()), (vec!["before"], 3, 1));
            assert_eq!(story.attributes(CLUSTER)["cluster_ca_certificate"], authority);
            assert_eq!(now.cluster().more["open_to_outsiders"], true);
        };

        // The sandbox's checker objects whenever a revoked credential opens a port that outsiders can reach.
        story.fault("write-marker after");
        let mut fenced = 0;
        for write in (6..).step_by(5) {
            if !story.apply_killed(&restoring(0, 1), write) {
                break;
            }
            story.wait(5);
            fenced += usize::from(story.report().clusters.iter().any(|it| it.more["open_to_outsiders"] == false));
            assert_eq!(story.report().violations, [""; 0]);
        }
        assert!(fenced > 1, "it was never killed behind closed ports");
        assert_restored(0);

        assert_mentions(&story.apply(&restoring(1, 2)), &["role bindings return", "6443 and 9345"]);
        assert_restored(1);
        reboot(story);
        story.report().assert_ready(3, 1);

        // Only the vault remembers what was rotated.
        story.apply(&Stack { cluster: Value::Null, ..Stack::new(0, 0) });
        story.apply(&rotating(&restoring(0, 1), [0; 3]));
        assert_restored(0);
    });
}

#[test]
fn an_agent_that_cannot_be_reached_is_remembered_and_one_that_is_stopped_is_started() {
    story(|story| {
        let stack = Stack::new(1, 3);
        story.apply(&stack);
        let (built, wanted) = (story.report(), rotating(&stack, [1, 0, 0]));
        let plan = story.plan(&wanted);
        let agents = built.agents();
        story.arm("POST", &format!("{}/deallocate", agents[0].id), &Value::Null);
        story.fault(&format!("hang-vm {}", agents[1].name));
        let warnings = story.apply_only(plan);
        assert_mentions(&warnings, &["has agents with an old token", &agents[1].name]);
        assert!(!warnings.contains(&agents[0].name), "{warnings}");
        assert_eq!(story.report().vm_ids(), built.vm_ids());

        story.arm("POST", &format!("{}/restart", agents[1].id), &Value::Null);
        story.wait(10);
        story.apply(&wanted);
        assert_replaced(&built, &story.report(), &[&TOKENS]);
        assert_eq!(story.report().vm_ids(), built.vm_ids());
    });
}
