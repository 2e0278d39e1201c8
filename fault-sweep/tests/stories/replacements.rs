//! One node is replaced on request.

use fault_sweep::{Report, Stack, Story, assert_mentions, story, story_with};
use serde_json::{Value, json};

/// The names of the VMs that have gone since `before`.
fn gone(story: &Story, before: &Report) -> Vec<String> {
    let after = story.report();
    before.vms.iter().filter(|vm| !after.vm_ids().contains(vm.vm_id.as_str())).map(|vm| vm.name.clone()).collect()
}

fn autoscaled(servers: usize) -> Stack {
    let mut stack = Stack::new(servers, 2);
    stack.cluster["addons"] = json!({ "cluster_autoscaler": true });
    *stack.pool() = json!({ "node_count": 2, "auto_scaling_enabled": true, "min_count": 1, "max_count": 2 });
    stack
}

#[test]
fn any_one_node_is_replaced_alive_or_dead_and_the_next_plan_is_empty() {
    story(|story| {
        let mut stack = autoscaled(3);
        stack.servers()["zones"] = json!(["1", "2", "3"]);
        story.apply(&stack);
        for (trouble, index) in [("", 1), ("kill-node", 0), ("hang-vm", 1), ("deallocate", 0)] {
            for is_server in [true, false] {
                let before = story.report();
                let old = if is_server { before.servers()[index] } else { before.agents()[index] };
                match trouble {
                    "" => {}
                    "deallocate" => drop(story.arm("POST", &format!("{}/deallocate", old.id), &Value::Null)),
                    fault => story.fault(&format!("{fault} {}", old.name)),
                }
                let told = story.replace(&if is_server { old.name.to_uppercase() } else { old.id.clone() }).unwrap();
                assert_mentions(&told, &["adding a node", &format!("Replaced {} with ", old.name.to_lowercase())]);
                assert_eq!(gone(story, &before), std::slice::from_ref(&old.name), "{trouble}: {told}");
                story.report().assert_ready(3, 2);
                story.assert_empty_plan();
            }
        }
    });
}

#[test]
fn a_replacement_that_is_killed_anywhere_is_finished_by_another_or_by_an_apply() {
    story(|story| {
        let stack = autoscaled(1);
        story.apply(&stack);
        for (is_server, applies) in [(true, false), (false, false), (true, true), (false, true)] {
            for writes in (0..).step_by(if applies { 3 } else { 1 }) {
                let before = story.report();
                let old = if is_server { before.servers()[0] } else { before.agents()[0] };
                if !story.replace_is_killed(&old.name, writes) {
                    assert!(writes > 5);
                    break;
                }
                if applies {
                    story.apply(&stack);
                } else if !story.plan(&stack).changes().is_empty() || gone(story, &before).is_empty() {
                    story.replace(&old.name).unwrap();
                    assert_eq!(gone(story, &before), std::slice::from_ref(&old.name), "after {writes} writes");
                }
                story.report().assert_ready(1, 2);
                story.assert_empty_plan();
            }
        }
    });
}

#[test]
fn a_replacement_keeps_to_budgets_and_leaves_other_nodes_alone() {
    story(|story| {
        let mut stack = Stack::new(3, 3);
        story.apply(&stack);
        let before = story.report();
        let (servers, agents) = (before.servers(), before.agents());
        assert_mentions(
            &story.replace("demo-general00zzzz").unwrap_err(),
            &["was not found", "demo-server, demo-general"],
        );

        story.fault(&format!("kill-node {}", servers[0].name));
        assert_mentions(&story.replace(&servers[1].name).unwrap_err(), &["Replace that one first"]);
        story.fault("clear");
        story.wait(1);
        story.assert_empty_plan();

        story.fault("block-evictions");
        let blocked = story.replace(&agents[0].name).unwrap_err();
        assert_mentions(&blocked, &["PodDisruptionBudget", "replace the same node again"]);
        assert_mentions(&story.replace(&agents[1].name).unwrap_err(), &["has begun, and has not ended"]);
        assert_eq!(gone(story, &before), [""; 0]);
        story.fault("clear");
        story.fault(&format!("kill-node {}", agents[1].name));
        story.replace(&agents[0].name).unwrap();
        assert_eq!((gone(story, &before), story.report().agents().len()), (vec![agents[0].name.clone()], 3));
        story.fault("clear");

        // A new node that fails costs no old one, and goes at the next try.
        story.fault("rke2-exits agent");
        assert_mentions(&story.replace(&agents[1].name).unwrap_err(), &["did not become Ready"]);
        assert_eq!(gone(story, &before).len(), 1);
        story.fault("clear");
        story.replace(&agents[1].name).unwrap();
        story.report().assert_ready(3, 3);
        story.assert_empty_plan();

        stack.pool()["pre_userdata"] = "exit 1".into();
        story.apply_fails(&stack);
        assert_mentions(&story.replace(&agents[2].name).unwrap_err(), &["An apply has left demo-general unfinished"]);
    });
}

#[test]
fn an_apply_wins_whichever_began_first() {
    story_with(0, Some(1.0), |story| {
        let mut stack = Stack::new(1, 2);
        story.apply(&stack);
        let agent = || story.report().agents()[0].name.clone();
        for node in [agent(), story.report().servers()[0].name.clone()] {
            assert_mentions(&story.replace_beside(&node, &stack, 100).unwrap_err(), &["Another apply took over"]);
            story.report().assert_ready(1, 2);
        }
        stack.cluster["tags"] = json!({ "team": "a" });
        stack.servers()["node_generation"] = 1.into();
        assert_mentions(
            &story.replace_beside(&agent(), &stack, -200).unwrap_err(),
            &["An apply is under way on demo-server"],
        );
        story.report().assert_ready(1, 2);
    });
}
