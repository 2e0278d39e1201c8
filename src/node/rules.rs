//! The rules of a configuration that can be checked only on what it turns into: custom data, and Kubernetes objects.
//! Like those of `spec`, each is silent about what is not known yet.

use std::collections::BTreeMap;

use serde_json::Value;
use tfplugin::{Diagnostics, Draft, Object, Path};

use super::references::vault_secrets;
use super::{ServerFiles, check_size, gzip, sign_in, workloads};
use crate::spec::{
    AuditLog, CertificateBundle, Cluster, Cni, NodePool, NodeSettings, Rke2Config, Role, Rules, Version,
};

/// The release that each add-on is installed as.
const ADDON_CHARTS: [(&str, &str); 3] = [
    ("addons.cloud_controller", "cloud-provider-azure"),
    ("addons.disk_csi", "azuredisk-csi-driver"),
    ("addons.cluster_autoscaler", "cluster-autoscaler"),
];

/// The first releases whose Cilium leaves Multus in place, by <https://docs.rke2.io/networking/multus_sriov>.
const CILIUM_SHARES_FROM: [&str; 2] = ["v1.33.6+rke2r1", "v1.34.2+rke2r1"];

/// After gzip. They must fit a scale set's user data too, beside the other settings.
const MAX_ROOTS_BYTES: usize = 44_000;

pub fn validate_cluster(draft: &Draft<Cluster>, found: &mut Diagnostics) {
    let mut rules = Rules { draft, found };
    let settings = rules.known_settings();
    let files = ServerFiles {
        audit_log: rules.get::<Option<AuditLog>>("audit_log").flatten(),
        // Its id is often unknown until the replica is made.
        replica: !draft.is_null("etcd.replica_statestore_id") && rules.is_given("etcd"),
        sign_in: rules.is_given("entra_id"),
        etcd_disk_size_gb: rules.get::<Option<u32>>("control_plane.etcd_disk_size_gb").flatten(),
    };
    match settings.trusted_ca_pem.as_ref().map(check_roots) {
        Some(Err(too_large)) => rules.refuse("trusted_ca_pem", too_large),
        _ => custom_data(&mut rules, &"control_plane".into(), Role::Server, &settings, &files),
    }
    objects(&mut rules);
}

pub fn validate_pool(draft: &Draft<NodePool>, found: &mut Diagnostics) {
    let mut rules = Rules { draft, found };
    let settings = rules.known_settings();
    custom_data(&mut rules, &Path::default(), Role::Agent, &settings, &ServerFiles::default());
}

fn check_roots(roots: &CertificateBundle) -> Result<(), String> {
    match gzip(Value::from(roots.as_str()).to_string().as_bytes()).len() {
        ..=MAX_ROOTS_BYTES => Ok(()),
        size => Err(format!(
            "The {} certificates compress to {size} bytes, and Azure leaves room for {MAX_ROOTS_BYTES}, which is about \
             50. Leave out the public authorities, which the image trusts already, and the intermediates that servers \
             send themselves. Or keep those that a node needs in order to boot, and add the rest in pre_userdata.",
            roots.matches("-----BEGIN ").count()
        )),
    }
}

/// Blames the longest text for custom data that is too large.
fn custom_data<M: Object>(
    rules: &mut Rules<'_, M>,
    base: &Path,
    role: Role,
    settings: &NodeSettings,
    files: &ServerFiles,
) {
    fn size(text: Option<&impl ToString>) -> usize {
        text.map_or(0, |text| text.to_string().len())
    }
    let machine = rules.known_machine(base);
    let Err(too_large) = check_size(role, &machine, settings, files) else { return };
    let roots = if role == Role::Server { "trusted_ca_pem" } else { "cluster_data" };
    let texts = [
        (size(settings.trusted_ca_pem.as_ref()), roots.into()),
        (size(files.audit_log.as_ref().and_then(|log| log.policy.as_ref())), "audit_log.policy".into()),
        (size(machine.rke2_config.as_ref()), base.attribute("rke2_config")),
        (size(machine.post_userdata.as_ref()), base.attribute("post_userdata")),
        (size(machine.pre_userdata.as_ref()), base.attribute("pre_userdata")),
    ];
    rules.refuse(texts.into_iter().max_by_key(|(size, _)| *size).unwrap_or_default().1, too_large);
}

fn objects(rules: &mut Rules<'_, Cluster>) {
    let manifests: BTreeMap<_, _> = rules.get("manifests").unwrap_or_default();
    let charts = rules.get("helm_charts").unwrap_or_default();
    let path = if manifests.is_empty() { "helm_charts" } else { "manifests" };
    let secrets = vault_secrets(&rules.get("secrets").unwrap_or_default(), &charts);
    let secrets = secrets.iter().map(|secret| (secret.entry.clone(), secret.object(&Default::default())));
    let mut seen = BTreeMap::new();
    for (entry, object) in workloads::by_entry(&manifests, &charts).chain(secrets) {
        let name = workloads::describe(&object);
        let is_rke2s = object["metadata"]["name"].as_str().is_some_and(|name| name.starts_with("rke2-"));
        if object["kind"] == "HelmChartConfig" && is_rke2s && object["metadata"]["namespace"] != "kube-system" {
            rules.warn(
                &entry,
                format!("{name} has no effect outside its chart's namespace. Add `namespace: kube-system`."),
            );
        }
        // Files that each bring their Namespace along agree, and kubectl takes them.
        let (first, earlier) = seen.entry(name.clone()).or_insert_with(|| (entry.clone(), object.clone()));
        if *earlier != object {
            let detail =
                format!("{name} is given twice, in {first} and in {entry}, and each would undo the other. Keep one.");
            rules.refuse(if entry.overlaps(&"secrets".into()) { "secrets" } else { path }, detail);
        }
    }
    for (addon, chart) in ADDON_CHARTS {
        let ours = format!("HelmChart.helm.cattle.io kube-system/{chart}");
        if rules.is(addon, true) && seen.contains_key(&ours) {
            rules.refuse(addon, format!("This add-on is {ours}, which you give too. Turn it off, or drop yours."));
        }
    }
    let admins = format!("ClusterRoleBinding.rbac.authorization.k8s.io {}", sign_in::ADMINS_BINDING);
    let webhook = "HelmChart.helm.cattle.io kube-system/workload-identity-webhook".to_owned();
    for (setting, ours) in [("entra_id", admins), ("workload_identity", webhook)] {
        if rules.is_given(setting) && seen.contains_key(&ours) {
            rules.refuse(setting, format!("It brings {ours}, which you give too. Drop yours."));
        }
    }
    let objects = workloads::objects(&manifests, &charts);
    if !rules.draft.is_unknown("manifests") && !objects.iter().any(workloads::shapes_network) {
        unconfigured_network(rules);
    }
    if let Err(too_large) = workloads::check_size(&objects) {
        rules.refuse(path, too_large);
    }
}

/// What needs values for the network's chart. These are warnings, since a hook may write them into RKE2's folder.
fn unconfigured_network(rules: &mut Rules<'_, Cluster>) {
    let path = "control_plane.rke2_config";
    if rules.get::<Rke2Config>(path).is_some_and(|config| config.is_on("disable-kube-proxy")) {
        let detail = "Without kube-proxy, no node turns Ready until the network plugin is told to take its place. For \
                      Cilium, put a HelmChartConfig named rke2-cilium, in kube-system, in manifests, with the values \
                      `kubeProxyReplacement: true`, `k8sServiceHost: localhost` and `k8sServicePort: 6443`.";
        rules.warn(path, detail);
    }
    let path = "network_profile.multus_enabled";
    let is_exclusive = |version: Version| {
        let fixed = CILIUM_SHARES_FROM.map(|text| text.parse::<Version>().expect("it is a version"));
        fixed.into_iter().any(|fixed| version.minor() == fixed.minor() && version < fixed)
    };
    if rules.is(path, true)
        && rules.is("network_profile.cni", Cni::Cilium)
        && rules.get("rke2_version").is_some_and(is_exclusive)
    {
        let detail = format!(
            "This release's Cilium turns every other network plugin off. Use {} or later, or put a HelmChartConfig \
             named rke2-cilium, in kube-system, in manifests, with the values `cni: {{ exclusive: false }}`.",
            CILIUM_SHARES_FROM.join(", ")
        );
        rules.warn(path, detail);
    }
}
