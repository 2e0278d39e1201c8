//! Runs download-rke2.sh against a local mirror, with stand-ins for skopeo and zstd.
//!
//! `make test-scripts` compiles this file on its own and runs it from the root of the repository.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{self, Command};
use std::sync::{Arc, Mutex};
use std::{env, fs, thread};

const SYSTEM: &str = "awk bash cat curl cut dirname gzip mkdir mv rm sed sha256sum shasum tr";

/// As a shell writes them, since a program that this process had open for writing may be too busy to run.
const STAND_INS: &str = r#"
program() { printf '#!/bin/sh\n%s\n' "$2" >"$1" && chmod +x "$1"; }
program uname 'echo x86_64'
program zstd cat
program skopeo 'echo "$*"; [ ! -e "$HOME/registry-is-down" ]'
"#;

const VERSION: &str = "v1.34.4+rke2r1";
const TARBALL: &str = "rke2.linux-amd64.tar.gz";
/// The provider's own tests hold this page equal to its pins.
const GUIDE: &str = include_str!("../docs/guides/add-ons.md");

/// Every file of a release holds this.
const CONTENT: &[u8] = b"abc";
const CONTENT_SHA256: &str = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
const EMPTY_GZIP: &[u8] = &[0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 3, 3, 0, 0, 0, 0, 0, 0, 0, 0, 0];

#[derive(Default)]
struct Mirror {
    /// By file name, whatever the folder.
    files: BTreeMap<String, Vec<u8>>,
    ignores_ranges: bool,
    /// The path, and the first byte asked for.
    requests: Vec<(String, usize)>,
}

impl Mirror {
    fn answer(&mut self, mut stream: TcpStream) {
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let path = head[0].split(' ').nth(1).unwrap();
        let range = head.iter().find_map(|line| line.strip_prefix("Range: bytes=")?.strip_suffix('-'));
        let from = range.map_or(0, |from| from.parse().unwrap());
        self.requests.push((path.to_owned(), from));
        let (status, body) = match self.files.get(path.rsplit('/').next().unwrap()) {
            None => ("404 Not Found".to_owned(), &[][..]),
            Some(file) if from == 0 || self.ignores_ranges => ("200 OK".to_owned(), &file[..]),
            Some(file) => {
                let range = format!("bytes {from}-{}/{}", file.len() - 1, file.len());
                (format!("206 Partial Content\r\nContent-Range: {range}"), &file[from..])
            }
        };
        let head = format!("HTTP/1.1 {status}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", body.len());
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
    }
}

fn pinned_charts() -> Vec<String> {
    let mut charts: Vec<_> = GUIDE.split(['/', '>']).filter(|word| word.ends_with(".tgz")).map(str::to_owned).collect();
    charts.sort();
    charts
}

struct Machine {
    root: PathBuf,
    url: String,
    mirror: Arc<Mutex<Mirror>>,
}

impl Machine {
    fn new(name: &str) -> Self {
        let root = env::temp_dir().join(format!("download rke2-{}-{name}", process::id()));
        fs::create_dir_all(root.join("bin")).unwrap();
        let path = env::var_os("PATH").unwrap();
        for program in SYSTEM.split(' ') {
            if let Some(found) = env::split_paths(&path).map(|dir| dir.join(program)).find(|file| file.exists()) {
                symlink(found, root.join("bin").join(program)).unwrap();
            }
        }
        assert!(Command::new("sh").args(["-ec", STAND_INS]).current_dir(root.join("bin")).status().unwrap().success());

        let archives =
            ["core", "canal", "cilium", "traefik"].map(|set| format!("rke2-images-{set}.linux-amd64.tar.zst"));
        let names = || archives.iter().cloned().chain([TARBALL.to_owned()]);
        let list: String = names().map(|name| format!("{} *{name}\r\n", CONTENT_SHA256.to_uppercase())).collect();
        let mut files: BTreeMap<_, _> = names().map(|name| (name, CONTENT.to_vec())).collect();
        files.extend(pinned_charts().into_iter().map(|name| (name, EMPTY_GZIP.to_vec())));
        files.insert("sha256sum-amd64.txt".into(), list.into());

        let mirror = Arc::new(Mutex::new(Mirror { files, ..Mirror::default() }));
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let served = mirror.clone();
        thread::spawn(move || listener.incoming().flatten().for_each(|stream| served.lock().unwrap().answer(stream)));
        Self { root, url, mirror }
    }

    /// Returns what the script wrote to standard error, as `Err` if it failed.
    fn download(&self, versions: &[&str]) -> Result<String, String> {
        let output = Command::new("scripts/download-rke2.sh")
            .arg(self.path(""))
            .args(versions)
            .env_clear()
            .env("PATH", self.root.join("bin"))
            .env("HOME", &self.root)
            .env("ARTIFACT_URL", &self.url)
            .output()
            .unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    fn path(&self, path: &str) -> PathBuf {
        self.root.join("releases").join(path)
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn serve(&self, name: &str, content: &[u8]) {
        self.mirror.lock().unwrap().files.insert(name.into(), content.into());
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        fs::remove_dir_all(&self.root).unwrap();
    }
}

#[test]
fn fills_the_folder_and_then_asks_only_for_the_checksums() {
    let machine = Machine::new("fills");
    machine.download(&[VERSION]).unwrap();
    let archives = ["canal", "core", "traefik"].map(|set| format!("rke2-images-{set}.linux-amd64.tar.zst"));
    assert_eq!(machine.names(VERSION), [&archives[..], &[TARBALL.into(), "sha256sum-amd64.txt".into()]].concat());
    assert_eq!(pinned_charts().len(), 4);
    assert_eq!(machine.names("charts"), pinned_charts());
    let asked = fs::read_to_string(machine.path("images/busybox-1.37.tar.zst")).unwrap();
    let busybox = "docker.io/library/busybox:1.37";
    assert!(asked.ends_with(&format!(" docker://{busybox} docker-archive:/dev/stdout:{busybox}\n")), "{asked}");

    let again = machine.download(&[VERSION]).unwrap();
    assert_eq!(again, format!("Downloading {}v1.34.4%2Brke2r1/sha256sum-amd64.txt\n", machine.url));
}

#[test]
fn takes_the_pinned_image_tags_of_each_minor() {
    // Oldest first, and split so that the two tags are at 1 and 3.
    let rows: Vec<Vec<_>> = GUIDE.lines().filter(|l| l.starts_with("| 1.")).map(|l| l.split('`').collect()).collect();
    let webhook = GUIDE.split('`').find_map(|image| image.split_once("/webhook:")).unwrap().1;
    for (version, row) in [("v1.33.11+rke2r1", &rows[0]), (VERSION, &rows[1]), ("v1.99.0+rke2r1", rows.last().unwrap())]
    {
        let machine = Machine::new(version);
        machine.download(&[version]).unwrap();
        let (disk, others): (Vec<_>, Vec<_>) =
            machine.names("images").into_iter().partition(|name| name.contains("csi") || name.contains("liveness"));
        let expected = [
            format!("azure-cloud-controller-manager-{}.tar.zst", row[1]),
            format!("azure-cloud-node-manager-{}.tar.zst", row[1]),
            "busybox-1.37.tar.zst".to_owned(),
            format!("cluster-autoscaler-{}.tar.zst", row[3]),
            format!("webhook-{webhook}.tar.zst"),
        ];
        assert_eq!(others, expected);
        assert_eq!(disk.len(), GUIDE.matches("/kubernetes-csi/").count(), "{disk:?}");
    }
}

#[test]
fn resumes_a_download_or_starts_again_where_the_mirror_cannot() {
    for (part, ignores_ranges, expected) in [("a", false, &[1][..]), ("a", true, &[1, 0]), ("abc", false, &[])] {
        let machine = Machine::new("resumes");
        machine.mirror.lock().unwrap().ignores_ranges = ignores_ranges;
        fs::create_dir_all(machine.path(VERSION)).unwrap();
        fs::write(machine.path(&format!("{VERSION}/{TARBALL}.part")), part).unwrap();
        machine.download(&[VERSION]).unwrap();
        assert_eq!(fs::read(machine.path(VERSION).join(TARBALL)).unwrap(), CONTENT);
        let requests = &machine.mirror.lock().unwrap().requests;
        let starts: Vec<_> = requests.iter().filter(|(path, _)| path.ends_with(TARBALL)).map(|r| r.1).collect();
        assert_eq!(starts, expected);
    }
}

#[test]
fn discards_a_file_with_another_checksum() {
    let machine = Machine::new("checksum");
    machine.serve(TARBALL, b"abd");
    let said = machine.download(&[VERSION]).unwrap_err();
    assert!(said.contains(&format!("{TARBALL} does not have the checksum {CONTENT_SHA256}")), "{said}");
    assert_eq!(machine.names(VERSION), ["sha256sum-amd64.txt.part"]);
}

#[test]
fn names_what_the_mirror_lacks() {
    let machine = Machine::new("lacks");
    let chart = &pinned_charts()[0];
    machine.serve(chart, b"<html>Sign in</html>");
    assert!(machine.download(&[VERSION]).unwrap_err().contains(&format!("/charts/{chart} is not a chart's archive")));
    assert!(!machine.names("charts").contains(chart));

    machine.serve("sha256sum-amd64.txt", b"<html>Sign in</html>");
    assert!(machine.download(&[VERSION]).unwrap_err().contains(&format!("has no checksum for {TARBALL}")));

    machine.mirror.lock().unwrap().files.clear();
    assert!(machine.download(&[VERSION]).unwrap_err().contains(&format!("could not download {}v1.34.4", machine.url)));
}

#[test]
fn keeps_no_image_whose_download_failed() {
    let machine = Machine::new("registry");
    fs::write(machine.root.join("registry-is-down"), "").unwrap();
    let said = machine.download(&[VERSION]).unwrap_err();
    assert!(said.contains("could not download the image docker.io/library/busybox:1.37"), "{said}");
    assert_eq!(machine.names("images"), ["busybox-1.37.tar.part"]);
}

#[test]
fn refuses_before_it_writes() {
    let machine = Machine::new("refuses");
    let refuses = |versions: &[&str], expected: &str| {
        let said = machine.download(versions).unwrap_err();
        assert!(said.contains(expected), "{said}");
        assert!(!machine.path("").exists());
    };
    refuses(&[], "usage: ");
    refuses(&[VERSION, "1.34.4"], "1.34.4 is not a version of RKE2");
    refuses(&["v1.9.0+rke2r1"], "v1.9.0+rke2r1 is older than any");
    fs::remove_file(machine.root.join("bin/skopeo")).unwrap();
    refuses(&[VERSION], "skopeo is missing");
}
