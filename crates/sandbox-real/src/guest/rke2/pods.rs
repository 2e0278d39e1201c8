//! Static pods. Each is a transient service, because like a container it runs on when RKE2 stops.

use std::path::Path;

use sandbox_nodes::api_server::audit::SILENT_POLICY;
use sandbox_nodes::api_server::{Arguments, audit_policy_file};
use sandbox_nodes::bootstrap::{ENCRYPTION_CONFIG, SERVER};
use sandbox_nodes::encoding::sha256;

use super::credentials::{kubeconfig_path, tls};
use super::settings::Settings;
use crate::guest::systemd::unit::quote;
use crate::guest::systemd::{Verb, ask, run};
use crate::{files, layout};

pub const ALL: [&str; 4] = ["kube-scheduler", "kube-controller-manager", "kube-apiserver", "etcd"];

/// The controllers that workloads, drains, volumes and dead nodes need. The others would only cost time.
const CONTROLLERS: &str = "deployment,replicaset,daemonset,statefulset,job,disruption,garbagecollector,podgc,namespace,\
    serviceaccount,serviceaccount-token,root-ca-cert-publisher,clusterrole-aggregation,nodeipam,nodelifecycle,taint-eviction-controller,\
    persistentvolume-binder,pvc-protection,pv-protection";

/// Many servers share few cores, so Go is told to trade memory for processor time.
const GO_SETTINGS: &str = "Environment=GOGC=400";

/// Open while RKE2 runs.
pub const SOCKET: &str = "/run/k3s/containerd/containerd.sock";
/// The API server's own way in. It opens over a hundred connections as it starts, and with TLS their handshakes take
/// three quarters of that start. Peers and every other client use TLS, as in RKE2.
pub const API_SERVER_URL: &str = "http://127.0.0.1:2378";

pub fn unit(pod: &str) -> String {
    format!("cri-containerd-{pod}")
}

/// Runs a pod with our flags and the user's. One that already runs with the same flags and files is left alone.
pub async fn start(settings: &Settings, pod: &str, flags: Vec<String>) -> anyhow::Result<()> {
    launch(pod, &Arguments::merge(&flags, &settings.config.list(&format!("{pod}-arg")))).await
}

async fn launch(pod: &str, arguments: &Arguments) -> anyhow::Result<()> {
    let command: Vec<_> = std::iter::once(layout::program(pod)).chain(arguments.command_line()).collect();
    let hash = format!("Environment=FILE_HASH={}", file_hash(&command));
    let service = ["Restart=always", "RestartSec=20", "TimeoutStopSec=1", GO_SETTINGS, &hash].map(str::to_owned);
    // RKE2 gives every static pod its proxy. Here only the API server calls out, for an issuer's keys.
    let proxy = std::env::vars().filter(|(name, _)| pod == "kube-apiserver" && name.to_lowercase().contains("proxy"));
    let proxy = proxy.map(|(name, value)| format!("Environment={}", quote(&format!("{name}={value}"))));
    let (unit, text) = (unit(pod), run::service(&command, service.into_iter().chain(proxy)));
    let old = files::read(run::path(&unit)).unwrap_or_default();
    // The flags with which etcd founded or joined count only at its first start.
    let is_same = old == text || pod == "etcd" && old.contains(&hash) && is_running(pod).await?;
    let verb = if is_same { Verb::Start } else { Verb::Restart };
    files::write(run::path(&unit), text, 0o600)?;
    ask(verb, &unit, true).await.map(drop)
}

/// Of the files that a pod's flags name, but for its log, and the encryption configuration, which it reloads.
fn file_hash(command: &[String]) -> String {
    let flags = command.iter().filter_map(|flag| flag.split_once('='));
    let named = flags.filter(|(flag, _)| !["--encryption-provider-config", "--audit-log-path"].contains(flag));
    sha256(named.filter_map(|(_, path)| files::read(path).ok()).collect::<String>())
}

pub async fn is_running(pod: &str) -> anyhow::Result<bool> {
    Ok(ask(Verb::Show, &unit(pod), true).await?.pid != 0)
}

pub async fn stop_all() {
    let units = ALL.map(unit);
    // A pod that never ran cannot be stopped, and need not be.
    futures::future::join_all(units.iter().map(|unit| ask(Verb::Stop, unit, true))).await;
}

pub async fn start_api_server(settings: &Settings) -> anyhow::Result<()> {
    let mut flags = vec![
        format!("advertise-address={}", settings.address),
        format!("service-cluster-ip-range={}", settings.range("service-cidr", "10.43.0.0/16")),
        "allow-privileged=true".into(),
        "authorization-mode=Node,RBAC".into(),
        "enable-admission-plugins=NodeRestriction".into(),
        format!("etcd-servers={}", API_SERVER_URL),
        format!("encryption-provider-config={SERVER}/{ENCRYPTION_CONFIG}"),
        "encryption-provider-config-automatic-reload=true".into(),
        "profiling=false".into(),
        // These two shorten the start, and change no answer.
        "enable-priority-and-fairness=false".into(),
        "watch-cache=false".into(),
    ];
    let paths = [
        ("client-ca-file", "client-ca.crt"),
        ("tls-cert-file", "serving-kube-apiserver.crt"),
        ("tls-private-key-file", "serving-kube-apiserver.key"),
        ("service-account-key-file", "service.key"),
        ("service-account-signing-key-file", "service.current.key"),
    ];
    flags.extend(paths.map(|(flag, file)| format!("{flag}={}", tls(file))));
    flags.push(format!("admission-control-config-file={}", pod_security(settings)?));
    if let Some(path) = audit_policy_file(&settings.config).filter(|path| !Path::new(path).exists()) {
        files::write(path, SILENT_POLICY, 0o600)?;
    }
    launch("kube-apiserver", &Arguments::of_api_server(&settings.config, settings.release, &flags)).await
}

/// The path of the Pod Security defaults: the user's file, or ours for the profile.
fn pod_security(settings: &Settings) -> anyhow::Result<String> {
    if let Some(path) = settings.text("pod-security-admission-config-file") {
        return Ok(path);
    }
    let level = if settings.text("profile").as_deref() == Some("cis") { "restricted" } else { "privileged" };
    let config = serde_json::json!({
        "apiVersion": "apiserver.config.k8s.io/v1",
        "kind": "AdmissionConfiguration",
        "plugins": [{ "name": "PodSecurity", "configuration": {
            "apiVersion": "pod-security.admission.config.k8s.io/v1",
            "kind": "PodSecurityConfiguration",
            "defaults": { "enforce": level },
            "exemptions": { "namespaces": ["kube-system", "compliance-operator-system", "tigera-operator"] },
        }}],
    });
    let path = "/etc/rancher/rke2/rke2-pss.yaml";
    files::write(path, config.to_string(), 0o600)?;
    Ok(path.into())
}

pub async fn start_controllers(settings: &Settings) -> anyhow::Result<()> {
    let common = |component| {
        let flags = [
            "secure-port=0",
            "profiling=false",
            "leader-elect-lease-duration=15s",
            "leader-elect-renew-deadline=12s",
            "leader-elect-retry-period=3s",
        ];
        [&flags.map(str::to_owned)[..], &[format!("kubeconfig={}", kubeconfig_path(component))]].concat()
    };
    start(settings, "kube-scheduler", common("scheduler")).await?;
    let own = vec![
        format!("controllers={CONTROLLERS}"),
        format!("cluster-cidr={}", settings.range("cluster-cidr", "10.42.0.0/16")),
        format!("root-ca-file={}", tls("server-ca.crt")),
        format!("service-account-private-key-file={}", tls("service.current.key")),
        "allocate-node-cidrs=true".into(),
        "node-monitor-grace-period=40s".into(),
        "node-monitor-period=2s".into(),
    ];
    start(settings, "kube-controller-manager", [common("controller"), own].concat()).await
}
