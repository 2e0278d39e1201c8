//! `--nodes rke2`, as far as it goes without RKE2's files: one VM under real systemd and cloud-init.

#![cfg(target_os = "linux")]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

const BINARY: &str = env!("CARGO_BIN_EXE_rke2-sandbox");
const SCRIPT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/vm.sh");
const TOOLS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.tools/bin");
const BOOTED: &str = "booted: running status: done ran panic=0 forward=0 rules=0\n";

/// Makes `releases`, which has the names of a release's files and one image.
const RELEASES: &str = r#"
    mkdir -p tmp releases/images releases/v1.34.4+rke2r1
    chmod 755 . tmp
    for arch in amd64 arm64; do
        echo sums | tee releases/v1.34.4+rke2r1/rke2.linux-$arch.tar.gz >releases/v1.34.4+rke2r1/sha256sum-$arch.txt
    done
    echo layer >layer.tar
    echo '{"rootfs": {"diff_ids": ["sha256:'$(sha256sum <layer.tar | cut -c-64)'"]}}' >config.json
    echo '[{"Config": "config.json", "RepoTags": ["example/tiny:1"], "Layers": ["layer.tar"]}]' >manifest.json
    tar --create --zstd --file releases/images/tiny.tar.zst manifest.json config.json layer.tar"#;

/// A folder to run in, or `None` if this user cannot boot a VM.
fn workplace(test: &str) -> Option<TempDir> {
    if !rustix::process::geteuid().is_root() {
        // The harness would hide what `eprintln!` says.
        std::io::stderr().write_all(format!("\nNOT RUN: {test} boots a VM, which needs root\n\n").as_bytes()).unwrap();
        return None;
    }
    let directory = tempfile::tempdir().unwrap();
    assert!(Command::new("sh").args(["-ec", RELEASES]).current_dir(&directory).status().unwrap().success());
    Some(directory)
}

fn sandbox(directory: &Path, arguments: &[&str]) -> Command {
    let path = format!("{}:{TOOLS}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
    let mut command = Command::new(BINARY);
    command.arg("run").args(arguments).current_dir(directory).env("PATH", path).env("TMPDIR", directory.join("tmp"));
    command.env_remove("RKE2_SANDBOX").stdin(Stdio::null());
    command
}

fn boot(directory: &Path, errand: &str) -> Command {
    sandbox(directory, &["--nodes", "rke2", "--releases", "releases", "--", SCRIPT, errand])
}

fn shell(script: &str, argument: &Path) -> String {
    String::from_utf8(Command::new("sh").args(["-c", script]).arg(argument).output().unwrap().stdout).unwrap()
}

/// The host's settings that a VM writes or could, and its interfaces.
fn settings() -> String {
    let script = "cd /proc/sys; grep . kernel/panic kernel/hostname kernel/core_pattern kernel/pid_max \
        vm/overcommit_memory net/ipv4/ip_forward; ls /sys/class/net";
    shell(script, Path::new("sh"))
}

/// What exists on the host of the run with this directory for disks, whose name its cgroups have too.
fn traces(disks: &Path) -> Vec<String> {
    let script = r#"name=${0##*/}
        [ -e "$0" ] && echo directory
        grep -qs "$name" /proc/self/mounts && echo mount
        grep -qs "$name" /sys/block/loop*/loop/backing_file && echo loop device
        grep -qs "$name" /proc/[0-9]*/cgroup && echo process
        find /sys/fs/cgroup -name "$name" 2>/dev/null | grep -q . && echo cgroup"#;
    shell(script, disks).lines().map(String::from).collect()
}

fn disks(directory: &Path) -> PathBuf {
    fs::read_dir(directory.join("tmp")).unwrap().next().unwrap().unwrap().path()
}

/// The kernel lets go of a loop device a moment after its last user.
fn assert_gone(disks: &Path) {
    let is_gone = |_| traces(disks).is_empty() || (std::thread::sleep(Duration::from_millis(200)), false).1;
    assert!((0..300).any(is_gone), "left on the host: {:?}", traces(disks));
}

#[test]
fn a_real_vm_boots_takes_commands_and_keeps_its_disk_until_it_is_reimaged() {
    let Some(directory) = workplace("the tour of a VM") else { return };
    let before = settings();
    let mut run = boot(directory.path(), "tour").stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().as_deref(), Some(BOOTED.trim()));
    let disks = disks(directory.path());
    assert_eq!(
        Vec::from_iter(lines),
        [
            "command: root under systemd",
            "no extension: none",
            "scripts: root under systemd,upgraded by bash",
            "not found: HealthState/initializing",
            "says Healthy: HealthState/healthy",
            "says Unhealthy: HealthState/unhealthy",
            "silent: HealthState/unknown",
            "changed: running status: done ran kept panic=77 forward=1 rules=1",
            "pod: refused",
            "metadata: Linux",
            "mirror: sums",
            "registry: layer",
            "without a role: 401",
            "with AcrPull: 200 layer",
            "record: 10.0.0.4",
            "unhealthy: closed",
            "healthy: hello",
            "by name: hello",
            "killed: closed",
            "cleared: hello",
            "exits: refused",
            "sync: None",
            "restarted: running status: done ran kept panic=0 forward=0 rules=0",
            "rebooted: running status: done ran kept panic=0 forward=0 rules=0",
            "reimaged: running status: done ran panic=0 forward=0 rules=0",
            "scripts: upgraded by bash",
        ]
    );
    assert!(run.wait().unwrap().success());
    assert_gone(&disks);
    assert_eq!(settings(), before);
}

#[test]
fn a_real_vm_of_a_killed_run_leaves_nothing_on_the_host() {
    let Some(directory) = workplace("the killed run") else { return };
    let before = settings();
    let mut run = boot(directory.path(), "wait").stdout(Stdio::piped()).spawn().unwrap();
    let mut line = String::new();
    BufReader::new(run.stdout.take().unwrap()).read_line(&mut line).unwrap();
    assert_eq!(line, BOOTED);
    let disks = disks(directory.path());
    assert_eq!(traces(&disks), ["directory", "loop device", "process", "cgroup"]);
    run.kill().unwrap();
    run.wait().unwrap();
    assert_gone(&disks);
    assert_eq!(settings(), before);
}

#[test]
fn wrong_options_are_named_before_anything_is_written() {
    let directory = tempfile::tempdir().unwrap();
    for folder in ["empty", "half/v1.34.4+rke2r1", "whole/v1.34.4+rke2r1"] {
        fs::create_dir_all(directory.path().join(folder)).unwrap();
    }
    for name in ["rke2.linux-amd64.tar.gz", "sha256sum-amd64.txt", "rke2.linux-arm64.tar.gz", "sha256sum-arm64.txt"] {
        fs::write(directory.path().join("whole/v1.34.4+rke2r1").join(name), "").unwrap();
    }
    for (options, cause) in [
        ("--nodes rke2", "--releases <DIR>"),
        ("--releases whole", "only for --nodes rke2"),
        ("--nodes rke2 --releases nowhere", "nowhere is not a directory"),
        ("--nodes rke2 --releases empty", "empty holds no release"),
        ("--nodes rke2 --releases half", "has no rke2.linux-"),
        ("--nodes rke2 --releases whole --vm-image none.tar", "none.tar is not a file"),
    ] {
        let arguments: Vec<_> = options.split(' ').chain(["--", "true"]).collect();
        let output = sandbox(directory.path(), &arguments).output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause), "{options}: {said}");
        assert!(!directory.path().join(".rke2-sandbox").exists());
    }
}
