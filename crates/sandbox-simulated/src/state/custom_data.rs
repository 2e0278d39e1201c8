//! What cloud-init leaves on a disk, read once for all the VMs that share it.

use std::collections::BTreeMap;

use anyhow::{Context, ensure};
use sandbox_nodes::api_server::{ApiServer, File};
use sandbox_nodes::cloud_config::CloudConfig;
use sandbox_nodes::protocol::{SETTINGS_PATH, Settings};
use sandbox_nodes::release::Release;
use sandbox_nodes::rke2_config::{Config, Host};

const BOOT_SCRIPT: &str = "/var/lib/rke2-azure/boot.sh";
const BOOT_UNIT: &str = "rke2-azure-boot";
const REGISTRATION: &str = "/etc/rke2-azure/registration.yaml";

#[derive(Debug)]
pub struct CustomData {
    pub settings: Settings,
    pub release: Release,
    pub host: Host,
    /// What a server's API server starts as, or why it exits.
    pub api_server: Result<ApiServer, String>,
    files: BTreeMap<String, String>,
    /// RKE2's configuration before and after the Node has first existed, or why RKE2 cannot read it.
    configs: [Result<Config, String>; 2],
}

impl CustomData {
    /// Fails if the boot script would never get as far as making its nonce.
    pub fn parse(custom_data: &str) -> anyhow::Result<Self> {
        let CloudConfig { files, runcmd } = CloudConfig::parse(custom_data)?;
        let files: BTreeMap<_, _> =
            files.into_iter().map(|(path, file)| (path, String::from_utf8_lossy(&file.content).into_owned())).collect();
        let starts = |line: &String| line.contains(BOOT_UNIT) && (line.contains("start") || line.contains("--now"));
        ensure!(runcmd.iter().any(starts), "runcmd does not start {BOOT_UNIT}.service");
        let file = |path| files.get(path).with_context(|| format!("the custom data does not write {path}"));
        file(BOOT_SCRIPT)?;
        let settings = Settings::parse(file(SETTINGS_PATH)?).with_context(|| format!("reading {SETTINGS_PATH}"))?;

        let mut host = if settings.cis_profile { Host::hardened() } else { Host::default() };
        host.apply_sysctls(file("/etc/sysctl.d/90-rke2-azure.conf").map_or("", String::as_str));
        let configs = [files.get(REGISTRATION), None].map(|registration| {
            let drop_in = registration.map(|text| ("/etc/rancher/rke2/config.yaml.d/50-registration.yaml", text));
            let all = files.iter().map(|(path, text)| (path.as_str(), text)).chain(drop_in);
            Config::read(all.map(|(path, text)| (path, text.as_str()))).map_err(|error| format!("{error:#}"))
        });
        let release = settings.rke2_version.parse()?;
        let api_server = configs[0].as_ref().map_err(String::clone).and_then(|config| {
            ApiServer::start(config, release, |path| known_file(&files, path)).map_err(|error| format!("{error:#}"))
        });
        Ok(Self { release, settings, host, api_server, files, configs })
    }

    pub fn file(&self, path: &str) -> Option<&str> {
        self.files.get(path).map(String::as_str)
    }

    pub fn config(&self, has_registered: bool) -> anyhow::Result<&Config> {
        self.configs[usize::from(has_registered)].as_ref().map_err(|message| anyhow::anyhow!("{message}"))
    }
}

/// No hook runs here and no image has files, so one is known to be missing only from the folders that custom data owns.
fn known_file<'a>(files: &'a BTreeMap<String, String>, path: &str) -> File<'a> {
    let is_ours = ["/etc/rancher/", "/etc/rke2-azure/"].iter().any(|folder| path.starts_with(folder));
    match files.get(path) {
        Some(text) => File::Text(text),
        None if is_ours && !files.contains_key("/etc/rke2-azure/pre-userdata") => File::Missing,
        None => File::Unknown,
    }
}

/// What a hook prints, and its exit status. No shell runs: only `echo` and `exit` count, and only at the left margin
/// or after one another on a line.
pub fn run_hook(script: &str) -> (Vec<String>, u8) {
    let mut output = Vec::new();
    for line in script.lines().filter(|line| !line.starts_with(char::is_whitespace)) {
        for command in line.split(';').map(str::trim) {
            match command.split_once(' ').unwrap_or((command, "0")) {
                ("echo", words) => output.push(words.trim_end_matches(">&2").trim().trim_matches(['"', '\'']).into()),
                ("exit", rest) => match rest.split_whitespace().next().map(str::parse::<u32>) {
                    Some(Ok(status)) => return (output, status as u8),
                    _ => break,
                },
                _ => break,
            }
        }
    }
    (output, 0)
}

#[cfg(test)]
mod tests {
    use super::run_hook;

    #[test]
    fn only_a_plain_exit_ends_a_hook() {
        for (script, status) in [
            ("#!/bin/sh\nexit 7\n", 7),
            ("echo one; exit 3 # why\r\n", 3),
            ("exit\nexit 1", 0),
            ("test -f /x || exit 1", 0),
            ("if false; then echo no; exit 1; fi", 0),
            ("if false; then\n  exit 1\nfi", 0),
        ] {
            assert_eq!(run_hook(script).1, status, "{script}");
        }
        assert_eq!(run_hook("echo 'no disk' >&2\nexit 1\necho later").0, ["no disk"]);
    }
}
