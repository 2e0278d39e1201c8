//! Real `kubectl`, with the provider's kubeconfig.

use acceptance_tests::{Outcome, Workspace};
use serde_json::{Value, json};

use super::CLUSTER;

pub struct Kubectl<'a>(pub &'a Workspace<'a>);

impl<'a> Kubectl<'a> {
    #[track_caller]
    pub fn log_in(tf: &'a Workspace<'a>) -> Self {
        tf.write("kubeconfig", tf.provider(&["kubeconfig", &tf.id(CLUSTER)]).run().success().stdout);
        Self(tf)
    }

    /// Demands that a command line, split at its spaces, succeeds.
    #[track_caller]
    pub fn run(&self, line: &str) -> Outcome {
        let words: Vec<_> = line.split(' ').collect();
        self.0.command("kubectl").args(&["--kubeconfig", "kubeconfig"]).args(&words).run().success()
    }

    #[track_caller]
    pub fn get(&self, what: &str) -> Value {
        self.run(&format!("get {what} --output=json")).json()
    }

    #[track_caller]
    pub fn names(&self, what: &str) -> Vec<String> {
        let listed = self.run(&format!("get {what} --ignore-not-found --output=name")).stdout;
        listed.lines().filter_map(|line| Some(line.split_once('/')?.1.to_owned())).collect()
    }

    #[track_caller]
    pub fn apply(&self, objects: &[Value]) {
        self.0.write("objects.json", json!({ "apiVersion": "v1", "kind": "List", "items": objects }).to_string());
        self.run("apply --validate=false --filename=objects.json");
    }

    #[track_caller]
    pub fn wait(&self, condition: &str, what: &str) {
        self.run(&format!("wait --timeout=120s --for={condition} {what}"));
    }

    /// Runs the Deployment `web`, under a budget that keeps `minimum` of its pods.
    #[track_caller]
    pub fn deploy_web(&self, replicas: usize, minimum: usize) {
        let (metadata, labels) = (json!({ "name": "web" }), json!({ "app": "web" }));
        let selector = json!({ "matchLabels": labels });
        let pod = json!({
            "containers": [{ "name": "web", "image": "web" }],
            "tolerations": [{ "key": "CriticalAddonsOnly", "operator": "Exists" }],
        });
        let template = json!({ "metadata": { "labels": labels }, "spec": pod });
        let deployment = json!({ "replicas": replicas, "selector": selector, "template": template });
        let budget = json!({ "minAvailable": minimum, "selector": selector });
        self.apply(&[
            json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": deployment }),
            json!({ "apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "metadata": metadata, "spec": budget }),
        ]);
        self.wait(&format!("jsonpath={{.status.currentHealthy}}={replicas}"), "poddisruptionbudget/web");
    }
}
