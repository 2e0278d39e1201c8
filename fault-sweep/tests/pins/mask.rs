//! Hides what differs from run to run, and what is pinned elsewhere.

use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox_azure::{Report, cloud};
use serde_json::Value;

/// Members that hold a key, a secret or a script.
const HIDDEN: [&str; 7] = ["customData", "script", "keyData", "value", "ca_certificate", "ssh_public_key", "etag"];

/// Texts of one run, each with what stands for it.
pub struct Mask(Vec<(String, String)>);

impl Mask {
    /// Names the identities' ids and the incarnation, so that a pin shows which of them goes where.
    pub fn new(report: &Report) -> Self {
        let fixed = [(cloud::SUBSCRIPTION_ID, "subscription"), (cloud::TENANT_ID, "tenant")];
        let mut mask = Self(Vec::new());
        mask.name(
            &format!("/subscriptions/{}/resourceGroups/{}/providers", cloud::SUBSCRIPTION_ID, cloud::GROUP),
            "group",
        );
        fixed.into_iter().chain([(cloud::CLIENT_OBJECT_ID, "caller")]).for_each(|(id, name)| mask.name(id, name));
        for resource in &report.resources {
            let name = resource["name"].as_str().unwrap_or_default();
            for key in
                ["principalId", "clientId"].into_iter().filter(|_| resource["properties"]["clientId"].is_string())
            {
                mask.name(resource["properties"][key].as_str().unwrap(), &format!("{key} of {name}"));
            }
            if let Some(incarnation) = resource["tags"]["rke2-azure-incarnation"].as_str() {
                mask.name(incarnation, "incarnation");
            }
        }
        mask
    }

    /// Longer texts are replaced first, so one may hold another.
    pub fn name(&mut self, text: &str, name: &str) {
        let place = self.0.partition_point(|(other, _)| other.len() > text.len());
        self.0.insert(place, (text.to_owned(), format!("<{name}>")));
    }

    pub fn text(&self, text: &str) -> String {
        let named = self.0.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
        let (mut rest, mut masked) = (named.as_str(), String::new());
        while let Some(next) = rest.chars().next() {
            let digits = rest.bytes().take_while(u8::is_ascii_hexdigit).count();
            let (length, stand_in) = match () {
                () if masked.ends_with("/roleDefinitions/") => (36, &rest[..36]),
                () if rest.get(..36).is_some_and(is_uuid) => (36, "<uuid>"),
                () if digits >= 16 => (digits, "<hex>"),
                () => (next.len_utf8(), &rest[..next.len_utf8()]),
            };
            masked += stand_in;
            rest = &rest[length..];
        }
        masked
    }

    /// One line for each leaf of `json`, as `path = value`. User data is decoded.
    pub fn lines(&self, path: &str, json: &Value) -> Vec<String> {
        let name = path.rsplit('.').next().unwrap_or_default();
        match json {
            Value::Object(members) if !members.is_empty() => {
                // A long text is spread over as many tags as it needs.
                let members = members.iter().filter(|(key, _)| !key.starts_with("public-") || *key == "public-0");
                let at = |key: &str| format!("{path}.{}", self.text(key)).trim_start_matches('.').to_owned();
                members.flat_map(|(key, member)| self.lines(&at(key), member)).collect()
            }
            Value::Array(elements) if elements.iter().any(Value::is_object) => elements
                .iter()
                .enumerate()
                .flat_map(|(index, it)| self.lines(&format!("{path}[{index}]"), it))
                .collect(),
            // Azure leaves gaps between instance ids, by chance.
            Value::Array(ids) if name == "instanceIds" => vec![format!("{path} = <{} of them>", ids.len())],
            Value::String(encoded) if name == "userData" => self.lines("userData", &decode(encoded)),
            // Its last part is a time of day.
            Value::String(change) if name == "rke2-azure-change" => {
                vec![format!("{path} = {}:<until>", self.text(change.rsplitn(3, ':').last().unwrap()))]
            }
            Value::String(_) if HIDDEN.contains(&name) || name == "public-0" => vec![format!("{path} = <hidden>")],
            leaf => vec![format!("{path} = {}", self.text(&leaf.to_string()))],
        }
    }
}

fn decode(user_data: &str) -> Value {
    serde_json::from_slice(&BASE64_STANDARD.decode(user_data).unwrap()).unwrap()
}

fn is_uuid(text: &str) -> bool {
    text.split('-').map(str::len).eq([8, 4, 4, 4, 12]) && text.chars().all(|c| c == '-' || c.is_ascii_hexdigit())
}
