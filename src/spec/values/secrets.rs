//! The parts of a Kubernetes Secret.

use super::text::{accept, is_made_of, is_word, value};

value! {
    /// A Secret's name.
    SecretName(String) = |text| {
        let is_valid = text.len() <= 253
            && !text.contains(|c: char| c.is_ascii_uppercase())
            && text.split('.').all(|part| is_word(part, "-", 253));
        let rule = "use up to 253 lower-case letters, digits, hyphens and periods, with a letter or digit at each end";
        accept(text, is_valid, "a Secret's name", rule)
    }
}

value! {
    /// A key of a Secret's data, which is also the name of a file.
    #[derive(PartialOrd, Ord)]
    SecretKey(String) = |text| {
        let is_valid = is_made_of(text, "-_.", 253) && text != "." && !text.starts_with("..");
        accept(text, is_valid, "a Secret's key", "use up to 253 letters, digits, hyphens, underscores and periods")
    }
}

/// Kubernetes' own types, and the keys of which it demands all.
const TYPES: [(&str, &[&str]); 6] = [
    ("Opaque", &[]),
    ("kubernetes.io/basic-auth", &[]),
    ("kubernetes.io/dockercfg", &[".dockercfg"]),
    ("kubernetes.io/dockerconfigjson", &[".dockerconfigjson"]),
    ("kubernetes.io/ssh-auth", &["ssh-privatekey"]),
    ("kubernetes.io/tls", &["tls.crt", "tls.key"]),
];

value! {
    /// A Secret's type. Kubernetes would take `opaque` or `tls` for a type of the user's own, so its own types are read
    /// in any letter case, and by the words of `kubectl create secret`.
    SecretType(String) = |text| {
        let lower = text.to_ascii_lowercase();
        let word = match lower.trim_start_matches("kubernetes.io/") {
            "generic" => "opaque",
            "docker-registry" => "dockerconfigjson",
            word => word,
        };
        match TYPES.iter().find(|(name, _)| name.trim_start_matches("kubernetes.io/").eq_ignore_ascii_case(word)) {
            Some((name, _)) => Ok((*name).to_owned()),
            None => {
                accept(text, is_word(text, "-_./", 253), "a Secret's type", "use a form such as \"kubernetes.io/tls\"")
            }
        }
    }
}

impl SecretType {
    /// The keys that a Secret of this type must have.
    pub fn keys(&self) -> &'static [&'static str] {
        TYPES.iter().find(|(name, _)| *name == self.0).map_or(&[], |(_, keys)| keys)
    }
}
