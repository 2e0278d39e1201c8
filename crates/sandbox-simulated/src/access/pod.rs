//! A pod with the label `azure.workload.identity/use`: what the webhook gives it (Azure/azure-workload-identity 1.6.0),
//! and what Microsoft's libraries then do in it.

use anyhow::{Context, bail, ensure};
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::VmId;
use sandbox_azure::{cloud, jwt};
use sandbox_nodes::cloud_controller::charts::Placement;
use serde_json::{Value, json};

use super::charts;
use crate::object_names::key;
use crate::session::Session;
use crate::state::cluster::Cluster;
use crate::state::world::World;

const CHART: &str = "workload-identity-webhook";
const AUDIENCE: &str = "api://AzureADTokenExchange";

/// What the webhook puts in a pod.
struct Injected {
    tenant: String,
    client_id: String,
    token: String,
}

/// Exchanges the token of `NAMESPACE/NAME` for one of a vault's, and reads a secret with that.
pub async fn run(session: &Session, account: &str, secret: Option<&str>) -> anyhow::Result<Value> {
    let Injected { tenant, client_id, token } = session.change(|world| world.admit_pod(&session.vm, account)).await?;
    let (client, scope) = (session.client(""), format!("{}/.default", cloud::VAULT_AUDIENCE));
    let form = [
        ("grant_type", "client_credentials"),
        ("client_id", &client_id),
        ("scope", &scope),
        ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer"),
        ("client_assertion", &token),
    ];
    let granted = client.post_form(&format!("https://{}/{tenant}/oauth2/v2.0/token", cloud::LOGIN_HOST), &form).await?;
    let claims = jwt::claims(&token).unwrap_or_default();
    let mut answer = json!({ "issuer": claims["iss"], "subject": claims["sub"], "client_id": client_id });
    if let Some(url) = secret {
        let secret = client.get_as(granted["access_token"].as_str(), &format!("{url}?api-version=7.4")).await?;
        answer["value"] = secret["value"].clone();
    }
    Ok(answer)
}

impl World {
    fn admit_pod(&mut self, vm: &VmId, account: &str) -> anyhow::Result<Injected> {
        let (namespace, name) = account.split_once('/').context("name the service account as NAMESPACE/NAME")?;
        let cluster = self.cluster_of(vm).context("this node has not joined a cluster")?;
        ensure!(self.node_of(vm).is_some_and(|node| self.is_usable(cluster, node)), "this node is not Ready");
        let servers = Vec::from_iter(self.api_servers(cluster).map(|(server, _)| server.clone()));
        let server = servers.iter().find(|server| *server == vm).or(servers.first()).context("no server answers")?;
        let wanted = json!({ "kind": "ServiceAccount", "metadata": { "namespace": namespace, "name": name } });
        let stored = cluster.store.objects.get(&key(&wanted));
        let stored = stored.with_context(|| format!("serviceaccount {name:?} not found in {namespace}"))?;
        let annotation =
            |name: &str| stored["metadata"]["annotations"][format!("azure.workload.identity/{name}")].as_str();
        let tenant = self.webhook_tenant(cluster).context("the webhook gives the pod no token")?;
        let tenant = annotation("tenant-id").map_or(tenant, String::from);
        let client_id =
            annotation("client-id").context("the service account lacks azure.workload.identity/client-id")?;
        let (client_id, subject) = (client_id.to_owned(), format!("system:serviceaccount:{namespace}:{name}"));
        Ok(Injected { tenant, client_id, token: self.issue_token(server, &subject, AUDIENCE)? })
    }

    /// The tenant of a webhook that runs, and that sends pods to this cloud's login.
    fn webhook_tenant(&self, Cluster { store, .. }: &Cluster) -> anyhow::Result<String> {
        let is_webhook =
            |chart: &&Value| text(&chart["spec"]["chart"]).contains(CHART) || chart["metadata"]["name"] == CHART;
        let chart = store.of_kind("HelmChart").find(is_webhook).context("no chart installs it")?;
        ensure!(chart["status"]["failed"] != true, "its release has failed");
        let (spec, values) = (&chart["spec"], charts::values(store, chart)?);
        let job = if spec["bootstrap"] == true { Placement::bootstrap_job() } else { Placement::default() };
        let installer = &store.place(&job).context("no node fits its Helm job")?.vm;
        let source = [&spec["repo"], &spec["chart"]].map(text).into_iter().find(|url| url.contains("://"));
        if let Some(url) = source.filter(|_| spec["chartContent"].is_null()) {
            let data = self.machines.get(installer).and_then(|machine| machine.data.as_ref());
            self.reach_download(installer, url, data.and_then(|data| data.settings.proxy.as_ref()))?;
        }
        store.place(&Placement::tolerating(items(&values["tolerations"]))).context("no node fits its pod")?;
        // The names are go-autorest's. The sandbox stands for Azure Government, or is described in an annotation
        // that the pod mounts as a file.
        let has_file = items(&values["extraEnv"]).iter().any(|it| it["name"] == "AZURE_ENVIRONMENT_FILEPATH");
        let login = format!("https://{}", cloud::LOGIN_HOST);
        let annotations = values["podAnnotations"].as_object().into_iter().flat_map(|all| all.values());
        let mut files = annotations.filter_map(|file| serde_json::from_str::<Value>(text(file)).ok());
        let has_login = files.any(|file| text(&file["activeDirectoryEndpoint"]).trim_end_matches('/') == login);
        match values["azureEnvironment"].as_str().unwrap_or("AzurePublicCloud").to_uppercase().as_str() {
            "AZUREUSGOVERNMENT" | "AZUREUSGOVERNMENTCLOUD" => {}
            "AZURESTACKCLOUD" if has_file && has_login => {}
            other => bail!("its azureEnvironment {other} is unknown to it, or has another cloud's login"),
        }
        values["azureTenantID"].as_str().map(String::from).context("A valid .Values.azureTenantID entry required!")
    }
}
