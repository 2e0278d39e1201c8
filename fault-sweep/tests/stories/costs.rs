//! What an operation costs in requests. `make bench` measures time and memory.

use fault_sweep::{NEXT_VERSION, Stack, Story, story, story_with};

#[test]
fn a_plan_without_changes_takes_twenty_requests() {
    story(|story| {
        story.apply(&Stack::new(3, 2));
        let before = story.report().requests.len();
        story.assert_empty_plan();
        let requests = story.report().requests.split_off(before);
        let to_arm = requests.iter().filter(|it| it.caller == "client" && it.url.contains("//management."));
        let urls = Vec::from_iter(to_arm.map(|request| &request.url));
        assert_eq!(urls.len(), 20, "{urls:#?}");
    });
}

/// The client's requests to Azure Resource Manager, and the Run Commands among them.
fn cost(story: &Story, stack: &Stack) -> (usize, usize) {
    let before = story.report().requests.len();
    story.apply_only(story.plan(stack));
    let mut requests = story.report().requests.split_off(before);
    requests.retain(|it| it.caller == "client" && it.url.contains("//management."));
    let commands = requests.iter().filter(|it| it.method == "PUT" && it.url.contains("/runCommands/")).count();
    (requests.len(), commands)
}

#[test]
fn three_servers_and_three_agents_take_few_commands_and_requests() {
    story_with(0, Some(1.0), |story| {
        let mut stack = Stack::new(3, 3);
        let create = cost(story, &stack);
        let report = story.report();
        let mut commands = report.requests.iter().filter(|it| it.url.contains("/runCommands/"));
        assert!(commands.all(|it| it.path().contains("/demo-server/")), "an agent that boots well needs no command");
        stack.cluster["rke2_version"] = NEXT_VERSION.into();
        let upgrade = cost(story, &stack);
        assert!(create.1 <= 12 && upgrade.1 <= 32 && upgrade.0 <= 1000, "{create:?} {upgrade:?}");
    });
}
