//! The Helm charts that users give a cluster.

use tfplugin::Object;

use super::node_settings::registry_user;
use super::values::text::literal;
use super::{ChartRepository, ChartSource, ChartVersion, HelmValues, Namespace, SecretId};

/// One Helm release.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct HelmChart {
    /// The chart's name in `repo`, or the `https://` or `oci://` URL of the chart itself.
    pub chart: ChartSource,
    /// The URL of the chart repository, or the `oci://` URL of the folder that has the chart.
    pub repo: Option<ChartRepository>,
    /// The chart's version. By default, the newest.
    pub version: Option<ChartVersion>,
    /// The namespace to install into, which is made if it is missing.
    #[tf(default = literal("default"))]
    pub namespace: Namespace,
    /// The chart's values, as YAML text.
    #[tf(warn = HelmValues::doubts)]
    pub values: Option<HelmValues>,
    /// Key Vault secrets that hold further values, as YAML text. Each overrides `values` and those before it.
    #[tf(default)]
    pub values_secret_ids: Vec<SecretId>,
    /// The user to log in to the repository or the OCI registry as.
    #[tf(check = registry_user)]
    pub username: Option<String>,
    /// The Key Vault secret that holds that user's password.
    pub password_secret_id: Option<SecretId>,
}

impl HelmChart {
    /// The host, with any port, of the OCI registry that has the chart.
    pub fn oci_registry(&self) -> Option<&str> {
        let url = self.repo.as_ref().map_or(self.chart.as_str(), |repo| repo.as_str());
        url.strip_prefix("oci://")?.split('/').next()
    }
}
