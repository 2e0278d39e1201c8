//! The files of a release, packed from the binaries under test, and the versions of Terraform that they promise.

use std::fs;
use std::path::{Path, PathBuf};

use acceptance_tests::{Outcome, Scenario, Tool, Workspace, assert_mentions, repository};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const PASSPHRASE: &str = "open sesame";

/// Runs a step of the script behind `make dist`, into the workspace's folder `dist`, and signs with a keyring's key.
fn dist(tf: &Workspace, key: Option<(&Keyring, &str)>, arguments: &[&str]) -> Outcome {
    // The scenario has a home of its own, in which Cargo has no crates.
    let mut script = std::process::Command::new(repository().join("scripts/release/dist.py"));
    script.args(arguments).arg("--out").arg(tf.path("dist")).env("CARGO", env!("CARGO"));
    match key {
        Some((keyring, key)) => {
            script.env("GNUPGHOME", keyring.0.path()).env("GPG_KEY", key).env("GPG_PASSPHRASE", PASSPHRASE)
        }
        None => script.env_remove("GPG_KEY"),
    };
    let output = script.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Outcome { command: format!("dist.py {arguments:?}"), code: output.status.code().unwrap(), stdout, stderr }
}

#[track_caller]
fn shell(tf: &Workspace, script: &str) -> String {
    tf.command("bash").args(&["-euo", "pipefail", "-c", script]).run().success().stdout
}

/// The one file in `dist` with this start and end.
#[track_caller]
fn asset(tf: &Workspace, program: &str, end: &str) -> PathBuf {
    let names = fs::read_dir(tf.path("dist")).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let found: Vec<_> =
        names.filter(|name| name.starts_with(&format!("{program}_{VERSION}_")) && name.ends_with(end)).collect();
    assert_eq!(found.len(), 1, "{found:?}");
    tf.path("dist").join(&found[0])
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

#[test]
fn the_zip_runs_the_quickstart_with_every_tool() {
    Scenario::new().run(|tf| {
        let binaries = shell(tf, "dirname \"$(command -v rke2-sandbox)\"");
        dist(tf, None, &["pack", "--binaries", binaries.trim_end()]).success();
        let zip = asset(tf, "terraform-provider-rke2", ".zip");
        tf.write(&format!("mirror/terraform.local/rke2-azure/rke2/{}", name(&zip)), fs::read(&zip).unwrap());
        let mirror =
            format!("provider_installation {{\n  filesystem_mirror {{ path = {:?} }}\n}}\n", tf.path("mirror"));
        tf.write("terraformrc", mirror);

        for tool in [Tool::Terraform1_3, Tool::Terraform1_5, Tool::Terraform, Tool::Tofu] {
            let user = tf.another(tool);
            user.example("quickstart");
            let init = format!("TF_CLI_CONFIG_FILE={:?} {} init -no-color", tf.path("terraformrc"), tool.program());
            assert_mentions(&shell(&user, &init), &[&format!("Installed terraform.local/rke2-azure/rke2 v{VERSION}")]);
            // Only the zip has this file.
            assert_mentions(&shell(&user, "cat .terraform/providers/*/*/*/*/*/THIRD-PARTY-NOTICES"), &["\nrustls 0."]);
            user.apply();
            tf.report().assert_ready(3, 2);
            user.destroy();
        }

        check_sandbox_archive(tf);
        check_bill_of_materials(tf);
        check_sums_and_signatures(tf);
    });
}

fn check_sandbox_archive(tf: &Workspace) {
    let user = tf.another(Tool::Terraform);
    user.example("quickstart");
    shell(&user, &format!("mkdir unpacked && tar -xzf {:?} -C unpacked", asset(tf, "rke2-sandbox", ".tar.gz")));
    let plan = shell(&user, "unpacked/rke2-sandbox run --state own -- sh -c 'terraform init && terraform plan'");
    assert_mentions(&plan, &["3 to add"]);
}

fn check_bill_of_materials(tf: &Workspace) {
    let bill = fs::read(asset(tf, "terraform-provider-rke2", ".cdx.json")).unwrap();
    let bill: serde_json::Value = serde_json::from_slice(&bill).unwrap();
    let components = bill["components"].as_array().unwrap();
    let has = |name: &str| components.iter().any(|component| component["name"] == name);
    assert!(has("lifecycle") && has("azure_identity") && has("aws-lc-sys"));
    assert!(!has("rke2-sandbox") && !has("proptest") && !has("protox"), "it lists what is not shipped");
    assert!(components.iter().all(|component| component["licenses"][0]["expression"] != ""));
}

/// Ends the agent that GnuPG starts for a keyring, also when the test fails.
struct Keyring(tempfile::TempDir);

impl Drop for Keyring {
    fn drop(&mut self) {
        let _ = std::process::Command::new("gpgconf")
            .env("GNUPGHOME", self.0.path())
            .args(["--kill", "gpg-agent"])
            .status();
    }
}

fn check_sums_and_signatures(tf: &Workspace) {
    assert_mentions(&dist(tf, None, &["seal"]).success().stdout, &["Nothing is signed"]);
    let [sums, zip, manifest] =
        ["SHA256SUMS", ".zip", "manifest.json"].map(|end| asset(tf, "terraform-provider-rke2", end));
    let checked = shell(tf, &format!("cd dist && sha256sum --check {}", name(&sums)));
    assert_eq!(checked, format!("{}: OK\n{}: OK\n", name(&zip), name(&manifest)));
    assert_eq!(shell(tf, "cd dist && sha256sum --check extras_*").lines().count(), 3);
    assert_mentions(&fs::read_to_string(manifest).unwrap(), &[r#""protocol_versions": ["6.0"]"#]);

    let keyring = Keyring(tempfile::tempdir().unwrap());
    let gpg = format!("gpg --homedir {:?} --batch", keyring.0.path());
    for algorithm in ["ed25519", "rsa2048"] {
        let make = format!(
            "--pinentry-mode loopback --passphrase '{PASSPHRASE}' --quick-generate-key {algorithm} {algorithm}"
        );
        shell(tf, &format!("{gpg} {make} sign 1d"));
    }
    assert_mentions(&dist(tf, Some((&keyring, "ed25519")), &["seal"]).failure().stderr, &["only RSA and DSA"]);
    dist(tf, Some((&keyring, "rsa2048")), &["seal"]).success();
    for list in [sums, asset(tf, "extras", "checksums.txt")] {
        let signature = format!("{}.sig", list.display());
        assert!(!fs::read(&signature).unwrap().starts_with(b"-----"), "the Registry takes only a binary signature");
        shell(tf, &format!("{gpg} --verify {signature:?} {list:?}"));
    }
}
