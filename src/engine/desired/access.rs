//! What follows from `entra_id`, `workload_identity` and `api_dns`.

use lifecycle::cluster::{Issuers, access};

use crate::infra::{DnsRecord, IssuerAccount};
use crate::spec::{Cluster, ISSUER_FLAG, rke2_issuer};
use crate::stored::{ApiAccess, Facts, SignIn};

impl Cluster {
    pub(super) fn access_goal(&self) -> access::Goal {
        let (has_issuer, hosts_issuer) = (self.workload_identity.is_some(), self.hosts_issuer());
        access::Goal { keeps_record: self.api_record().is_some(), has_issuer, hosts_issuer }
    }

    pub(in crate::engine) fn api_access(&self, facts: &Facts) -> ApiAccess {
        let sign_in = self.entra_id.as_ref().map(|entra| SignIn {
            client_id: entra.client_id.to_string(),
            tenant_id: entra.tenant_id.map_or_else(|| facts.servers.tenant_id.clone(), |tenant| tenant.to_string()),
        });
        ApiAccess { sign_in, issuers: facts.issuers.clone(), name: self.api_dns.as_ref().map(|dns| dns.name.clone()) }
    }

    /// The API's URL for users.
    pub(in crate::engine) fn host(&self, facts: &Facts) -> String {
        self.api_dns.as_ref().map_or_else(|| facts.host(), |dns| dns.name.api_url())
    }

    pub(in crate::engine) fn api_record(&self) -> Option<DnsRecord> {
        DnsRecord::of(self.api_dns.as_ref()?, &self.ids().api_balancer())
    }

    /// The account of an issuer that we host.
    pub(in crate::engine) fn issuer_account(&self) -> Option<IssuerAccount> {
        let is_zonal = self.control_plane.zones.len() > 1;
        self.hosts_issuer().then(|| IssuerAccount { is_zonal, ..IssuerAccount::of(&self.ids()) })
    }

    /// Whether the last refresh has found that account gone. A new one may get another URL.
    pub fn has_lost_issuer(&self) -> bool {
        let names = |line: &String, name: &str| line.starts_with("create ") && line.ends_with(name);
        self.issuer_account().is_some_and(|account| self.pending().iter().any(|line| names(line, account.id.name())))
    }

    /// The issuers of the first model that an apply writes. `hosted_url` is that of our account, and `built` is the last
    /// model. Until one is written with `workload_identity`, only the `prior` state knows of issuers that the user set.
    pub(in crate::engine) fn first_issuers(
        &self,
        hosted_url: Option<&str>,
        built: Option<(&Self, &Facts)>,
        prior: Option<&Self>,
    ) -> Issuers {
        let wanted = self.own_issuer_url().map(|url| url.as_str()).or(hosted_url);
        let built = built.map(|(stored, facts)| {
            let by_flags = prior.filter(|_| wanted.is_some() && stored.workload_identity.is_none());
            by_flags.and_then(Self::issuers_of_flags).unwrap_or_else(|| facts.issuers.clone())
        });
        Issuers::toward(built.as_ref(), wanted)
    }

    fn issuers_of_flags(&self) -> Option<Issuers> {
        let config = self.control_plane.rke2_config.as_ref()?;
        let (own, mut all) = (rke2_issuer(Some(config)), Vec::new());
        for flag in config.api_server_flags().filter(|flag| flag.name == ISSUER_FLAG) {
            all.extend(flag.position.filter(|_| all.is_empty()).map(|_| own.clone()));
            all.insert(if flag.position == Some('-') { 0 } else { all.len() }, flag.value.to_owned());
        }
        let (signing, former) = all.split_first()?;
        Some(Issuers { signing: Some(signing.clone()), next: None, former: former.to_vec() })
    }
}
