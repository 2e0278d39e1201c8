//! The Helm charts that users give a cluster.

use tfplugin::Object;

use super::values::text::literal;
use super::{ChartSource, ChartVersion, HelmValues, Namespace, WebUrl};

/// One Helm release.
#[derive(Clone, Debug, PartialEq, Object)]
pub struct HelmChart {
    /// The chart's name in `repo`, or the `https://` or `oci://` URL of the chart itself.
    pub chart: ChartSource,
    /// The URL of the chart repository.
    pub repo: Option<WebUrl>,
    /// The chart's version. By default, the newest.
    pub version: Option<ChartVersion>,
    /// The namespace to install into, which is made if it is missing.
    #[tf(default = literal("default"))]
    pub namespace: Namespace,
    /// The chart's values, as YAML text.
    pub values: Option<HelmValues>,
}
