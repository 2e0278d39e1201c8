//! What only a real subscription can settle, and the plumbing of `make test-live`.

use acceptance_tests::{CLUSTER, Outcome, Scenario, Stack, Workspace, announce, assert_mentions, repository};
use azure::{Azure, Settings};
use serde_json::{Value, json};

/// `scripts/test-live.sh` runs this first.
#[test]
#[ignore = "needs `make test-live`"]
fn assumptions_about_azure_and_rke2_hold() {
    Scenario::new().live_too().run(|tf| {
        // The ARM calls below use this process's own login, which must be the one that Terraform has.
        assert!(tf.is_live(), "run this through `make test-live`");
        let mut stack = Stack::new(1, 0);
        stack.apply(tf);
        let cluster = tf.attributes(CLUSTER);
        announce(&format!("HOLDS: managed Run Command works on a Uniform instance in {}.", cluster["environment"]));
        announce("HOLDS: RKE2 founds a cluster when it is given only the server and client authorities.");

        let mut random = fastrand::Rng::with_seed(1);
        let noise: String = (0..200_000).map(|_| random.alphanumeric()).collect();
        let object = json!({ "apiVersion": "v1", "kind": "ConfigMap",
            "metadata": { "name": "large", "namespace": "default" }, "data": { "noise": noise } });
        stack.cluster["manifests"] = json!({ "large": object.to_string() });
        stack.apply(tf);
        announce("HOLDS: one command carries ctl.sh, its helper and 200 KB of manifests.");

        let id = tf.id(CLUSTER);
        let readers = [(); 3].map(|()| tf.provider(&["status", &id]).spawn());
        readers.into_iter().for_each(|job| assert_mentions(&job.wait().success().stdout, &["1 of 1 nodes are Ready"]));
        announce("HOLDS: three commands that are sent to one VM at once all get their answers.");

        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(probe_arm(&id)).unwrap();
        tf.assert_empty_plan();
    });
}

async fn probe_arm(cluster: &str) -> azure::Result<()> {
    let azure = Azure::new(Settings::default().or_env(|name| std::env::var(name).ok())?);
    let (group, _) = cluster.split_once("/providers/").unwrap();
    let servers = format!("{group}/providers/Microsoft.Compute/virtualMachineScaleSets/demo-server/virtualMachines");
    let is_latest = azure.at(servers).list().await?[0]["properties"]["latestModelApplied"].clone();
    announce(&format!("FOUND: after commands, latestModelApplied is {is_latest}. The provider works with either."));

    let mut balancer = azure.at(cluster).get().await?.unwrap();
    let etag = balancer["etag"].as_str().unwrap().to_owned();
    balancer["tags"]["probe"] = "1".into();
    let written = azure.at(cluster).if_match(Some(&etag)).put(&balancer).await?;
    assert_ne!(written["etag"], *etag, "two applies could both claim the cluster's record");
    balancer["tags"]["probe"] = "2".into();
    let stale = azure.at(cluster).if_match(Some(&etag)).put(&balancer).await;
    assert!(stale.is_err_and(|error| error.is_precondition_failed()), "a stale write of the record was accepted");
    announce("HOLDS: a PUT that changes only tags changes a load balancer's ETag, and the old one is then refused.");
    Ok(())
}

/// Inside the sandbox, whose login stands in for a subscription's.
fn test_live(tf: &Workspace, consent: &str) -> Outcome {
    let (script, tests) = (repository().join("scripts/test-live.sh"), std::env::current_exe().unwrap());
    let command = tf.command(script.to_str().unwrap()).args(&[tests.to_str().unwrap()]);
    command.env("LIVE_TESTS", "refusals::without_a_login").env("CONFIRM", consent).run()
}

#[test]
fn test_live_asks_first_begins_with_the_assumptions_and_cleans_up_after_a_failure() {
    Scenario::new().run(|tf| {
        let (empty, group) = (tf.report(), tf.env("TF_VAR_resource_group_name"));
        let refused = test_live(tf, "").failure();
        assert_mentions(&refused.to_string(), &["costs money", "scale sets", &format!("CONFIRM={group}")]);
        assert_eq!(tf.report().requests.len(), empty.requests.len());

        let passed = test_live(tf, &group).success();
        assert_eq!(passed.stderr.matches("HOLDS: ").count(), 5, "{passed}");
        assert_mentions(passed.stderr.rsplit("HOLDS: ").next().unwrap(), &["NOT RUN: refusals::without_a_login"]);
        let after = tf.report();
        after.assert_nothing_left_since(&empty);

        tf.fault("rke2-exits");
        let failed = test_live(tf, &group).failure();
        assert!(!failed.stderr.contains("NOT RUN"), "it went on after an assumption failed: {failed}");
        let report = tf.report();
        assert!(report.writes_since(&after).iter().any(|write| write.runs("found")));
        report.assert_nothing_left_since(&empty);
        assert_eq!(report.deleted_vaults, [Value::Null; 0]);

        let kept = failed.stdout.lines().find_map(|line| line.strip_prefix("The scenario's files are kept in "));
        std::fs::remove_dir_all(kept.unwrap()).unwrap();
    });
}
