//! A VM's disk in a temporary folder, and the namespaces in which its scripts run.

use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{env, fs};

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::world::{self, UID, World, merge};
use crate::node::gzip;
use crate::node::scripts::{CTL, boot_files, ctl_helper};

pub const NAME: &str = "demo-server00000a";
pub const RELEASE: &str = "github.com/rancher/rke2/releases/download/v1.35.7%2Brke2r1";
pub const SERVER_PASSWORD: &str = "password-of-servers";
pub const AGENT_PASSWORD: &str = "password-of-agents";

/// `/etc/os-release` of each family.
pub const UBUNTU: &str = "ID=ubuntu\nID_LIKE=debian\n";
pub const ROCKY: &str = "ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"9.4\"\n";
pub const SLES: &str = "ID=\"sles\"\nID_LIKE=\"suse\"\nVERSION_ID=\"15.7\"\n";

const STAND_INS: &str = "chcon crictl curl df dnf fagenrules getent growpart iptables journalctl kubectl lvextend lvs \
    modprobe mountpoint pvresize pvs restorecon rke2 rpm setsebool sysctl systemctl systemd-run uname \
    update-ca-certificates update-ca-trust useradd zypper blkid chattr mkfs.ext4 mount udevadm";

const ENTER: &str = r#"for folder in etc var run opt sys usr/local; do /bin/mount --bind "$FIXTURE/$folder" "/$folder" || exit; done
    hostname demo-server00000A && ulimit -d "$(<"$FIXTURE/memory")" && exec timeout 50 bash "$@""#;

pub struct Vm {
    root: TempDir,
    world: Arc<Mutex<World>>,
}

pub fn sha256(bytes: &[u8]) -> String {
    hex::encode(digest(&SHA256, bytes))
}

pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
}

pub fn token(user: &str, password: &str) -> String {
    format!("K10{}::{user}:{password}", "ab".repeat(32))
}

pub fn node(name: &str) -> Value {
    json!({
        "metadata": { "name": name, "resourceVersion": "1" },
        "spec": { "providerID": "azure:///vm" },
        "status": { "conditions": [{ "type": "Ready", "status": "True" }] },
    })
}

impl Vm {
    /// Ubuntu on amd64 as cloud-init leaves it, beside a cluster that answers. `changes` is merged into `node.json`.
    pub fn new(changes: Value) -> Self {
        let vm = Self { root: TempDir::new().unwrap(), world: Arc::default() };
        let mut settings = json!({
            "format": 1, "role": "server", "cluster": "demo", "incarnation": "3f9c", "rke2_version": "v1.35.7+rke2r1",
            "server_url": "https://servers.test:9345", "api_url": "https://servers.test:6443",
            "identity_client_id": "client", "vault": { "url": "https://vault.test", "audience": "https://vault" },
            "secrets": { "agent_token": "agent", "server_token": "server", "authorities": "cas", "kubeconfig": "admin" },
            "snapshots": { "container_url": "https://blob.test/snapshots", "audience": "https://blob", "retention": 3 },
            "cni": "canal", "cis_profile": false, "selinux": false, "airgap": null, "proxy": null, "registries": {},
            "labels": {}, "taints": [],
        });
        merge(&mut settings, changes);
        for file in boot_files(settings["role"] == "server") {
            vm.write(file.path, file.text());
        }
        vm.write("/etc/rke2-azure/node.json", settings.to_string());
        vm.write("/etc/rke2-azure/registration.yaml", "node-label+: [tier=web]\n");
        vm.write("/etc/rancher/rke2/config.yaml.d/20-join.yaml", "server: https://servers.test:9345\n");
        vm.write("/etc/rancher/rke2/config.yaml.d/10-empty.yaml", "");
        vm.write("/etc/os-release", UBUNTU);
        for folder in ["/etc/sysctl.d", "/var/log", "/run", "/opt", "/sys", "/usr/local", "/tmp"] {
            fs::create_dir_all(vm.path(folder)).unwrap();
        }
        vm.install_stand_ins();
        vm.publish(RELEASE, "amd64");

        let mut world = vm.world();
        world.cluster_answers = true;
        world.secrets.insert("server".into(), token("server", SERVER_PASSWORD));
        world.secrets.insert("agent".into(), token("node", AGENT_PASSWORD));
        world.nodes.insert(NAME.into(), node(NAME));
        drop(world);
        world::serve(&vm.path("/world"), vm.world.clone());
        vm
    }

    pub fn agent(mut changes: Value) -> Self {
        changes["role"] = "agent".into();
        Self::new(changes)
    }

    /// `NODE_PYTHON` names another interpreter, such as the 3.6 of RHEL 8.
    fn install_stand_ins(&self) {
        fs::create_dir(self.path("/bin")).unwrap();
        for program in STAND_INS.split_whitespace() {
            let stand_in = concat!(env!("CARGO_MANIFEST_DIR"), "/src/node/scripts/tests/stand_in.sh");
            fs::copy(stand_in, self.path("/bin").join(program)).unwrap();
        }
        symlink(env::var("NODE_PYTHON").unwrap_or("/usr/bin/python3".into()), self.path("/bin/python3")).unwrap();
        self.write("/machine", "x86_64\n");
        self.write("/df-size", "130000\n");
        self.write("/df-avail", "120000\n");
        self.write("/restarts", "0\n");
        self.write("/journal", "");
        self.write("/statuses", "");
        self.write("/database", "etcd's data\n");
        self.write("/memory", "hard");
    }

    /// From now on, a stand-in whose command line holds `pattern` does nothing but exit with `status`.
    pub fn exit_with(&self, status: u8, pattern: &str) {
        self.write("/statuses", format!("{status} {pattern}\n{}", self.read("/statuses")));
    }

    /// From now on, no process can allocate more than this.
    pub fn limit_memory(&self, mebibytes: u64) {
        self.write("/memory", (mebibytes << 10).to_string());
    }

    /// Puts a release for one architecture under `folder`, with its list of checksums.
    pub fn publish(&self, folder: &str, arch: &str) {
        for role in ["server", "agent"] {
            let unit = format!("ExecStart=/usr/local/bin/rke2 {role}\n");
            self.write(&format!("/release/lib/systemd/system/rke2-{role}.service"), unit);
        }
        self.write("/release/bin/arch", arch);
        for program in ["/release/bin/rke2", "/release/bin/rke2-killall.sh"] {
            fs::copy(self.path("/bin/rke2"), self.path(program)).unwrap();
        }
        let tar = Command::new("tar").args(["cz", "bin", "lib"]).current_dir(self.path("/release")).output().unwrap();
        let mut files = vec![(format!("rke2.linux-{arch}.tar.gz"), tar.stdout)];
        let sets = ["core", "canal", "multus", "traefik", "ingress-nginx"];
        files.extend(sets.map(|set| (format!("rke2-images-{set}.linux-{arch}.tar.zst"), set.into())));
        let list: String = files.iter().map(|(name, bytes)| format!("{}  {name}\n", sha256(bytes))).collect();
        files.push((format!("sha256sum-{arch}.txt"), list.into()));
        self.world().downloads.extend(files.into_iter().map(|(name, bytes)| (format!("{folder}/{name}"), bytes)));
    }

    pub fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock().unwrap()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(&path[1..])
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    /// Empty if there is no such file.
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).unwrap_or_default()
    }

    pub fn mode(&self, path: &str) -> u32 {
        fs::metadata(self.path(path)).unwrap().permissions().mode() & 0o777
    }

    /// Asserts that the stand-ins were called with these, in this order.
    #[track_caller]
    pub fn assert_calls(&self, expected: &[&str]) {
        let calls = self.read("/calls");
        let mut lines = calls.lines();
        for wanted in expected {
            assert!(lines.any(|line| line.contains(wanted)), "no `{wanted}` in its turn in:\n{calls}");
        }
    }

    #[track_caller]
    pub fn assert_no_call(&self, unwanted: &str) {
        assert!(!self.read("/calls").contains(unwanted), "`{unwanted}` in:\n{}", self.read("/calls"));
    }

    pub fn bash(&self, arguments: &[&str], variables: &[(&str, &str)]) -> Output {
        let mut unshare = Command::new("unshare");
        unshare.args(["-Urnmu", "bash", "-c", ENTER, "enter"]).args(arguments).env_clear();
        unshare.env("PATH", format!("{}:/usr/bin:/bin", self.path("/bin").display()));
        unshare.env("FIXTURE", self.root.path()).env("TMPDIR", self.path("/tmp")).envs(variables.iter().copied());
        let output = unshare.output().expect("these tests need util-linux's unshare");
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!errors.starts_with("unshare:"), "these tests need user namespaces: {errors}");
        output
    }

    /// Returns the state, the phase and the message in which the boot ended.
    pub fn boot(&self) -> String {
        let output = self.bash(&["/var/lib/rke2-azure/boot.sh"], &[]);
        println!("{}{}", String::from_utf8_lossy(&output.stderr), self.read("/var/log/rke2-azure.log"));
        let boot: Value = serde_json::from_str(&self.read("/var/lib/rke2-azure/state/boot.json")).unwrap();
        let message = self.read("/var/lib/rke2-azure/state/message");
        format!("{} {} {message}", boot["state"].as_str().unwrap(), boot["phase"].as_str().unwrap()).trim().into()
    }

    #[track_caller]
    pub fn booted(self) -> Self {
        assert_eq!(self.boot(), "done finish");
        self
    }

    /// Sends a verb with guards that hold, unless `fields` overrides them.
    pub fn ctl(&self, verb: &str, fields: Value) -> Value {
        let nonce = self.read("/var/lib/rke2-azure/state/nonce");
        let mut request = json!({ "format": 1, "nonce": nonce.trim(), "expires": now() + 600, "uid": UID });
        merge(&mut request, fields);
        self.send(verb, &request)
    }

    /// The request goes in small pieces.
    pub fn send(&self, verb: &str, request: &Value) -> Value {
        let packed = gzip(request.to_string().as_bytes());
        let pieces: Vec<(String, String)> = (packed.chunks(60).enumerate())
            .map(|(index, piece)| (format!("RKE2_REQUEST_{index}"), BASE64_STANDARD.encode(piece)))
            .collect();
        self.call(verb, &pieces)
    }

    /// Runs `ctl.sh` with the parameters that carry a request.
    pub fn call(&self, verb: &str, pieces: &[(String, String)]) -> Value {
        self.exchange(verb, pieces).0
    }

    /// The same, with what it printed to standard error.
    pub fn exchange(&self, verb: &str, pieces: &[(String, String)]) -> (Value, String) {
        let helper = ctl_helper();
        let mut variables = vec![("RKE2_VERB", verb), ("RKE2_HELPER", &helper)];
        variables.extend(pieces.iter().map(|(name, value)| (name.as_str(), value.as_str())));
        let output = self.bash(&["-c", CTL], &variables);
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        let line = String::from_utf8(output.stdout).unwrap();
        assert!(line.len() < 4000 && line.lines().count() == 1, "{line}");
        (serde_json::from_str(&line).unwrap(), String::from_utf8(output.stderr).unwrap())
    }
}
