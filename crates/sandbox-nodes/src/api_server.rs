//! Whom the API server that RKE2 starts lets in, and what it records.

mod arguments;
pub mod audit;
mod authentication;

use anyhow::{Context, bail, ensure};

pub use self::arguments::{Arguments, audit_policy_file};
use self::audit::Policy;
pub use self::authentication::{Authentication, User};
use crate::release::Release;
use crate::rke2_config::Config;

/// What a model knows of a file.
pub enum File<'a> {
    Text(&'a str),
    Missing,
    /// A hook or the image may have put it there, and it is taken to be sound.
    Unknown,
}

/// An API server that has started.
#[derive(Clone, Debug)]
pub struct ApiServer {
    pub arguments: Arguments,
    pub authentication: Authentication,
    /// What it records in RKE2's own `server/logs/audit.log`, if anything.
    pub audit: Option<Policy>,
    /// What its certificate is good for, beside the node's own names and addresses and the Service's.
    pub names: Vec<String>,
}

impl ApiServer {
    /// Fails with the message with which it exits. `read` reads the server's files.
    pub fn start<'a>(config: &Config, release: Release, read: impl Fn(&str) -> File<'a>) -> anyhow::Result<Self> {
        let arguments = Arguments::of_api_server(config, release, &[]);
        let issuers = arguments.all("service-account-issuer");
        for (index, issuer) in issuers.iter().enumerate() {
            ensure!(!issuer.is_empty(), "service-account-issuer should not be an empty string");
            ensure!(!issuers[..index].contains(issuer), "service-account-issuer {issuer:?} is already specified");
        }
        let file = |flag: &str| arguments.last(flag).map(|path| (path, read(path)));
        let authentication = match file("authentication-config") {
            Some((path, File::Missing)) => bail!("open {path}: no such file or directory"),
            Some((_, File::Unknown)) => Authentication::default(),
            Some((_, File::Text(text))) => Authentication::load(&arguments, release, Some(text))?,
            None => Authentication::load(&arguments, release, None)?,
        };
        let policy = match file("audit-policy-file") {
            Some((_, File::Text(text))) => Some(Policy::parse(text).context("loading audit policy file")?),
            Some((path, File::Missing)) if audit_policy_file(config).is_none_or(|own| own != path) => {
                bail!("loading audit policy file: open {path}: no such file or directory")
            }
            _ => None,
        };
        let audit = policy.filter(|_| arguments.last("audit-log-path") == Some(arguments::AUDIT_LOG));
        Ok(Self { arguments, authentication, audit, names: config.split_list("tls-san") })
    }

    /// The issuers whose service account tokens it accepts. It signs as the first.
    pub fn issuers(&self) -> &[String] {
        self.arguments.all("service-account-issuer")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::rke2_config::CONFIG_PATH;

    const OWN: &str = "https://kubernetes.default.svc.cluster.local";
    const FILE: &str = "
apiVersion: apiserver.config.k8s.io/v1beta1
kind: AuthenticationConfiguration
anonymous: { enabled: false }
jwt:
- issuer: { url: 'https://login/v2.0', audiences: [app] }
  claimMappings: { username: { claim: oid, prefix: 'entra:' }, groups: { claim: groups, prefix: 'entra:' } }
";

    fn start(arguments: &str, file: &str) -> anyhow::Result<ApiServer> {
        let config = Config::read([(CONFIG_PATH, format!("kube-apiserver-arg: [{arguments}]").as_str())])?;
        ApiServer::start(&config, "v1.33.4+rke2r1".parse()?, |path| {
            if path == "/file" { File::Text(file) } else { File::Missing }
        })
    }

    #[test]
    fn a_plain_flag_replaces_the_issuer_and_a_signed_one_adds_to_it() {
        for (arguments, issuers) in [
            ("", &[OWN][..]),
            ("service-account-issuer=a", &["a"]),
            ("service-account-issuer+=a", &[OWN, "a"]),
            ("--service-account-issuer-=a", &["a", OWN]),
            ("service-account-issuer=a, service-account-issuer=b", &["a", "b"]),
            ("service-account-issuer+=a, service-account-issuer-=b", &["b", OWN, "a"]),
            ("service-account-issuer=a, service-account-issuer+=b", &["a", "b"]),
        ] {
            assert_eq!(start(arguments, "").unwrap().issuers(), issuers, "{arguments}");
        }
    }

    #[test]
    fn a_file_lets_anonymous_requests_in_unless_it_says_otherwise() {
        let (flag, silent) = ("authentication-config=/file", FILE.replace("anonymous:", "#"));
        let anonymous = |arguments: &str, file| start(arguments, file).unwrap().authentication.anonymous;
        assert_eq!(anonymous(flag, &silent), ["*"]);
        assert!(anonymous(&format!("{flag}, anonymous-auth=false"), &silent).is_empty());
        assert!(anonymous(flag, FILE).is_empty() && anonymous("", "").is_empty());
    }

    #[test]
    fn what_the_api_server_would_not_start_with_is_refused() {
        for (more, from, to, expected) in [
            ("oidc-client-id=a", "", "", "mutually exclusive"),
            ("anonymous-auth=false", "", "", "cannot be set"),
            ("authentication-config=/other", "", "", "no such file"),
            ("'service-account-issuer+=https://login/v2.0'", "", "", "disallowed issuers"),
            ("service-account-issuer+=a, service-account-issuer-=a", "", "", "already specified"),
            ("audit-policy-file=/file", "", "", "no Policy"),
            ("", "v1beta1", "v1", "is registered for version"),
            ("", "audiences", "audience", "unknown field"),
            ("", "[app]", "[a, b]", "MatchAny"),
            ("", "https:", "http:", "must be https"),
            ("", "oid, prefix: 'entra:'", "oid", "prefix is required"),
        ] {
            let error = start(&format!("authentication-config=/file, {more}"), &FILE.replace(from, to)).unwrap_err();
            assert!(format!("{error:#}").contains(expected), "{expected}: {error:#}");
        }
    }

    #[test]
    fn claims_give_a_user_if_they_are_for_this_audience_and_time() {
        let server = start("authentication-config=/file", FILE).unwrap();
        let user = |claims| server.authentication.jwt[0].user(&claims, 100).ok();
        let User { name, groups } = user(json!({ "aud": "app", "exp": 101, "oid": "me", "groups": ["us"] })).unwrap();
        assert_eq!([&[name][..], &groups].concat(), ["entra:me", "entra:us", "system:authenticated"]);
        assert_eq!(user(json!({ "aud": "other", "exp": 101, "oid": "me" })), None);
        assert_eq!(user(json!({ "aud": "app", "exp": 100, "oid": "me" })), None);
        assert_eq!(user(json!({ "aud": "app", "exp": 101 })), None);
    }
}
