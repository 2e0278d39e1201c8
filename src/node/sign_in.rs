//! Sign-in with Microsoft Entra ID: what the API server is told, the administrators' binding, and a person's kubeconfig.
//!
//! Users and groups are object ids. A name can be changed or given to somebody else, and a service principal has none.

use azure::{Cloud, Environment};
use serde_json::{Value, json};

use crate::spec::flow_yaml;
use crate::stored::SignIn;

/// RKE2 mounts a file that an argument names into the API server's pod.
pub const CONFIG_PATH: &str = "/etc/rancher/rke2/authentication.yaml";
pub const ADMINS_BINDING: &str = "rke2-azure-entra-admins";

/// It keeps a token from naming one of Kubernetes' own users or groups.
const PREFIX: &str = "entra:";

/// The issuer of version 2 tokens. China's has another host than its login.
fn issuer(cloud: &Cloud, tenant_id: &str) -> String {
    let host = match cloud.environment {
        Some(Environment::China) => "https://login.partner.microsoftonline.cn",
        _ => &cloud.login_url,
    };
    format!("{host}/{tenant_id}/v2.0")
}

/// The file at [`CONFIG_PATH`]. Given one, RKE2 no longer turns anonymous access off, so this does.
pub fn authentication_config(sign_in: &SignIn, cloud: &Cloud) -> Value {
    json!({
        "apiVersion": "apiserver.config.k8s.io/v1beta1",
        "kind": "AuthenticationConfiguration",
        "anonymous": { "enabled": false },
        "jwt": [{
            "issuer": { "url": issuer(cloud, &sign_in.tenant_id), "audiences": [sign_in.client_id] },
            "claimMappings": {
                "username": { "claim": "oid", "prefix": PREFIX },
                "groups": { "claim": "groups", "prefix": PREFIX },
            },
        }],
    })
}

/// Makes the members of `groups` administrators.
pub fn admins_binding(groups: &[String]) -> Value {
    const RBAC: &str = "rbac.authorization.k8s.io";
    let subject = |group| json!({ "apiGroup": RBAC, "kind": "Group", "name": format!("{PREFIX}{group}") });
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": { "name": ADMINS_BINDING },
        "roleRef": { "apiGroup": RBAC, "kind": "ClusterRole", "name": "cluster-admin" },
        "subjects": Vec::from_iter(groups.iter().map(subject)),
    })
}

/// A kubeconfig that has kubelogin sign its user in. It is the same for everybody, and holds no secret.
pub fn kubeconfig(cluster_name: &str, host: &str, ca_pem: &str, sign_in: &SignIn, cloud: &Cloud) -> String {
    let SignIn { client_id, tenant_id } = sign_in;
    let mut arguments = vec!["get-token", "--login", "interactive", "--tenant-id", tenant_id];
    arguments.extend(["--server-id", client_id, "--client-id", client_id]);
    let authority = format!("{}/", cloud.login_url);
    match cloud.environment {
        Some(_) => arguments.extend(["--environment", &cloud.name]),
        None => arguments.extend(["--authority-host", &authority, "--disable-instance-discovery"]),
    }
    let login = format!(
        "\
exec:
  apiVersion: client.authentication.k8s.io/v1beta1
  command: kubelogin
  args: {}
  installHint: Install Azure's kubelogin, as with `az aks install-cli`.",
        flow_yaml(&json!(arguments))
    );
    super::kubeconfig::file(cluster_name, host, ca_pem, "entra", &login)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_cloud_has_its_own_issuer_and_login() {
        let sign_in = SignIn { client_id: "app".into(), tenant_id: "t".into() };
        for (environment, host, name) in [
            (Environment::Public, "login.microsoftonline.com", "AzurePublicCloud"),
            (Environment::UsGovernment, "login.microsoftonline.us", "AzureUSGovernmentCloud"),
            (Environment::China, "login.partner.microsoftonline.cn", "AzureChinaCloud"),
        ] {
            let config = authentication_config(&sign_in, &environment.into());
            assert_eq!(config["jwt"][0]["issuer"]["url"], format!("https://{host}/t/v2.0"));
            let text = kubeconfig("demo", "https://10.0.0.4:6443", "CA", &sign_in, &environment.into());
            let file: Value = serde_saphyr::from_str(&text).unwrap();
            let arguments = file["users"][0]["user"]["exec"]["args"].as_array().unwrap();
            assert_eq!(arguments.last_chunk(), Some(&[json!("--environment"), json!(name)]));
        }
    }
}
