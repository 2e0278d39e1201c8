//! Where the two Azure charts would put their controllers, judged from a HelmChart's values without rendering it.

use std::collections::BTreeMap;

use sandbox_azure::json::{items, text};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::encoding::{from_base64, gunzip};
use crate::labels::{CONTROL_PLANE, Taint, UNINITIALIZED};
use crate::yaml;

/// The charts that have a stand-in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Addon {
    CloudController,
    DiskDriver,
}

/// One of those charts, as a HelmChart installs it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    pub addon: Addon,
    /// The host from which the chart is downloaded. With none, the HelmChart embeds it.
    pub source: Option<String>,
    /// Where the Job that installs it can run.
    pub job: Placement,
    /// Where its controller can run.
    pub controller: Placement,
    pub cluster_name: String,
    /// Whether the node manager, which initialises Nodes, is installed too.
    pub node_manager: bool,
}

/// What a pod asks of a node.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    /// Labels that the node must have, with this value if one is given.
    selector: BTreeMap<String, Option<String>>,
    tolerations: Vec<Value>,
}

impl Placement {
    /// That of the Job of a HelmChart with `bootstrap: true`, such as the CNI's.
    pub fn bootstrap_job() -> Self {
        let keys = [
            "node.kubernetes.io/not-ready",
            UNINITIALIZED,
            "CriticalAddonsOnly",
            "node-role.kubernetes.io/etcd",
            CONTROL_PLANE,
        ];
        Self {
            selector: [(CONTROL_PLANE.into(), Some("true".into()))].into(),
            tolerations: keys.map(|key| json!({ "key": key, "operator": "Exists" })).into(),
        }
    }

    /// That of a pod that asks for no label.
    pub fn tolerating(tolerations: &[Value]) -> Self {
        Self { selector: BTreeMap::new(), tolerations: tolerations.to_vec() }
    }

    /// Whether the scheduler would put the pod on such a node.
    pub fn fits(&self, labels: &BTreeMap<String, String>, taints: &[Taint]) -> bool {
        let has = |(key, wanted): (&String, &Option<String>)| {
            labels.get(key).is_some_and(|value| wanted.as_ref().is_none_or(|wanted| wanted == value))
        };
        self.selector.iter().all(has) && taints.iter().all(|taint| taint.is_tolerated(&self.tolerations))
    }
}

impl Chart {
    /// Reads a HelmChart, if it installs one of the two charts. Values that Helm would refuse are an error.
    pub fn from_object(object: &Value) -> anyhow::Result<Option<Self>> {
        let spec = &object["spec"];
        let name = embedded_name(text(&spec["chartContent"])).unwrap_or_else(|| text(&spec["chart"]).to_owned());
        let (addon, section) = match object["kind"] == "HelmChart" {
            true if name.contains("cloud-provider-azure") => (Addon::CloudController, "cloudControllerManager"),
            true if name.contains("azuredisk-csi-driver") => (Addon::DiskDriver, "controller"),
            _ => return Ok(None),
        };
        let mut values = defaults(addon);
        merge(&mut values, yaml::mapping(text(&spec["valuesContent"]))?);
        if spec["values"].is_object() {
            merge(&mut values, spec["values"].clone());
        }
        for (path, value) in spec["set"].as_object().into_iter().flatten() {
            let path = path.replace("\\.", "\0");
            merge(
                &mut values,
                path.rsplit('.').fold(value.clone(), |value, key| json!({ key.replace('\0', "."): value })),
            );
        }

        let pod = &values[section];
        let mut selector = BTreeMap::new();
        for (key, value) in pod["nodeSelector"].as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
        {
            anyhow::ensure!(value.is_string(), "{section}.nodeSelector: the value of {key} is not a string");
            selector.insert(key.clone(), Some(text(value).to_owned()));
        }
        if pod["runOnControlPlane"] == true {
            selector.entry(CONTROL_PLANE.into()).or_default();
        }
        let source = [&spec["repo"], &spec["chart"]].into_iter().find_map(|url| url::Url::parse(text(url)).ok());
        Ok((pod["enabled"] != false).then(|| Self {
            addon,
            source: source.filter(|_| spec["chartContent"].is_null()).and_then(|url| url.host_str().map(String::from)),
            job: if spec["bootstrap"] == true { Placement::bootstrap_job() } else { Placement::default() },
            controller: Placement { selector, tolerations: items(&pod["tolerations"]).to_vec() },
            cluster_name: yaml::to_flag(&values["infra"]["clusterName"]),
            node_manager: values["cloudNodeManager"]["enabled"] != false,
        }))
    }
}

/// The values of the published charts that bear on scheduling and naming.
fn defaults(addon: Addon) -> Value {
    let tolerate = |key, effect| json!({ "key": key, "operator": "Exists", "effect": effect });
    match addon {
        Addon::CloudController => json!({
            "infra": { "clusterName": "kubernetes" },
            "cloudControllerManager": {
                "nodeSelector": { CONTROL_PLANE: "" },
                "tolerations": [tolerate(CONTROL_PLANE, "NoSchedule"), tolerate("node-role.kubernetes.io/etcd", "NoExecute")],
            },
        }),
        Addon::DiskDriver => json!({
            "controller": {
                "tolerations": [tolerate(CONTROL_PLANE, "NoSchedule"), tolerate("CriticalAddonsOnly", "NoSchedule")],
            },
        }),
    }
}

/// Helm merges mappings and replaces everything else.
pub fn merge(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter().for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// The top folder of a packaged chart, which is its name.
fn embedded_name(content: &str) -> Option<String> {
    let archive = gunzip(&from_base64(content).ok()?).ok()?;
    String::from_utf8(archive.into_iter().take_while(|byte| !b"/\0".contains(byte)).collect()).ok()
}
