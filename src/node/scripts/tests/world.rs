//! All that a test's VM can reach, behind one Unix socket: downloads, Azure's services and the Kubernetes API.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::thread;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

pub const ACCESS_TOKEN: &str = "access-token-of-the-vm";
pub const VM_ID: &str = "9f31c2ab-0000-4000-8000-000000000000";
pub const UID: &str = "uid-of-kube-system";

#[derive(Default)]
pub struct World {
    /// By host and path.
    pub downloads: BTreeMap<String, Vec<u8>>,
    pub secrets: BTreeMap<String, String>,
    pub secret_tags: BTreeMap<String, Value>,
    /// A second statestore, at `other.vault.test` and `other.blob.test`.
    pub other: Option<Box<World>>,
    pub blobs: BTreeMap<String, Blob>,
    pub container_is_gone: bool,
    /// A blob is stored, and the answer is an error.
    pub loses_replies: bool,
    /// The status and the body for a host and a path, which come before all else.
    pub replies: BTreeMap<&'static str, (u16, String)>,
    /// The bodies that were sent to those.
    pub forms: Vec<String>,
    pub cluster_answers: bool,
    pub nodes: BTreeMap<String, Value>,
    /// No eviction removes them.
    pub pods: Vec<Value>,
    /// The other objects, by their path without its version.
    pub objects: BTreeMap<String, Value>,
    /// The kinds that each group and version serves.
    pub kinds: BTreeMap<&'static str, Vec<&'static str>>,
    /// The status with which the Kubernetes API fails every call.
    pub api_failure: Option<u16>,
    /// The status and the message with which it refuses to apply the object of each name.
    pub refusals: BTreeMap<&'static str, (u16, &'static str)>,
    /// `METHOD path` of each call to the Kubernetes API.
    pub api_calls: Vec<String>,
    /// The one that RKE2's supervisor takes, and the path and body of each PUT to it.
    pub supervisor_password: String,
    pub supervisor_puts: Vec<(String, Value)>,
}

#[derive(Clone, Default)]
pub struct Blob {
    pub metadata: BTreeMap<String, String>,
    pub bytes: Vec<u8>,
}

struct Request {
    method: String,
    url: url::Url,
    headers: BTreeMap<String, String>,
    body: Vec<u8>,
}

type Reply = (u16, Blob);

fn reply(status: u16, body: impl ToString) -> Reply {
    (status, Blob { bytes: body.to_string().into_bytes(), ..Blob::default() })
}

pub fn serve(socket: &Path, world: Arc<Mutex<World>>) {
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || listener.incoming().flatten().for_each(|stream| drop(exchange(stream, &world))));
}

fn exchange(mut stream: UnixStream, world: &Mutex<World>) -> io::Result<()> {
    let mut reader = BufReader::new(stream.try_clone()?);
    let head: Vec<String> = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let headers: BTreeMap<String, String> = (head.iter().filter_map(|line| line.split_once(": ")))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    if headers.contains_key("expect") {
        stream.write_all(b"HTTP/1.1 100 Continue\r\n\r\n")?;
    }
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body)?;
    let line: Vec<&str> = head[0].split(' ').collect();
    let url = format!("http://{}{}", headers["host"], line[1]).parse().unwrap();
    let (status, blob) = world.lock().unwrap().answer(&Request { method: line[0].into(), url, headers, body });
    write!(stream, "HTTP/1.1 {status} \r\nConnection: close\r\nContent-Length: {}\r\n", blob.bytes.len())?;
    blob.metadata.iter().try_for_each(|(key, value)| write!(stream, "x-ms-meta-{key}: {value}\r\n"))?;
    stream.write_all(b"\r\n")?;
    stream.write_all(&blob.bytes)
}

impl World {
    fn answer(&mut self, request: &Request) -> Reply {
        let has = |name: &str, value: &str| request.headers.get(name).is_some_and(|found| found == value);
        let (host, path) = (request.url.host_str().unwrap(), request.url.path());
        if let Some(other) = self.other.as_mut().filter(|_| host.starts_with("other.")) {
            return other.answer(request);
        }
        if let Some((status, body)) = self.replies.get(format!("{host}{path}").as_str()) {
            self.forms.push(String::from_utf8_lossy(&request.body).into());
            return reply(*status, body);
        }
        match host.trim_start_matches("other.") {
            "169.254.169.254" if !has("metadata", "true") => reply(400, ""),
            "169.254.169.254" => reply(200, json!({ "access_token": ACCESS_TOKEN, "compute": { "vmId": VM_ID } })),
            "vault.test" | "blob.test" if !has("authorization", &format!("Bearer {ACCESS_TOKEN}")) => reply(401, ""),
            "vault.test" => self.vault(request, path.trim_start_matches("/secrets/")),
            "blob.test" => self.storage(request, path.strip_prefix("/snapshots/")),
            "servers.test" => reply(if self.cluster_answers { 200 } else { 502 }, ""),
            "127.0.0.1" => self.supervisor(request, path.trim_start_matches("/v1-rke2/")),
            "localhost" => self.kubernetes(request, path),
            _ => match self.downloads.get(&format!("{host}{path}")) {
                Some(bytes) => (200, Blob { bytes: bytes.clone(), ..Blob::default() }),
                None => reply(404, ""),
            },
        }
    }

    fn supervisor(&mut self, request: &Request, path: &str) -> Reply {
        let login = BASE64_STANDARD.encode(format!("server:{}", self.supervisor_password));
        if request.headers["authorization"] != format!("Basic {login}") {
            return reply(401, "");
        }
        self.supervisor_puts.extend(serde_json::from_slice(&request.body).map(|body| (path.to_owned(), body)));
        reply(200, "{}")
    }

    fn vault(&mut self, request: &Request, name: &str) -> Reply {
        if request.method == "PUT" {
            let body: Value = serde_json::from_slice(&request.body).unwrap();
            self.secrets.insert(name.into(), body["value"].as_str().unwrap().into());
            self.secret_tags.insert(name.into(), body["tags"].clone());
        }
        let tags = self.secret_tags.get(name);
        self.secrets.get(name).map_or(reply(404, ""), |value| reply(200, json!({ "value": value, "tags": tags })))
    }

    fn storage(&mut self, request: &Request, name: Option<&str>) -> Reply {
        match (request.method.as_str(), name) {
            _ if self.container_is_gone => reply(404, "<Error><Code>ContainerNotFound</Code></Error>"),
            ("PUT", Some(name)) if request.headers.contains_key("if-none-match") && self.blobs.contains_key(name) => {
                reply(409, "<Error><Code>BlobAlreadyExists</Code></Error>")
            }
            ("PUT", Some(name)) => {
                let metadata = (request.headers.iter())
                    .filter_map(|(key, value)| Some((key.strip_prefix("x-ms-meta-")?.to_owned(), value.clone())));
                self.blobs.insert(name.into(), Blob { metadata: metadata.collect(), bytes: request.body.clone() });
                reply(if self.loses_replies { 500 } else { 201 }, "")
            }
            ("DELETE", Some(name)) => reply(self.blobs.remove(name).map_or(404, |_| 202), ""),
            (_, Some(name)) => self.blobs.get(name).map_or(reply(404, ""), |blob| (200, blob.clone())),
            (_, None) => self.list(&request.url.query_pairs().into_owned().collect()),
        }
    }

    /// Two blobs a page, behind a byte order mark as Azure sends one.
    fn list(&self, query: &BTreeMap<String, String>) -> Reply {
        let from = query.get("marker").cloned().unwrap_or_default();
        let mut blobs = self.blobs.range(from..).filter(|(name, _)| name.starts_with(&query["prefix"]));
        let entry = |(name, blob): (&String, &Blob)| {
            let metadata =
                String::from_iter(blob.metadata.iter().map(|(key, value)| format!("<{key}>{value}</{key}>")));
            format!("<Blob><Name>{name}</Name><Metadata>{metadata}</Metadata></Blob>")
        };
        let page: String = blobs.by_ref().take(2).map(entry).collect();
        let next = blobs.next().map_or("", |(name, _)| name);
        let results = format!("<Blobs>{page}</Blobs><NextMarker>{next}</NextMarker>");
        reply(200, format!("\u{feff}<?xml version=\"1.0\"?><EnumerationResults>{results}</EnumerationResults>"))
    }

    fn kubernetes(&mut self, request: &Request, path: &str) -> Reply {
        self.api_calls.push(format!("{} {path}", request.method));
        if let Some(status) = self.api_failure {
            return reply(status, "{}");
        }
        let refusal = path.rsplit('/').next().and_then(|name| self.refusals.get(name));
        if let Some((status, message)) = refusal.filter(|_| request.method == "PATCH") {
            return reply(*status, json!({ "message": message }));
        }
        let node = path.strip_prefix("/api/v1/nodes/").and_then(|name| self.nodes.get_mut(name));
        match (path, node) {
            (_, Some(node)) => {
                match request.method.as_str() {
                    "PATCH" => merge(node, serde_json::from_slice(&request.body).unwrap()),
                    "DELETE" => node["metadata"]["deletionTimestamp"] = "now".into(),
                    _ => {}
                }
                let is_gone = request.method == "DELETE" && node["metadata"]["finalizers"][0].is_null();
                let answer =
                    reply(200, if is_gone { json!({ "kind": "Status", "metadata": {} }) } else { node.clone() });
                self.nodes.retain(|_, node| {
                    node["metadata"]["deletionTimestamp"].is_null() || node["metadata"]["finalizers"][0].is_string()
                });
                answer
            }
            ("/api/v1/nodes", _) => reply(200, json!({ "items": Vec::from_iter(self.nodes.values()) })),
            ("/api/v1/persistentvolumes" | "/apis/storage.k8s.io/v1/volumeattachments", _) => {
                let kind = path.rsplit('/').next().unwrap();
                let items = self.objects.iter().filter(|(key, _)| key.starts_with(kind)).map(|(_, object)| object);
                reply(200, json!({ "items": Vec::from_iter(items) }))
            }
            ("/openid/v1/jwks", _) => reply(200, json!({ "keys": [{ "kid": "signing" }] })),
            ("/api/v1/pods", _) => reply(200, json!({ "metadata": {}, "items": self.pods })),
            ("/api/v1/namespaces/kube-system", _) => reply(200, json!({ "metadata": { "uid": UID } })),
            _ => self.object(request, path).map_or(reply(404, "{}"), |found| reply(200, found)),
        }
    }

    /// Discovery, and objects. A kind's plural is its name with an `s`, and only two kinds have no namespace.
    fn object(&mut self, request: &Request, path: &str) -> Option<Value> {
        let path = path.strip_prefix("/api/").or(path.strip_prefix("/apis/"))?;
        if let Some(kinds) = self.kinds.get(path) {
            let resources = kinds.iter().map(|kind| {
                let namespaced = !["Namespace", "ClusterRole"].contains(kind);
                json!({ "kind": kind, "name": kind.to_lowercase() + "s", "namespaced": namespaced })
            });
            return Some(json!({ "resources": Vec::from_iter(resources) }));
        }
        let versions = self.kinds.keys().filter(|version| version.starts_with(&format!("{path}/")));
        let versions = Vec::from_iter(versions.map(|version| json!({ "groupVersion": version })));
        if !versions.is_empty() {
            return Some(json!({ "versions": versions }));
        }
        let key = self.kinds.keys().find_map(|version| path.strip_prefix(version)?.strip_prefix('/'))?;
        match request.method.as_str() {
            "DELETE" => return self.objects.remove(key),
            "PATCH" => drop(self.objects.insert(key.into(), serde_json::from_slice(&request.body).unwrap())),
            _ => {}
        }
        self.objects.get(key).cloned()
    }
}

/// RFC 7386.
pub fn merge(target: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *target = patch };
    for (key, value) in fields {
        match (value, target.as_object_mut()) {
            (Value::Null, Some(object)) => drop(object.remove(&key)),
            (Value::Null, None) => {}
            (value, _) => merge(&mut target[key], value),
        }
    }
}
