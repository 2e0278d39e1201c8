//! Mints a kubeconfig whose client certificate is short-lived.

use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use secrecy::SecretString;

use super::pki::{Authorities, PkiError};
use crate::spec::flow_yaml;

/// One user's access to one cluster. The certificates and the key are PEM.
#[derive(Debug)]
pub struct Kubeconfig {
    pub ca_pem: String,
    pub client_certificate: String,
    pub client_key: SecretString,
    /// The file that kubectl reads.
    pub raw: SecretString,
}

/// Signs a new key with the client authority in `authorities_json`, the value of the cluster's `authorities` secret.
pub fn mint(
    authorities_json: &str,
    cluster_name: &str,
    host: &str,
    username: &str,
    groups: &[String],
    ttl: Duration,
) -> Result<Kubeconfig, PkiError> {
    let authorities = Authorities::from_json(authorities_json)?;
    let (certificate, key) = authorities.issue(username, &groups.iter().map(String::as_str).collect(), ttl)?;
    let [certificate_data, key_data] = [&certificate, &key].map(|pem| BASE64_STANDARD.encode(pem));
    let login = format!("client-certificate-data: {certificate_data}\nclient-key-data: {key_data}");
    let raw = file(cluster_name, host, &authorities.server_certificate, username, &login);
    Ok(Kubeconfig {
        ca_pem: authorities.server_certificate,
        client_certificate: certificate,
        client_key: key.into(),
        raw: raw.into(),
    })
}

/// The file for one user of one cluster. `login` is the YAML of how that user signs in.
pub(super) fn file(cluster_name: &str, host: &str, ca_pem: &str, username: &str, login: &str) -> String {
    let user = format!("{username}@{cluster_name}");
    let [cluster, host, user] = [cluster_name, host, &user].map(|text| flow_yaml(&text.into()));
    let (ca_data, login) = (BASE64_STANDARD.encode(ca_pem), login.replace('\n', "\n    "));
    format!(
        "\
apiVersion: v1
kind: Config
clusters:
- name: {cluster}
  cluster:
    server: {host}
    certificate-authority-data: {ca_data}
users:
- name: {user}
  user:
    {login}
contexts:
- name: {cluster}
  context:
    cluster: {cluster}
    user: {user}
current-context: {cluster}
"
    )
}
