//! Our values, as Helm renders them with the published charts. Run this whenever a pin or a value changes.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use super::{Addons, GUIDE, charts, enclosed, everything, on_servers, server_tolerations, values};

/// Every object that the add-ons become.
fn render(addons: &Addons) -> Vec<Value> {
    let mut objects = addons.objects();
    for chart in charts(addons) {
        objects.extend(serde_saphyr::from_multiple::<Value>(&helm(addons, &chart, &values(&chart))).unwrap());
    }
    objects
}

fn helm(addons: &Addons, chart: &Value, values: &Value) -> String {
    let folder = env::var("ADDON_CHARTS").expect("ADDON_CHARTS must name a folder with the charts' archives");
    let archive = Path::new(&folder).join(chart["spec"]["chart"].as_str().unwrap().rsplit('/').next().unwrap());
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, values.to_string()).unwrap();
    let mut helm = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/bin/helm"));
    helm.args(["template", chart["metadata"]["name"].as_str().unwrap(), "--namespace=kube-system"]).arg(archive);
    helm.arg(format!("--kube-version=1.{}.0", addons.kubernetes_minor)).arg("--values").arg(file.path());
    let output = helm.output().expect("run `scripts/install-tools.sh nodes` first");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// The JSON pointer of each value that is not a mapping.
fn leaves(value: &Value, path: &str) -> Vec<String> {
    let Some(members) = value.as_object() else { return vec![path.to_owned()] };
    members.iter().flat_map(|(key, member)| leaves(member, &format!("{path}/{}", key.replace('/', "~1")))).collect()
}

#[test]
#[ignore = "NOT RUN: it needs the published charts in ADDON_CHARTS. See CONTRIBUTING.md"]
fn controllers_run_on_servers_with_the_images_that_the_guide_lists() {
    for kubernetes_minor in 33..=37 {
        let variants = [everything(), enclosed(), Addons { selinux: true, ..enclosed() }];
        for addons in variants.map(|addons| Addons { kubernetes_minor, ..addons }) {
            let mut controllers = 0;
            for object in render(&addons).iter().filter(|object| object["spec"]["replicas"] != 0) {
                let (name, pod) = (&object["metadata"]["name"], &object["spec"]["template"]["spec"]);
                if object["kind"] == "Deployment" {
                    controllers += 1;
                    let role = "node-role.kubernetes.io/control-plane";
                    assert_eq!(pod["nodeSelector"][role], on_servers()[role], "{name}");
                    assert_eq!(pod["tolerations"], server_tolerations(), "{name}");
                }
                for container in pod["containers"].as_array().into_iter().flatten() {
                    let calls_azure = name != "azure-wi-webhook-controller-manager";
                    assert_eq!(pod["hostNetwork"] == true, calls_azure, "whether {name} reaches the metadata service");
                    let image = container["image"].as_str().unwrap();
                    let (registry, path) = image.split_once('/').unwrap();
                    let (repository, tag) = path.split_once(':').unwrap();
                    let row =
                        GUIDE.lines().find(|line| line.starts_with(&format!("| 1.{kubernetes_minor} |"))).unwrap();
                    let tagged_by_row = GUIDE.contains(&format!("/{repository}`")) && row.contains(&format!("`{tag}`"));
                    assert!(GUIDE.contains(&format!("/{path}`")) || tagged_by_row, "the guide lacks {image}");
                    assert!(addons.registry.map_or(GUIDE.contains(registry), |own| own == registry), "{image}");
                }
            }
            assert_eq!(controllers, 3 + usize::from(addons.workload_identity.is_some()));
        }
    }
}

/// Helm ignores a misspelt key without a word.
#[test]
#[ignore = "NOT RUN: it needs the published charts in ADDON_CHARTS. See CONTRIBUTING.md"]
fn the_charts_read_every_value_that_we_set() {
    let addons = enclosed();
    for chart in charts(&addons) {
        let rendered = helm(&addons, &chart, &values(&chart));
        for path in leaves(&values(&chart), "") {
            let mut altered = values(&chart);
            let value = altered.pointer_mut(&path).unwrap();
            *value = match &*value {
                Value::Bool(on) => (!on).into(),
                Value::Array(_) => ["altered"].into(),
                _ => "altered".into(),
            };
            assert!(helm(&addons, &chart, &altered) != rendered, "{} ignores {path}", chart["metadata"]["name"]);
        }
    }
}
