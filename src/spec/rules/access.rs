//! The rules of `entra_id`, `workload_identity` and `api_dns`. Each is about a setting that is new, so a cluster that
//! does without keeps whatever flags it gives its API server.

use super::Rules;
use crate::spec::{ApiDns, Cluster, ISSUER_FLAG, Rke2Config, Version};

const CONFIG: &str = "control_plane.rke2_config";

/// Earlier releases give the API server `anonymous-auth` beside an authentication file, and it does not start.
const SIGN_IN_SINCE: &str = "v1.33.1+rke2r1";

impl Rules<'_, Cluster> {
    pub(super) fn api_access(&mut self) {
        let config = self.get::<Rke2Config>(CONFIG);
        let flags = Vec::from_iter(config.iter().flat_map(Rke2Config::api_server_flags).map(|flag| flag.name));
        if self.is_given("entra_id") {
            self.sign_in(&flags);
        }
        if self.is_given("workload_identity") && flags.iter().any(|flag| flag == ISSUER_FLAG) {
            let detail = format!(
                "workload_identity sets the API server's {ISSUER_FLAG}. Remove it from kube-apiserver-arg. To keep that \
                 issuer, give it as workload_identity.issuer_url; its tokens stay valid either way."
            );
            self.refuse(CONFIG, detail);
        }
        if let Some(dns @ ApiDns { name, private_dns_zone_id: Some(zone) }) = &self.get::<ApiDns>("api_dns")
            && dns.relative_name().is_none()
        {
            let zone = zone.name().to_lowercase();
            let example = format!("{}.{zone}", name.split('.').next().unwrap_or_default());
            self.refuse(
                "api_dns.name",
                format!("{name} is not in the zone {zone}. Give the whole name, as in {example:?}."),
            );
        }
    }

    /// Whether the object is certain to be there, whatever its attributes turn out to be.
    pub fn is_given(&self, object: &str) -> bool {
        !self.draft.is_null(object) && !self.draft.unknowns().contains(&object.into())
    }

    fn sign_in(&mut self, flags: &[String]) {
        let clashes = |flag: &&String| {
            flag.starts_with("oidc-") || ["authentication-config", "anonymous-auth"].contains(&flag.as_str())
        };
        let clashing = Vec::from_iter(flags.iter().filter(clashes).map(String::as_str));
        if !clashing.is_empty() {
            let detail = format!(
                "entra_id gives the API server an authentication-config that keeps anonymous access off, and the API \
                 server does not start with {} beside it. Remove that from kube-apiserver-arg, or remove entra_id.",
                clashing.join(", ")
            );
            self.refuse(CONFIG, detail);
        }
        let since: Version = SIGN_IN_SINCE.parse().expect("it is a version");
        if let Some(version) = self.get::<Version>("rke2_version").filter(|version| *version < since) {
            let detail = format!("The API server of {version} does not start with it. Use {since} or later.");
            self.refuse("entra_id", detail);
        }
    }
}
