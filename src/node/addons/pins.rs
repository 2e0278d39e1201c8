//! The versions that we install.

pub struct Chart {
    pub name: &'static str,
    version: &'static str,
    /// Where its makers publish the archive.
    pub folder: &'static str,
}

impl Chart {
    pub fn file(&self) -> String {
        format!("{}-{}.tgz", self.name, self.version)
    }
}

pub const CLOUD_CONTROLLER: Chart = Chart {
    name: "cloud-provider-azure",
    version: "1.36.0",
    folder: "https://raw.githubusercontent.com/kubernetes-sigs/cloud-provider-azure/master/helm/repo",
};

/// One driver serves every minor, and its chart pins its images.
pub const DISK_CSI: Chart = Chart {
    name: "azuredisk-csi-driver",
    version: "1.34.5",
    folder: "https://raw.githubusercontent.com/kubernetes-sigs/azuredisk-csi-driver/master/charts/v1.34.5",
};

/// The images of that chart's pod on each node.
pub const DISK_DRIVER: &str = "azuredisk-csi:v1.34.5";
pub const DISK_REGISTRAR: &str = "csi-node-driver-registrar:v2.17.0";
pub const DISK_PROBE: &str = "livenessprobe:v2.19.0";

pub const AUTOSCALER: Chart = Chart {
    name: "cluster-autoscaler",
    version: "9.59.0",
    folder: "https://github.com/kubernetes/autoscaler/releases/download/cluster-autoscaler-chart-9.59.0",
};

/// Its chart pins its image.
pub const WORKLOAD_IDENTITY: Chart = Chart {
    name: "workload-identity-webhook",
    version: "1.6.0",
    folder: "https://azure.github.io/azure-workload-identity/charts",
};

/// The image tags that follow Kubernetes's minor version.
pub struct Tags {
    pub cloud_controller: &'static str,
    pub autoscaler: &'static str,
}

pub fn tags(kubernetes_minor: u32) -> Tags {
    let (cloud_controller, autoscaler) = match kubernetes_minor {
        ..=33 => ("v1.33.12", "v1.33.5"),
        34 => ("v1.34.9", "v1.34.4"),
        35 => ("v1.35.4", "v1.35.2"),
        36 => ("v1.36.2", "v1.36.1"),
        37.. => ("v1.37.0", "v1.37.0"),
    };
    Tags { cloud_controller, autoscaler }
}
