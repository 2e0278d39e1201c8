//! A sandbox, and the client's side of the node protocol.

use std::cell::Cell;

use sandbox_azure::json::{items, text};
use sandbox_azure::machine::Vm;
use sandbox_azure::{Options, Sandbox, VmReport};
use sandbox_nodes::encoding::{gzip, to_base64};
use serde_json::{Value, json};

use super::client;
use super::infrastructure::Model;

pub struct Rig {
    pub sandbox: Sandbox,
    commands: Cell<u32>,
}

pub fn name(vm: &Vm) -> String {
    vm.computer_name.to_lowercase()
}

/// The fields with which `drain` and `remove` name nodes.
pub fn naming(vms: &[Vm]) -> Value {
    let split = |vm| {
        let mut prefix = name(vm);
        let suffix = prefix.split_off(prefix.len() - 6);
        (prefix, suffix)
    };
    json!({ "prefix": split(&vms[0]).0, "nodes": Vec::from_iter(vms.iter().map(|vm| split(vm).1)) })
}

pub fn group(vms: &[Vm]) -> Value {
    let named = naming(vms);
    let nodes =
        items(&named["nodes"]).iter().zip(vms).map(|(suffix, vm)| format!("{}:{}", text(suffix), &vm.vm_id.0[..8]));
    json!({
        "prefix": named["prefix"], "nodes": Vec::from_iter(nodes), "revision": "one", "labels": { "tier": "web" }, "taints": [],
    })
}

pub fn merged(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

#[track_caller]
pub fn assert_mentions(value: &Value, part: &str) {
    assert!(value.to_string().contains(part), "{part:?} is not in {value}");
}

impl Rig {
    pub async fn new() -> Self {
        Self::with(Options::new(crate::nodes())).await
    }

    pub async fn with(options: Options) -> Self {
        let rig = Self::around(Sandbox::new(options).unwrap());
        rig.lay_foundations().await;
        rig
    }

    pub fn around(sandbox: Sandbox) -> Self {
        Self { sandbox, commands: Cell::new(0) }
    }

    /// A Ready cluster that the client has begun to use.
    pub async fn cluster(servers: usize, agents: usize) -> Self {
        let rig = Self::new().await;
        rig.form(&rig.model("server"), servers).await;
        rig.wait_ready("server").await;
        rig.ok(&rig.vms("server")[0], "apply", json!({ "set": "user", "digest": "empty", "objects": [] })).await;
        if agents > 0 {
            rig.launch(&rig.model("agent"), agents).await;
            rig.wait_ready("agent").await;
        }
        rig
    }

    /// Launches servers and founds a cluster on the first.
    pub async fn form(&self, model: &Model, servers: usize) -> Value {
        self.launch(model, servers).await;
        let founder = &self.vms("server")[0];
        self.wait(founder, "installed").await;
        self.ok(founder, "found", json!({ "id": "first" })).await;
        self.wait(founder, "booted").await
    }

    pub async fn arm(&self, method: &str, path: &str, body: Value) -> Value {
        client::arm(&self.sandbox, method, path, body).await
    }

    pub fn resource(&self, id: &str) -> Value {
        self.sandbox.azure().resource(id).unwrap_or_default()
    }

    pub async fn fault(&self, usage: &str) {
        let (name, argument) = usage.split_once(' ').map_or((usage, None), |(name, argument)| (name, Some(argument)));
        self.sandbox.fault(name, argument).await.unwrap();
    }

    /// The JSON that one of a node's programs prints, or why it failed as a string.
    pub async fn exec(&self, vm: &Vm, command: &str) -> Value {
        let ended = self.sandbox.exec(&name(vm), command.split(' ').map(String::from).collect()).await.unwrap();
        if ended.exit_code == 0 { serde_json::from_str(&ended.stdout).unwrap() } else { ended.stderr.into() }
    }

    /// Writes a resource as somebody else, and returns it.
    pub async fn provide(&self, id: &str, body: Value) -> Value {
        let outcome = self.sandbox.arm("PUT", id, Some(body)).await.unwrap();
        assert!(outcome.status < 300, "{id}: {outcome:?}");
        outcome.body
    }

    /// A role's VMs, oldest first.
    pub fn vms(&self, role: &str) -> Vec<Vm> {
        let mut vms = self.sandbox.azure().vms();
        vms.retain(|vm| vm.scale_set_id.ends_with(role));
        vms.sort_by_key(|vm| vm.instance_id);
        vms
    }

    pub async fn delete(&self, vm: &Vm) {
        self.arm("DELETE", &vm.id, Value::Null).await;
    }

    pub async fn act_on(&self, vm: &Vm, action: &str) {
        self.arm("POST", &format!("{}/{action}", vm.id), Value::Null).await;
    }

    pub async fn node(&self, vm: &Vm) -> VmReport {
        self.sandbox.report().await.vms.into_iter().find(|report| report.vm_id == vm.vm_id).unwrap()
    }

    /// The kind of each violation.
    pub async fn violations(&self) -> Vec<String> {
        let violations = self.sandbox.report().await.violations;
        violations.iter().map(|violation| violation.split(':').next().unwrap().to_owned()).collect()
    }

    /// Runs a command and leaves it attached. Returns its id.
    pub async fn attach(&self, vm: &Vm, verb: &str, request: Value) -> String {
        let id = format!("{}/runCommands/rke2-{}", vm.id, self.commands.replace(self.commands.get() + 1));
        let request = to_base64(gzip(merged(json!({ "format": 1 }), request).to_string().as_bytes()));
        let (first, second) = request.split_at(7);
        let properties = json!({
            "source": { "script": "true" }, "timeoutInSeconds": 5400,
            "parameters": [{ "name": "RKE2_VERB", "value": verb }, { "name": "RKE2_HELPER", "value": "none" }],
            "protectedParameters": [{ "name": "RKE2_REQUEST_0", "value": first }, { "name": "RKE2_REQUEST_1", "value": second }],
        });
        self.arm("PUT", &id, json!({ "location": vm.location, "properties": properties })).await;
        id
    }

    pub async fn answer(&self, command: &str) -> Value {
        let command = self.arm("GET", &format!("{command}?$expand=instanceView"), Value::Null).await;
        let output = text(&command["properties"]["instanceView"]["output"]);
        assert!(output.len() < 4000);
        serde_json::from_str(output).unwrap_or_else(|_| panic!("{command}"))
    }

    /// Sends a request as it is.
    pub async fn call(&self, vm: &Vm, verb: &str, request: Value) -> Value {
        let command = self.attach(vm, verb, request).await;
        let answer = self.answer(&command).await;
        self.arm("DELETE", &command, Value::Null).await;
        answer
    }

    /// Adds the guards that a request does not have.
    pub async fn guarded(&self, vm: &Vm, request: Value) -> Value {
        let status = self.call(vm, "status", json!({})).await;
        let expires = self.sandbox.azure().now().unix_timestamp() + 3600;
        merged(json!({ "nonce": status["nonce"], "uid": status["cluster"]["uid"], "expires": expires }), request)
    }

    pub async fn change(&self, vm: &Vm, verb: &str, request: Value) -> Value {
        self.call(vm, verb, self.guarded(vm, request).await).await
    }

    pub async fn ok(&self, vm: &Vm, verb: &str, request: Value) -> Value {
        let answer = self.change(vm, verb, request).await;
        assert_eq!(answer["result"], "ok", "{verb}: {answer}");
        answer
    }

    pub async fn wait(&self, vm: &Vm, until: &str) -> Value {
        self.call(vm, "wait", json!({ "until": until, "timeout": 1800 })).await
    }

    /// What the oldest server says of some nodes, once they are ready or half an hour has passed.
    pub async fn watch(&self, vms: &[Vm]) -> Value {
        self.call(&self.vms("server")[0], "wait", json!({ "until": "ready", "timeout": 1800, "group": group(vms) }))
            .await
    }

    pub async fn wait_ready(&self, role: &str) -> Value {
        let vms = self.vms(role);
        let answer = self.watch(&vms).await;
        assert_eq!(answer["cluster"]["flags"], "0f".repeat(vms.len()), "{answer}\n{:?}", self.node(&vms[0]).await.node);
        answer
    }

    pub async fn drain(&self, vms: &[Vm]) -> Value {
        self.ok(&self.vms("server")[0], "drain", merged(naming(vms), json!({ "timeout": 600, "force": false }))).await
    }

    pub async fn remove_member(&self, survivor: &Vm, victim: &Vm) -> Value {
        let status = self.call(survivor, "status", json!({})).await;
        let members = items(&status["cluster"]["members"]);
        let id = |vm| &members.iter().find(|member| member["node"] == name(vm)).unwrap()["id"];
        let ids = Vec::from_iter(members.iter().map(|member| &member["id"]));
        self.change(survivor, "remove", json!({ "member": id(victim), "successor": id(survivor), "members": ids }))
            .await
    }
}
