//! The manual says what is so: its reference examples apply, and its messages are the provider's.

use std::fs;
use std::path::{Path, PathBuf};

use acceptance_tests::{Scenario, Tool, Workspace, repository};
use serde_json::Value;

/// Every file with this extension under a folder of the repository, with its text.
pub fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(repository().join(folder)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push((path.clone(), fs::read_to_string(path).unwrap()));
        }
    }
    found
}

fn page(name: &str) -> String {
    fs::read_to_string(repository().join(name)).expect(name)
}

/// Those in the state, of which there must be one for each of our resources.
#[track_caller]
pub fn identities(tf: &Workspace) -> Vec<Value> {
    let state = tf.state();
    let is_ours = |it: &&Value| it["mode"] == "managed" && it["type"].as_str().unwrap().starts_with("rke2_");
    let ours = state["resources"].as_array().unwrap().iter().filter(is_ours);
    let found = Vec::from_iter(ours.map(|resource| resource["instances"][0]["identity"].clone()));
    assert!(found.len() >= 3 && found.iter().all(|identity| identity["subscription_id"].is_string()), "{found:?}");
    found
}

#[test]
fn the_reference_examples_apply_and_import_as_their_pages_say() {
    Scenario::new().tool(Tool::Terraform).run(|tf| {
        tf.example("reference");
        tf.apply();
        tf.report().assert_ready(3, 2);
        assert_eq!(tf.output("host"), tf.attributes("rke2_cluster.example")["host"]);
        assert_eq!(tf.attributes("data.rke2_cluster_health.example")["ready_nodes"], 5);

        // Each page ends with a block for its identity and one for its id.
        for from_last in [0, 1] {
            let blocks = ["statestore", "cluster", "nodepool"].map(|name| {
                let page = page(&format!("docs/resources/{name}.md"));
                let block = page.rsplit("```terraform\n").nth(from_last).unwrap();
                block.split("```").next().unwrap().to_owned()
            });
            let vault = tf.attributes("rke2_statestore.example")["vault_name"].clone();
            let blocks = (blocks.concat())
                .replace("SUBSCRIPTION_ID", &tf.env("ARM_SUBSCRIPTION_ID"))
                .replace("GROUP_NAME", &tf.env("TF_VAR_resource_group_name"))
                .replace("VAULT_NAME", vault.as_str().unwrap())
                .replace("STATESTORE_NAME", "example")
                .replace("CLUSTER_NAME", "example")
                .replace("POOL_NAME", "batch");
            let colleague = tf.another(Tool::Terraform);
            colleague.example("reference");
            colleague.write("import.tf", blocks);
            let imports = ["cluster", "nodepool", "statestore"].map(|name| format!("import rke2_{name}.example"));
            // The example of an action has a resource that is only in the state.
            assert_eq!(colleague.plan().changes(), [&imports[..], &["create terraform_data.release".into()]].concat());
            colleague.apply();
            assert_eq!(identities(&colleague), identities(tf));
        }
    });
}

/// Its headings and the first cells of its tables quote messages, with a word in capitals for each part that varies.
#[test]
fn the_troubleshooting_guide_quotes_real_messages() {
    let folders = ["src", "crates/azure/src", "crates/lifecycle/src", "crates/tfplugin/src"];
    let sources = folders.into_iter().flat_map(|folder| files(folder, "rs")).chain(files("src", "sh"));
    let code: Vec<_> = sources.filter(|(path, _)| !path.iter().any(|part| part == "tests")).collect();
    let words = code.iter().flat_map(|(_, text)| text.split_whitespace()).filter(|word| *word != "\\");
    let code = words.collect::<Vec<_>>().join(" ");

    let guide = page("docs/guides/troubleshooting.md");
    let ours = guide.split("\n## From Terraform itself").next().unwrap();
    let cells = ours.lines().filter_map(|line| line.strip_prefix("| \"")?.split("\" |").next());
    let quotes: Vec<_> = ours.lines().filter_map(|line| line.strip_prefix("### ")).chain(cells).collect();
    assert!(quotes.len() > 30, "the guide has another form: {quotes:?}");
    let placeholders = ["NAME", "RESOURCE", "OPERATION", "ATTRIBUTE", "VERSION", "COUNT"];
    let is_real = |quote: &&str| {
        let marked = placeholders.iter().fold((*quote).to_owned(), |text, word| text.replace(word, "\n"));
        marked.lines().all(|part| code.contains(part))
    };
    let unknown: Vec<_> = quotes.into_iter().filter(|quote| !is_real(quote)).collect();
    assert!(unknown.is_empty(), "the provider never says {unknown:#?}");
}
