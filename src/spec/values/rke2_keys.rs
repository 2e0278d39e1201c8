//! The keys of RKE2's `config.yaml`, as of v1.36. RKE2 itself only logs a key that it does not know.

/// How RKE2 reads a key's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Flag,
    Number,
    List,
    /// A list whose order means nothing.
    Set,
}

#[derive(Clone, Copy, Debug)]
pub struct Key {
    pub name: &'static str,
    pub kind: Kind,
    pub on_agents: bool,
}

/// The keys that users may set: their kind, whether agents take them too, and their names.
const KEYS: [(Kind, bool, &str); 10] = [
    (
        Kind::Text,
        true,
        "audit-policy-file bind-address cloud-controller-manager-image container-runtime-endpoint default-runtime \
         etcd-image image-credential-provider-bin-dir image-credential-provider-config kube-apiserver-image \
         kube-controller-manager-image kube-proxy-image kube-scheduler-image kubelet-path log pause-image \
         pod-security-admission-config-file resolv-conf runtime-image snapshotter system-default-registry vmodule",
    ),
    (
        Kind::Text,
        false,
        "cluster-domain egress-selector-mode etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-config-secret \
         etcd-s3-endpoint etcd-s3-endpoint-ca etcd-s3-folder etcd-s3-proxy etcd-s3-region etcd-s3-timeout \
         etcd-snapshot-reconcile-interval helm-job-image secrets-encryption-provider service-node-port-range \
         servicelb-namespace write-kubeconfig-group write-kubeconfig-mode write-kubeconfig-name",
    ),
    (
        Kind::Flag,
        true,
        "alsologtostderr debug disable-default-registry-endpoint enable-pprof nonroot-devices protect-kernel-defaults",
    ),
    (
        Kind::Flag,
        false,
        "disable-kube-proxy embedded-registry enable-servicelb etcd-expose-metrics etcd-s3 etcd-s3-insecure \
         etcd-s3-skip-ssl-verify prime secrets-encryption supervisor-metrics tls-san-security",
    ),
    (Kind::Number, true, "lb-server-port v"),
    (Kind::Number, false, "etcd-s3-retention"),
    (
        Kind::List,
        true,
        "airgap-extra-registry cloud-controller-manager-extra-env cloud-controller-manager-extra-mount \
         control-plane-probe-configuration control-plane-resource-limits control-plane-resource-requests \
         etcd-extra-env etcd-extra-mount kube-apiserver-extra-env kube-apiserver-extra-mount \
         kube-controller-manager-extra-env kube-controller-manager-extra-mount kube-proxy-arg kube-proxy-extra-env \
         kube-proxy-extra-mount kube-scheduler-extra-env kube-scheduler-extra-mount kubelet-arg node-external-dns \
         node-internal-dns",
    ),
    (
        Kind::List,
        false,
        "cluster-dns etcd-arg helm-controller-arg ingress-controller kube-apiserver-arg \
         kube-cloud-controller-manager-arg kube-controller-manager-arg kube-scheduler-arg",
    ),
    (Kind::Set, true, "node-label node-taint"),
    (Kind::Set, false, "disable tls-san"),
];

/// The keys that users may not set, by the reason. The single letters are RKE2's short names for others.
const REFUSED: [(&str, &str); 13] = [
    ("token t token-file agent-token agent-token-file", "the provider makes the tokens, and keeps them in the vault"),
    (
        "etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token",
        "it holds a secret, and a VM's custom data is not secret. Use etcd-s3-config-secret",
    ),
    ("server s cluster-init", "the provider decides which server founds the cluster, and where nodes join"),
    ("cluster-reset cluster-reset-restore-path", "it would reset every new server. Use etcd_snapshot_restore"),
    (
        "node-name with-node-id node-name-from-cloud-provider-metadata",
        "a Node must have its VM's host name, by which Azure's cloud controller and the provider find it",
    ),
    ("node-ip i node-external-ip advertise-address", "all the nodes of a scale set would get the same address"),
    ("config c data-dir d write-kubeconfig o", "the provider's scripts on the node rely on RKE2's default paths"),
    (
        "datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile disable-agent disable-apiserver \
         disable-controller-manager disable-etcd disable-scheduler",
        "every server runs the whole control plane, with etcd",
    ),
    (
        "etcd-disable-snapshots etcd-snapshot-compress etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-retention \
         etcd-snapshot-schedule-cron",
        "the provider uploads and restores the snapshots. Use the cluster's etcd attribute",
    ),
    ("cni cluster-cidr service-cidr", "the provider sets it. Use the cluster's network_profile"),
    (
        "cloud-provider-name cloud-provider-config disable-cloud-controller",
        "the provider sets it. Use the cluster's addons.cloud_controller",
    ),
    ("profile selinux", "the host must be prepared for it. Use the cluster's cis_profile or selinux"),
    ("private-registry", "the provider writes that file. Use the cluster's registries"),
];

/// The keys that users may set and all servers must share, each with its default. `cluster-dns` has none that is fixed.
pub const MUST_MATCH: [(&str, &str); 9] = [
    ("cluster-dns", ""),
    ("cluster-domain", "cluster.local"),
    ("disable-kube-proxy", "false"),
    ("egress-selector-mode", "agent"),
    ("embedded-registry", "false"),
    ("enable-servicelb", "false"),
    ("secrets-encryption", "true"),
    ("secrets-encryption-provider", "aescbc"),
    ("supervisor-metrics", "false"),
];

fn keys() -> impl Iterator<Item = Key> {
    KEYS.into_iter()
        .flat_map(|(kind, on_agents, names)| names.split(' ').map(move |name| Key { name, kind, on_agents }))
}

pub fn find(name: &str) -> Option<Key> {
    keys().find(|key| key.name == name)
}

/// Why users may not set this key. Spelt with underscores, RKE2 would ignore it, but a secret would still leak.
pub fn why_refused(name: &str) -> Option<&'static str> {
    let name = name.replace('_', "-");
    REFUSED.into_iter().find(|(names, _)| names.split(' ').any(|refused| refused == name)).map(|(_, why)| why)
}

/// The key of RKE2's that is spelt most like `name`.
pub fn nearest(name: &str) -> &'static str {
    let refused = REFUSED.into_iter().flat_map(|(names, _)| names.split(' '));
    let all = keys().map(|key| key.name).chain(refused).filter(|known| known.len() > 1);
    all.min_by_key(|known| strsim::damerau_levenshtein(name, known)).unwrap_or_default()
}
