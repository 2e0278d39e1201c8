//! Runs install-tools.sh as on a machine without micromamba, mamba or conda, against a local release server.
//!
//! `make test-scripts` compiles this file on its own and runs it from the root of the repository.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

/// All that the script may need from the system. One of the two checksum programs is enough.
const SYSTEM: &str = "bash cat chmod curl cut dirname find head ln mkdir mv rm sha256sum shasum uname";

/// Stands in for micromamba: `create --yes --quiet --prefix DIR ...` makes the programs of the group `terraform`.
const MICROMAMBA: &str = r#"#!/bin/sh
mkdir -p "$5/bin"
for program in terraform tofu; do
  printf '#!/bin/sh\necho %s\n' "$*" >"$5/bin/$program"
  chmod +x "$5/bin/$program"
done
"#;
const MICROMAMBA_SHA256: &str = "f2c3040f2907f4a24096c9e36e2e1ff07520326eea62b1288b56a0f65ae5b51e";

struct Machine {
    root: PathBuf,
    releases: String,
    downloads: Arc<Mutex<Vec<String>>>,
}

impl Machine {
    fn new(name: &str) -> Self {
        let root = env::temp_dir().join(format!("install-tools-{}-{name}", process::id()));
        fs::create_dir_all(root.join("bin")).unwrap();
        let path = env::var_os("PATH").unwrap();
        for program in SYSTEM.split(' ') {
            if let Some(found) = env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.exists()) {
                symlink(found, root.join("bin").join(program)).unwrap();
            }
        }

        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let releases = format!("http://{}", listener.local_addr().unwrap());
        let downloads = Arc::<Mutex<Vec<String>>>::default();
        let log = downloads.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map(Result::unwrap);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                log.lock().unwrap().push(head[0].clone());
                write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{MICROMAMBA}", MICROMAMBA.len()).unwrap();
            }
        });
        Self { root, releases, downloads }
    }

    /// Returns what the script wrote to standard error, as `Err` if it failed.
    fn install(&self, group: &str, checksum: Option<&str>) -> Result<String, String> {
        let output = Command::new("scripts/install-tools.sh")
            .arg(group)
            .env_clear()
            .env("PATH", self.root.join("bin"))
            .env("TOOLS_DIR", self.root.join("tools"))
            .env("MICROMAMBA_RELEASES_URL", &self.releases)
            .envs(checksum.map(|checksum| ("MICROMAMBA_SHA256", checksum)))
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(said) } else { Err(said) }
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.root).unwrap();
    }
}

#[test]
fn downloads_micromamba_and_installs_once() {
    let machine = Machine::new("once");
    assert!(machine.install("terraform", Some(MICROMAMBA_SHA256)).unwrap().contains("Installing terraform="));
    let asked = Command::new(machine.root.join("tools/bin/tofu")).output().unwrap().stdout;
    assert!(String::from_utf8(asked).unwrap().contains("--override-channels --channel conda-forge terraform=1.15."));

    assert_eq!(machine.install("terraform", Some(MICROMAMBA_SHA256)).unwrap(), "");
    let downloads = machine.downloads.lock().unwrap();
    assert!(matches!(&downloads[..], [only] if only.starts_with("GET /2.9.0-0/micromamba-")), "{downloads:?}");
}

#[test]
fn refuses_a_download_that_lacks_the_pinned_checksum() {
    let machine = Machine::new("checksum");
    let said = machine.install("terraform", None).unwrap_err();
    assert!(said.contains(&format!("has the checksum {MICROMAMBA_SHA256}, not ")), "{said}");
    let left: Vec<_> = fs::read_dir(machine.root.join("tools")).unwrap().map(|e| e.unwrap().file_name()).collect();
    assert_eq!(left, ["bin"]);
}

#[test]
fn names_the_groups_when_one_is_misspelt() {
    let said = Machine::new("usage").install("terrafrom", None).unwrap_err();
    assert!(said.contains("there is no group terrafrom. Name one or more of: terraform,"), "{said}");
}
