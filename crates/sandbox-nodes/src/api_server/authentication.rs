//! The API server's `AuthenticationConfiguration`: what it refuses to start with, and whom it takes a token for
//! (Kubernetes `pkg/kubeapiserver/options/authentication.go` and apiserver's `validation.go`). No CEL is compiled.

use anyhow::{Context, bail, ensure};
use sandbox_azure::json::{items, text};
use serde::Deserialize;
use serde_json::Value;
use url::Url;

use super::arguments::Arguments;
use crate::release::Release;
use crate::rke2_config::boolean;
use crate::yaml;

#[derive(Clone, Debug, Default)]
pub struct Authentication {
    pub jwt: Vec<Authenticator>,
    /// The paths on which a request needs no credential. `*` is all of them.
    pub anonymous: Vec<String>,
    /// They are all of them, and neither a flag nor the file asked for that.
    pub is_open_by_default: bool,
}

/// Whom a request is from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct User {
    pub name: String,
    pub groups: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct File {
    api_version: String,
    kind: String,
    jwt: Option<Vec<Authenticator>>,
    anonymous: Option<Anonymous>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Anonymous {
    enabled: bool,
    conditions: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Authenticator {
    pub issuer: Issuer,
    claim_validation_rules: Vec<Rule>,
    claim_mappings: Mappings,
    user_validation_rules: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Issuer {
    pub url: String,
    #[serde(rename = "discoveryURL")]
    discovery_url: Option<String>,
    certificate_authority: String,
    audiences: Vec<String>,
    audience_match_policy: String,
    egress_selector_type: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Rule {
    claim: String,
    required_value: String,
    expression: String,
    message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Mappings {
    username: Mapping,
    groups: Mapping,
    uid: Mapping,
    extra: Vec<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Mapping {
    claim: String,
    prefix: Option<String>,
    expression: String,
}

impl Authentication {
    /// Fails with the message with which the API server exits. `file` is what `--authentication-config` names.
    pub fn load(arguments: &Arguments, release: Release, file: Option<&str>) -> anyhow::Result<Self> {
        let has_flags = arguments.flags().any(|flag| flag.starts_with("oidc-"));
        ensure!(file.is_none() || !has_flags, "authentication-config file and oidc-* flags are mutually exclusive");
        let File { jwt, anonymous, .. } = match file {
            Some(text) => File::parse(text, release)?,
            None => File { jwt: has_flags.then(|| vec![Authenticator::from_flags(arguments)]), ..File::default() },
        };
        let (jwt, mut taken) = (jwt.unwrap_or_default(), arguments.all("service-account-issuer").to_vec());
        for (index, authenticator) in jwt.iter().enumerate() {
            authenticator
                .check(&taken)
                .with_context(|| format!("invalid authentication configuration: jwt[{index}]"))?;
            taken.push(authenticator.issuer.url.clone());
        }
        let is_open_by_default = anonymous.is_none() && arguments.last("anonymous-auth").is_none();
        let anonymous = match (anonymous, arguments.last("anonymous-auth")) {
            (Some(_), Some(_)) => bail!("--anonymous-auth flag cannot be set when anonymous field is configured"),
            (Some(anonymous), None) => anonymous,
            (None, flag) => Anonymous { enabled: flag.and_then(boolean).unwrap_or(true), conditions: Vec::new() },
        };
        let anonymous = match (anonymous.enabled, &anonymous.conditions[..]) {
            (false, []) => Vec::new(),
            (false, _) => bail!("anonymous.conditions: enabled should be set to true when conditions are defined"),
            (true, []) => vec!["*".into()],
            (true, conditions) => conditions.iter().map(|condition| text(&condition["path"]).into()).collect(),
        };
        Ok(Self { jwt, anonymous, is_open_by_default })
    }
}

impl File {
    fn parse(text: &str, release: Release) -> anyhow::Result<Self> {
        let file: Self = serde_json::from_value(yaml::mapping(text)?).context("strict decoding error")?;
        let is_known = match file.api_version.strip_prefix("apiserver.config.k8s.io/") {
            Some("v1") => release.minor >= 34,
            version => matches!(version, Some("v1beta1" | "v1alpha1")),
        };
        let Self { kind, api_version, .. } = &file;
        ensure!(
            is_known && kind == "AuthenticationConfiguration",
            "no kind {kind:?} is registered for version {api_version:?}"
        );
        Ok(file)
    }
}

impl Authenticator {
    fn from_flags(arguments: &Arguments) -> Self {
        let flag = |name: &str| arguments.last(&format!("oidc-{name}")).map(String::from);
        let (url, claim) = (flag("issuer-url").unwrap_or_default(), flag("username-claim").unwrap_or("sub".into()));
        let prefix = match flag("username-prefix") {
            None if claim != "email" => format!("{url}#"),
            prefix => prefix.filter(|prefix| prefix != "-").unwrap_or_default(),
        };
        let mapping = |claim, prefix| Mapping { claim, prefix: Some(prefix), expression: String::new() };
        let groups = mapping(flag("groups-claim").unwrap_or_default(), flag("groups-prefix").unwrap_or_default());
        let required = arguments.all("oidc-required-claim").iter().filter_map(|pair| pair.split_once('='));
        let rule = |(claim, value): (&str, &str)| Rule {
            claim: claim.into(),
            required_value: value.into(),
            ..Rule::default()
        };
        Self {
            issuer: Issuer { url, audiences: Vec::from_iter(flag("client-id")), ..Issuer::default() },
            claim_validation_rules: required.map(rule).collect(),
            claim_mappings: Mappings { username: mapping(claim, prefix), groups, ..Mappings::default() },
            user_validation_rules: Vec::new(),
        }
    }

    /// `taken` are the issuers of service accounts and of earlier authenticators.
    fn check(&self, taken: &[String]) -> anyhow::Result<()> {
        let Issuer { url, audiences, audience_match_policy: policy, .. } = &self.issuer;
        ensure!(!taken.contains(url), "issuer.url: URL must not overlap with disallowed issuers");
        for url in [url].into_iter().chain(&self.issuer.discovery_url) {
            let parsed = Url::parse(url).ok().filter(|url| url.scheme() == "https");
            let parsed = parsed.with_context(|| format!("issuer: Invalid value: {url:?}: URL scheme must be https"))?;
            ensure!(
                parsed.username().is_empty() && parsed.query().is_none() && parsed.fragment().is_none(),
                "issuer: Invalid value: {url:?}: URL must not contain a username, a query or a fragment"
            );
        }
        ensure!(!audiences.is_empty() && !audiences.contains(&String::new()), "issuer.audiences: Required value");
        let is_repeated = |(index, audience)| audiences[..index].contains(audience);
        ensure!(!audiences.iter().enumerate().any(is_repeated), "issuer.audiences: Duplicate value");
        ensure!(
            policy == "MatchAny" || policy.is_empty() && audiences.len() == 1,
            "issuer.audienceMatchPolicy must be MatchAny for multiple audiences"
        );
        let authority = &self.issuer.certificate_authority;
        ensure!(
            authority.is_empty() || authority.contains("-----BEGIN CERTIFICATE-----"),
            "issuer.certificateAuthority: data does not contain any valid RSA or ECDSA certificates"
        );
        ensure!(
            ["", "controlplane", "cluster"].contains(&self.issuer.egress_selector_type.as_str()),
            "egress selector must be either controlplane or cluster"
        );
        for Rule { claim, required_value, expression, message } in &self.claim_validation_rules {
            ensure!(claim.is_empty() != expression.is_empty(), "claimValidationRules: set either claim or expression");
            ensure!(claim.is_empty() || message.is_empty(), "message may not be specified when claim is set");
            ensure!(
                expression.is_empty() || required_value.is_empty(),
                "requiredValue may not be specified with expression"
            );
        }
        let Mappings { username, groups, uid, extra } = &self.claim_mappings;
        ensure!(
            !(username.claim.is_empty() && username.expression.is_empty()),
            "username: claim or expression is required"
        );
        for (name, Mapping { claim, prefix, expression }) in [("username", username), ("groups", groups), ("uid", uid)]
        {
            ensure!(claim.is_empty() || expression.is_empty(), "{name}: claim and expression can't both be set");
            ensure!(name != "uid" || prefix.is_none(), "strict decoding error: unknown field uid.prefix");
            ensure!(
                name == "uid" || claim.is_empty() || prefix.is_some(),
                "{name}.prefix is required when claim is set"
            );
            ensure!(expression.is_empty() || prefix.is_none(), "{name}.prefix can't be set when expression is set");
        }
        ensure!(extra.iter().all(|it| text(&it["key"]).contains('/')), "extra.key must be a domain-prefixed path");
        Ok(())
    }

    /// Where the API server asks for the issuer's keys.
    pub fn discovery_url(&self) -> String {
        let usual = || format!("{}/.well-known/openid-configuration", self.issuer.url.trim_end_matches('/'));
        self.issuer.discovery_url.clone().unwrap_or_else(usual)
    }

    /// The user behind the claims of a token whose signature is good. `now` is in seconds since 1970.
    pub fn user(&self, claims: &Value, now: i64) -> anyhow::Result<User> {
        let Mappings { username, groups, uid, .. } = &self.claim_mappings;
        let rules = self.claim_validation_rules.iter().map(|rule| &rule.expression);
        ensure!(
            self.user_validation_rules.is_empty()
                && rules.chain([&username.expression, &groups.expression]).all(String::is_empty),
            "simulated nodes evaluate no CEL; use `run --nodes real`"
        );
        let (expected, actual) = (&self.issuer.audiences, strings(&claims["aud"]));
        ensure!(actual.iter().any(|it| expected.contains(it)), "oidc: expected audience {expected:?} got {actual:?}");
        ensure!(claims["exp"].as_i64().is_some_and(|end| end > now), "oidc: token is expired");
        for Rule { claim, required_value, .. } in &self.claim_validation_rules {
            ensure!(claims[claim] == *required_value, "oidc: required claim {claim} is missing or does not match");
        }
        let required =
            |claim: &String| claims[claim].as_str().with_context(|| format!("oidc: claim {claim:?} not present"));
        // Beyond 200 groups Entra ID points at Microsoft Graph, which wants a token that the API server does not have.
        ensure!(
            claims["_claim_names"][&groups.claim].is_null(),
            "oidc: could not expand distributed claims: the user is in too many groups"
        );
        if !uid.claim.is_empty() {
            required(&uid.claim)?;
        }
        ensure!(username.claim != "email" || claims["email_verified"] != false, "oidc: email not verified");
        let prefixed =
            |mapping: &Mapping, name: &str| format!("{}{name}", mapping.prefix.as_deref().unwrap_or_default());
        let memberships = strings(&claims[&groups.claim]).into_iter().map(|group| prefixed(groups, &group));
        Ok(User {
            name: prefixed(username, required(&username.claim)?),
            groups: memberships.chain(["system:authenticated".into()]).collect(),
        })
    }
}

/// A claim that is a string or a list of them.
fn strings(claim: &Value) -> Vec<String> {
    items(claim).iter().chain([claim]).filter_map(|value| value.as_str().map(String::from)).collect()
}
