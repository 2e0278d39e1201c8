//! Tokens, private keys, manifests and the values of vault secrets, in places that any reader of the resource can see.
//!
//! A manifest may hold a Secret or a chart's values, so it counts as one. It is looked for only in what is sent to a
//! running VM, since the configuration files in custom data look the same.

use std::collections::{BTreeMap, BTreeSet};

use sandbox_azure::id::segment;
use sandbox_azure::json::{items, text};
use sandbox_azure::machine::{Azure, Caller, SecretsInUse, Write};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::values::telltales;
use crate::encoding::{from_base64, gunzip, is_gzip, sha256};
use crate::rke2_config::Token;

/// Anything shorter could turn up by chance.
const SHORTEST_PASSWORD: usize = 16;
/// Custom data holds encoded files, which may hold an encoded kubeconfig, which holds an encoded key.
const DEEPEST_ENCODING: usize = 4;
/// Tools wrap base64 at 64 or 76 columns.
const SHORTEST_WRAP: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Secrets {
    /// The passwords that have been put in a vault.
    passwords: BTreeSet<String>,
    /// What gives away a vault secret that is in use. A saved sandbox learns them again from its requests.
    #[serde(skip)]
    values: BTreeSet<String>,
    #[serde(skip)]
    in_use: SecretsInUse,
    /// Digests of long texts that hold none of them. Every command carries the same script.
    #[serde(skip)]
    clean: BTreeSet<(String, bool)>,
}

impl Secrets {
    pub(super) fn wrote(&mut self, azure: &Azure, write: &Write) {
        let properties = &write.body["properties"];
        if segment(&write.path, "secrets").is_some_and(|name| name != "kubeconfig")
            && let Ok(Token { password, .. }) = Token::parse(text(&properties["value"]))
            && password.len() >= SHORTEST_PASSWORD
            && !password.contains(char::is_whitespace)
        {
            self.passwords.insert(password);
            self.clean.clear();
        }
        if write.caller != Caller::Client {
            return;
        }
        let profile = &properties["virtualMachineProfile"];
        let mut places = vec![
            ("custom data", &profile["osProfile"]["customData"]),
            ("user data", &profile["userData"]),
            ("user data", &properties["userData"]),
        ];
        let tags = [&write.body["tags"], &properties["tags"]].into_iter().filter_map(|tags| tags.as_object());
        places.extend(tags.flat_map(|tags| tags.values()).map(|value| ("tags", value)));
        for (place, value) in places {
            self.judge(azure, text(value), || format!("the {place} of {}", write.path));
        }

        let parameters = joined(items(&properties["parameters"]));
        let mut sent = vec![("script", text(&properties["source"]["script"]))];
        sent.extend(parameters.iter().map(|value| ("plain parameters", value.as_str())));
        let extensions = items(&profile["extensionProfile"]["extensions"]).iter().map(|it| &it["properties"]);
        let settings = extensions.chain([properties]).filter_map(|properties| properties["settings"].as_object());
        sent.extend(settings.flat_map(|settings| settings.values()).map(|value| ("extension settings", text(value))));
        for (place, text) in sent {
            self.search(azure, text, true, || format!("the {place} of {}", write.path));
        }
    }

    pub(super) fn judge(&mut self, azure: &Azure, text: &str, place: impl Fn() -> String) {
        self.search(azure, text, false, place);
    }

    pub(super) fn judge_stored(&mut self, azure: &Azure, text: &str, place: &str) {
        self.learn(azure);
        if let Some(what) = in_any_encoding(text, DEEPEST_ENCODING, &|text| self.known(text)) {
            azure.violation(format!("secret exposed: {what} is in {place}"));
        }
    }

    fn learn(&mut self, azure: &Azure) {
        for telltale in self.in_use.more(azure).iter().flat_map(|value| telltales(value)) {
            if self.values.insert(telltale) {
                self.clean.clear();
            }
        }
    }

    fn search(&mut self, azure: &Azure, text: &str, for_manifests: bool, place: impl Fn() -> String) {
        self.learn(azure);
        let digest = (text.len() > 4096).then(|| (sha256(text), for_manifests));
        if digest.as_ref().is_some_and(|digest| self.clean.contains(digest)) {
            return;
        }
        match in_any_encoding(text, DEEPEST_ENCODING, &|text| self.find(text, for_manifests)) {
            Some(what) => azure.violation(format!("secret exposed: {what} is in {}", place())),
            None => self.clean.extend(digest),
        }
    }

    fn known(&self, text: &str) -> Option<&'static str> {
        if has_token(text) || self.passwords.iter().any(|password| text.contains(password)) {
            return Some("a token or password");
        }
        self.values.iter().any(|value| text.contains(value)).then_some("the value of a vault's secret")
    }

    fn find(&self, text: &str, for_manifests: bool) -> Option<&'static str> {
        self.known(text)
            .or_else(|| has_private_key(text).then_some("a private key"))
            .or_else(|| (for_manifests && has_manifest(text)).then_some("a manifest or a chart's values"))
    }
}

fn in_any_encoding(text: &str, depth: usize, find: &dyn Fn(&str) -> Option<&'static str>) -> Option<&'static str> {
    find(text).or_else(|| {
        // In JSON, the `n` of an escaped line end would pass for the start of the base64 after it.
        let text = unwrapped(&text.replace("\\n", "\n"));
        let runs = text.split(|c: char| !is_base64(c)).filter(|run| depth > 0 && run.len() >= SHORTEST_PASSWORD);
        runs.filter_map(decode).find_map(|inner| in_any_encoding(&inner, depth - 1, find))
    })
}

/// The values of a command's parameters. Those whose names differ only in a last number are pieces of one.
fn joined(parameters: &[Value]) -> Vec<String> {
    let mut pieces = BTreeMap::<_, Vec<_>>::new();
    for parameter in parameters {
        let name = text(&parameter["name"]);
        let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
        pieces.entry(stem).or_default().push((name[stem.len()..].parse::<u32>().ok(), text(&parameter["value"])));
    }
    let join = |mut pieces: Vec<(Option<u32>, &str)>| {
        pieces.sort_by_key(|(number, _)| *number);
        let separator = if pieces.iter().all(|(number, _)| number.is_some()) { "" } else { " " };
        Vec::from_iter(pieces.into_iter().map(|(_, piece)| piece)).join(separator)
    };
    pieces.into_values().map(join).collect()
}

/// Takes the line ends out of base64 that is wrapped.
fn unwrapped(text: &str) -> String {
    let is_full = |line: &str| line.len() >= SHORTEST_WRAP && line.chars().all(is_base64);
    text.lines().flat_map(|line| [line, if is_full(line) { "" } else { "\n" }]).collect()
}

/// A script may name these keys, so they count only in a JSON document, in a request's list of objects, or at the
/// start of the lines of a YAML document.
fn has_manifest(text: &str) -> bool {
    fn holds_one(value: &Value) -> bool {
        value["apiVersion"].is_string() && value["kind"].is_string()
            || value["valuesContent"].is_string()
            || value.as_str().is_some_and(has_manifest)
            || items(value).iter().chain(value.as_object().into_iter().flat_map(|it| it.values())).any(holds_one)
    }
    let starts_line = |key: &str| text.lines().any(|line| line.starts_with(key));
    ["apiVersion: ", "kind: ", "metadata:"].into_iter().all(starts_line)
        || text.contains(r#""objects":[{"#)
        || serde_json::from_str(text).is_ok_and(|document: Value| holds_one(&document))
}

fn is_base64(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '+' || c == '/'
}

fn decode(run: &str) -> Option<String> {
    let bytes = from_base64(&format!("{run}{}", &"==="[..run.len().wrapping_neg() % 4])).ok()?;
    String::from_utf8(if is_gzip(&bytes) { gunzip(&bytes).ok()? } else { bytes }).ok()
}

fn has_token(text: &str) -> bool {
    text.split("K10").skip(1).filter_map(|rest| rest.split_at_checked(64)).any(|(hash, rest)| {
        let password = ["::server:", "::node:"].iter().find_map(|user| rest.strip_prefix(user));
        hash.bytes().all(|byte| byte.is_ascii_hexdigit())
            && password.is_some_and(|p| p.starts_with(char::is_alphanumeric))
    })
}

/// A PEM header counts only with a body, since a script may name the header in order to keep keys out of a log.
fn has_private_key(text: &str) -> bool {
    text.split("PRIVATE KEY-----").skip(1).any(|rest| {
        let body = rest.trim_start_matches("\\r").trim_start_matches("\\n").trim_start();
        body.chars().take(40).take_while(|c| is_base64(*c)).count() == 40
    })
}
