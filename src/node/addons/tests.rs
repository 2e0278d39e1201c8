mod rendering;

use super::*;

const GUIDE: &str = include_str!("../../../docs/guides/add-ons.md");

fn everything() -> Addons<'static> {
    Addons {
        cluster_name: "demo",
        kubernetes_minor: 35,
        pod_cidr: "10.42.0.0/16".into(),
        service_cidr: "10.43.0.0/16".into(),
        cloud_controller: true,
        disk_csi: true,
        cluster_autoscaler: true,
        subscription_id: "subscription",
        resource_group: "group",
        identity_client_id: "client",
        ..Addons::default()
    }
}

fn enclosed() -> Addons<'static> {
    let proxy =
        Proxy { http_proxy: None, https_proxy: Some("http://proxy.test:3128".into()), no_proxy: vec![".corp".into()] };
    Addons {
        airgap_artifact_url: Some("https://mirror.test/rke2/"),
        registry: Some("registry.test:5000"),
        trusted_ca_pem: Some("roots"),
        proxy: Some(proxy),
        workload_identity: Some(Webhook { tenant_id: "tenant", cloud_name: "AzureChinaCloud", cis_profile: true }),
        ..everything()
    }
}

fn charts(addons: &Addons) -> Vec<Value> {
    addons.objects().into_iter().filter(|object| object["kind"] == "HelmChart").collect()
}

fn values(chart: &Value) -> Value {
    serde_json::from_str(chart["spec"]["valuesContent"].as_str().unwrap()).unwrap()
}

#[test]
fn each_add_on_can_be_left_out() {
    let (controller, disks, autoscaler) = ("cloud-provider-azure", "azuredisk-csi-driver", "cluster-autoscaler");
    for (addons, expected) in [
        (everything(), vec![controller, disks, "default", autoscaler]),
        (Addons { cloud_controller: false, ..everything() }, vec![disks, "default", autoscaler]),
        (Addons { disk_csi: false, ..everything() }, vec![controller, autoscaler]),
        (Addons { cluster_autoscaler: false, ..everything() }, vec![controller, disks, "default"]),
    ] {
        let names: Vec<Value> = addons.objects().iter().map(|object| object["metadata"]["name"].clone()).collect();
        assert_eq!(names, expected);
    }
}

#[test]
fn charts_bootstrap_and_never_wait_for_a_person() {
    for chart in charts(&everything()) {
        assert_eq!((&chart["spec"]["bootstrap"], &chart["spec"]["failurePolicy"]), (&json!(true), &json!("reinstall")));
    }
}

#[test]
fn a_cni_that_can_pass_iptables_by_gets_a_policy_that_only_denies() {
    let policies = |cni| Addons { cni, ..Addons::default() }.objects();
    assert_eq!((policies(Cni::Canal), policies(Cni::Flannel)), (vec![], vec![]));

    let cilium = &policies(Cni::Cilium)[0]["spec"];
    assert_eq!(cilium["egressDeny"][0], json!({ "toCIDR": ["169.254.169.254/32"] }));
    assert_eq!((&cilium["enableDefaultDeny"]["egress"], cilium.get("egress")), (&json!(false), None));

    let calico = policies(Cni::Calico);
    let rules = calico[1]["spec"]["egress"].as_array().unwrap();
    assert_eq!(rules.iter().map(|rule| &rule["action"]).collect::<Vec<_>>(), ["Deny", "Deny", "Pass"]);
    assert_eq!(rules[0]["destination"], json!({ "nets": ["169.254.169.254/32"] }));
    assert_eq!(calico[1]["spec"]["tier"], calico[0]["metadata"]["name"]);
}

#[test]
fn under_selinux_the_disk_drivers_sidecars_may_reach_its_socket() {
    let own = |addons: &Addons| addons.objects().into_iter().find(|object| object["kind"] == "DaemonSet");
    assert_eq!((own(&everything()), values(&charts(&everything())[1])["linux"].get("enabled")), (None, None));

    let addons = Addons { selinux: true, ..enclosed() };
    assert_eq!(values(&charts(&addons)[1])["linux"]["enabled"], false);
    for container in own(&addons).unwrap()["spec"]["template"]["spec"]["containers"].as_array().unwrap() {
        let context = &container["securityContext"];
        assert!(context["privileged"] == true || context["seLinuxOptions"]["type"] == "spc_t", "{container}");
        let path = container["image"].as_str().unwrap().strip_prefix("registry.test:5000").unwrap();
        assert!(GUIDE.contains(&format!("{path}`")), "the guide lacks {path}");
    }
}

#[test]
fn the_autoscaler_gets_a_custom_clouds_endpoints_under_a_name_that_it_knows() {
    assert_eq!(values(&charts(&everything())[2])["extraEnv"], json!({}));
    let cloud = Cloud { arm_url: "https://arm.test".into(), ..azure::Environment::Public.into() };
    let addons = Addons { custom_cloud: Some(&cloud), ..everything() };
    let values = values(&charts(&addons)[2]);
    let file = json!("/etc/rke2-azure-cloud/cloud.json");
    assert_eq!(values["extraEnv"], json!({ "ARM_CLOUD": "AzureStackCloud", "AZURE_ENVIRONMENT_FILEPATH": file }));
    let name = &values["extraVolumes"][1]["configMap"]["name"];
    let map = addons.objects().into_iter().find(|object| object["metadata"]["name"] == *name).unwrap();
    let endpoints: Value = serde_json::from_str(map["data"]["cloud.json"].as_str().unwrap()).unwrap();
    assert_eq!(endpoints["resourceManagerEndpoint"], "https://arm.test/");
}

#[test]
fn the_cloud_controller_keeps_the_roots_of_its_image() {
    assert_eq!(values(&charts(&everything())[0])["cloudControllerManager"]["caCertDir"], "/var/empty");
}

#[test]
fn images_follow_the_minor_and_a_newer_one_takes_the_newest() {
    for (kubernetes_minor, series) in [(33, "v1.33."), (34, "v1.34."), (35, "v1.35."), (37, "v1.37."), (40, "v1.37.")] {
        let charts = charts(&Addons { kubernetes_minor, ..everything() });
        for (chart, tag) in
            [(0, "/cloudControllerManager/imageTag"), (0, "/cloudNodeManager/imageTag"), (2, "/image/tag")]
        {
            assert!(values(&charts[chart]).pointer(tag).unwrap().as_str().unwrap().starts_with(series), "{tag}");
        }
    }
}

#[test]
fn an_airgap_names_no_public_host() {
    let text = json!(enclosed().objects()).to_string();
    for host in ["github", "mcr.microsoft.com", "registry.k8s.io"] {
        assert!(!text.contains(host), "{host} in {text}");
    }
    assert_eq!(
        charts(&enclosed())[1]["spec"]["chart"],
        "https://mirror.test/rke2/charts/azuredisk-csi-driver-1.34.5.tgz"
    );
}

#[test]
fn the_proxy_and_the_roots_reach_every_controller() {
    let direct = "localhost,127.0.0.1,169.254.169.254,10.43.0.0/16,10.42.0.0/16,.corp";
    let (objects, charts) = (enclosed().objects(), charts(&enclosed()));
    assert_eq!(objects[0]["data"]["trusted.pem"], "roots");
    assert!(charts.iter().all(|chart| chart["spec"]["repoCAConfigMap"]["name"] == objects[0]["metadata"]["name"]));

    assert_eq!(values(&charts[0])["cloudControllerManager"]["replicas"], 0);
    let controller = objects.iter().find(|object| object["kind"] == "Deployment").unwrap();
    let variables = json!([
        { "name": "HTTPS_PROXY", "value": "http://proxy.test:3128" },
        { "name": "NO_PROXY", "value": direct },
        { "name": "SSL_CERT_DIR", "value": ROOTS_FOLDER },
    ]);
    assert_eq!(controller["spec"]["template"]["spec"]["containers"][0]["env"], variables);

    let driver = json!({ "httpProxy": "", "httpsProxy": "http://proxy.test:3128", "noProxy": direct });
    assert_eq!(values(&charts[1])["driver"], driver);
    assert_eq!(values(&charts[1])["linux"]["distro"], "fedora");
    assert_eq!(values(&charts[2])["extraEnv"]["NO_PROXY"], direct);
    assert_eq!(values(&charts[2])["extraVolumeMounts"][1]["mountPath"], ROOTS_FOLDER);
}

#[test]
fn the_guide_lists_what_is_pinned() {
    for chart in [pins::CLOUD_CONTROLLER, pins::DISK_CSI, pins::AUTOSCALER, pins::WORKLOAD_IDENTITY] {
        let url = format!("{}/{}", chart.folder, chart.file());
        assert!(GUIDE.contains(&url), "the guide lacks {url}");
    }
    for minor in 33..=37 {
        let tags = pins::tags(minor);
        let row = format!("| 1.{minor} | `{}` | `{}` |", tags.cloud_controller, tags.autoscaler);
        assert!(GUIDE.contains(&row), "the guide lacks {row}");
    }
}
