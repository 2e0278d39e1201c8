//! A client, and nodes that only record what they hear.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use sandbox_azure::machine::{
    Change, Command, CommandOutput, Nodes, NodesReport, Script, ScriptSource, Vm, VmEvent, VmId, Write,
};
use sandbox_azure::{ConnectionLost, Options, Sandbox, cloud};
use serde_json::{Value, json};

#[derive(Default)]
pub struct Recorder {
    pub changes: Mutex<Vec<(u64, Change)>>,
    pub scripts: Mutex<Vec<String>>,
}

#[async_trait]
impl Nodes for Recorder {
    fn vm_changed(&self, event: &VmEvent) {
        self.changes.lock().unwrap().push((event.vm.instance_id, event.change));
    }
    fn wrote(&self, _: &Write) {}
    /// The script is a number of seconds to take, after which the parameter `SAY` is printed.
    async fn run_command(&self, _: &Vm, command: &Command) -> CommandOutput {
        tokio::time::sleep(Duration::from_secs(command.script.parse().unwrap())).await;
        self.scripts.lock().unwrap().push(command.name.clone());
        CommandOutput { stdout: command.environment["SAY"].clone(), ..CommandOutput::default() }
    }
    /// The command is a number of seconds to take, and an exit status. Any other succeeds at once.
    async fn run_script(&self, _: &Vm, script: &Script) -> CommandOutput {
        let ScriptSource::Command(line) = &script.source else { panic!("{script:?}") };
        let numbers = |(seconds, status): (&str, &str)| seconds.parse().ok().zip(status.parse().ok());
        let (seconds, exit_code) = line.split_once(' ').and_then(numbers).unwrap_or_default();
        tokio::time::sleep(Duration::from_secs(seconds)).await;
        self.scripts.lock().unwrap().push(line.clone());
        CommandOutput { exit_code, ..CommandOutput::default() }
    }
    /// The tests answer probes themselves.
    async fn probe_health(&self) {}
    fn faults(&self) -> Vec<&'static str> {
        vec!["of-the-nodes"]
    }
    async fn fault(&self, name: &str, _: Option<&str>) -> anyhow::Result<()> {
        self.scripts.lock().unwrap().push(name.into());
        Ok(())
    }
    async fn clear_faults(&self) -> anyhow::Result<()> {
        Ok(())
    }
    fn age(&self, _: Duration) {}
    async fn report(&self) -> NodesReport {
        NodesReport::default()
    }
    fn save(&self) -> Value {
        Value::Null
    }
    async fn shut_down(&self) {}
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    pub body: Value,
}

impl From<Response<Bytes>> for Reply {
    fn from(response: Response<Bytes>) -> Self {
        let (head, body) = response.into_parts();
        let text = String::from_utf8_lossy(&body).into_owned();
        Self {
            status: head.status.as_u16(),
            headers: head.headers,
            body: serde_json::from_str(&text).unwrap_or_default(),
            text,
        }
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The status, and the most exact error code.
    pub fn outcome(&self) -> (u16, &str) {
        let error = &self.body["error"];
        let code = [&error["innererror"]["code"], &error["code"], error].into_iter().find_map(Value::as_str);
        (self.status, code.or(self.header("x-ms-error-code")).unwrap_or_default())
    }
}

pub struct Client {
    pub sandbox: Sandbox,
    pub nodes: Arc<Recorder>,
}

pub fn request(method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Request<Bytes> {
    let start = Request::builder().method(method).uri(url);
    headers.iter().fold(start, |request, (name, value)| request.header(*name, *value)).body(body.into()).unwrap()
}

/// The id of a resource in the group that exists from the start, from a path such as `Network/natGateways/out`.
pub fn id(path: &str) -> String {
    format!("/subscriptions/{}/resourceGroups/{}/providers/Microsoft.{path}", cloud::SUBSCRIPTION_ID, cloud::GROUP)
}

pub fn located(properties: Value) -> Value {
    json!({ "location": cloud::LOCATION, "properties": properties })
}

fn url(path: &str) -> String {
    let versions = [
        ("Authorization", "2022-04-01"),
        ("Resources", "2021-04-01"),
        ("KeyVault", "2026-02-01"),
        ("ManagedIdentity", "2024-11-30"),
        ("Storage", "2024-01-01"),
    ];
    let version = versions.iter().find(|(name, _)| path.contains(name)).map_or("2024-07-01", |(_, version)| version);
    match path.contains("api-version") {
        true if path.starts_with("https:") => path.into(),
        true => format!("https://{}{path}", cloud::ARM_HOST),
        false => format!(
            "https://{}{path}{}api-version={version}",
            cloud::ARM_HOST,
            if path.contains('?') { '&' } else { '?' }
        ),
    }
}

impl Client {
    pub fn new(speed: Option<f64>) -> Self {
        let nodes = Arc::new(Recorder::default());
        let shared: Arc<dyn Nodes> = nodes.clone();
        let options = Options { speed, ..Options::new(Box::new(|_, _| Ok(shared))) };
        Self { sandbox: Sandbox::new(options).unwrap(), nodes }
    }

    pub async fn log_in(&self, audience: &str, credential: &str) -> Result<Reply, ConnectionLost> {
        let form = format!(
            "grant_type=client_credentials&client_id={}&scope={audience}/.default&{credential}",
            cloud::CLIENT_ID
        );
        let url = format!("https://{}/{}/oauth2/v2.0/token", cloud::LOGIN_HOST, cloud::TENANT_ID);
        self.sandbox.handle(request("POST", &url, &[], form)).await.map(Reply::from)
    }

    pub async fn bearer(&self, audience: &str) -> Result<String, ConnectionLost> {
        let reply = self.log_in(audience, &format!("client_secret={}", self.sandbox.client_secret())).await?;
        Ok(format!("Bearer {}", reply.body["access_token"].as_str().unwrap()))
    }

    pub async fn send(&self, method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
        self.sandbox.handle(request(method, url, headers, body)).await.unwrap().into()
    }

    pub async fn try_arm(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: &Value,
    ) -> Result<Reply, ConnectionLost> {
        let bearer = self.bearer(cloud::ARM_AUDIENCE).await?;
        let headers = [headers, &[("authorization", &bearer), ("content-type", "application/json")]].concat();
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.sandbox.handle(request(method, &url(path), &headers, body)).await.map(Reply::from)
    }

    pub async fn arm(&self, method: &str, path: &str, body: Value) -> Reply {
        self.try_arm(method, path, &[], &body).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        self.arm("GET", path, Value::Null).await
    }

    /// The members of a list, and how many pages they took.
    pub async fn list(&self, path: &str) -> (Vec<Value>, usize) {
        let (mut members, mut pages, mut next) = (Vec::new(), 0, Some(path.to_owned()));
        while let Some(url) = next {
            let page = self.get(&url).await.body;
            members.extend(page["value"].as_array().unwrap().iter().cloned());
            (pages, next) = (pages + 1, page["nextLink"].as_str().map(Into::into));
        }
        (members, pages)
    }

    /// Somebody else makes a call, which must succeed.
    pub async fn given(&self, method: &str, path: &str, body: Value) -> Value {
        let outcome = self.sandbox.arm(method, path, Some(body).filter(|body| !body.is_null())).await.unwrap();
        assert!(outcome.status < 300, "{method} {path}: {outcome:?}");
        outcome.body
    }

    pub async fn fault(&self, usage: &str) {
        let (name, argument) = usage.split_once(' ').map_or((usage, None), |(name, argument)| (name, Some(argument)));
        self.sandbox.fault(name, argument).await.unwrap();
    }

    pub async fn assign(&self, scope: &str, role: &str, principal: &str) {
        let path = format!("{scope}/providers/Microsoft.Authorization/roleAssignments/{}", uuid::Uuid::new_v4());
        let properties =
            json!({ "roleDefinitionId": role, "principalId": principal, "principalType": "ServicePrincipal" });
        self.given("PUT", &path, json!({ "properties": properties })).await;
    }

    /// Somebody else sends a request to a vault's or an account's own host.
    pub fn data(&self, method: &str, url: &str, headers: &[(&str, &str)], body: impl Into<Bytes>) -> Reply {
        self.sandbox.data(request(method, url, headers, body)).unwrap().into()
    }

    /// Makes one VM with this identity and a public address.
    pub async fn vm_with_a_way_out(&self, identity: &str) -> VmId {
        let mut set = scale_set(1);
        set["identity"] = json!({ "type": "UserAssigned", "userAssignedIdentities": { identity: {} } });
        set.pointer_mut(INTERFACE).unwrap()["ipConfigurations"][0]["properties"]["publicIPAddressConfiguration"] =
            json!({ "name": "own", "sku": { "name": "Standard" } });
        self.given("PUT", &id("Compute/virtualMachineScaleSets/a"), set).await;
        self.vms().remove(0).vm_id
    }

    /// The VMs, by instance id.
    pub fn vms(&self) -> Vec<Vm> {
        let mut vms = self.sandbox.azure().vms();
        vms.sort_by_key(|vm| vm.instance_id);
        vms
    }
}

pub const INTERFACE: &str =
    "/properties/virtualMachineProfile/networkProfile/networkInterfaceConfigurations/0/properties";

pub fn scale_set(capacity: u32) -> Value {
    let interface =
        json!({ "ipConfigurations": [{ "name": "ip", "properties": { "subnet": { "id": cloud::SUBNET_ID } } }] });
    let image = json!({ "publisher": "Canonical", "offer": "ubuntu-24_04-lts", "sku": "server", "version": "latest" });
    let os = json!({ "computerNamePrefix": "vm", "adminUsername": "rke2", "adminPassword": "x", "customData": "b25l" });
    let mut set = located(json!({
        "upgradePolicy": { "mode": "Manual" },
        "singlePlacementGroup": false,
        "virtualMachineProfile": {
            "userData": "b25l",
            "osProfile": os,
            "storageProfile": { "imageReference": image },
            "networkProfile": { "networkInterfaceConfigurations": [{ "name": "nic", "properties": interface }] },
        },
    }));
    set["sku"] = json!({ "name": "Standard_D4s_v5", "capacity": capacity });
    set
}

pub fn vault() -> Value {
    located(json!({
        "tenantId": cloud::TENANT_ID,
        "sku": { "family": "A", "name": "standard" },
        "softDeleteRetentionInDays": 7,
    }))
}

pub fn account(sku: &str) -> Value {
    json!({ "location": cloud::LOCATION, "kind": "StorageV2", "sku": { "name": sku } })
}

pub const SECRETS_USER: &str = "4633458b-17de-408a-b874-0445c86b69e6";
