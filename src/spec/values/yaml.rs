//! Reads users' YAML within stated limits, and writes values that every YAML reader takes the same way.

use serde_json::Value;
use serde_saphyr::{NonFiniteFloatPolicy, Options, SnippetMode};

/// How deep lists and maps may nest. The largest custom resource definitions in use reach about 30.
const MAX_DEPTH: usize = 64;
/// How many keys and values one text may hold, with its aliases expanded.
const MAX_NODES: usize = 500_000;
/// How many keys and values all of one text's aliases may stand for.
const MAX_ALIASED: usize = 50_000;
/// How many bytes its keys and values may have, with its aliases expanded.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const MAX_DOCUMENTS: usize = 5_000;

/// YAML 1.1, as kubectl and Helm read it: `0644` is octal, and `yes` is true.
pub(super) fn options() -> Options {
    serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_documents: MAX_DOCUMENTS,
            max_total_scalar_bytes: MAX_EXPANDED_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: MAX_ALIASED },
        legacy_octal_numbers: true,
        // The alternative would turn a commit id such as `123e4567` into ".inf".
        non_finite_float_policy: NonFiniteFloatPolicy::Reject,
        emit_comments: false,
        with_snippet: false,
    }
}

/// Says where and why, without the lines around it, which may hold a secret.
pub(super) fn unreadable(error: serde_saphyr::Error) -> String {
    let reason = error.render_with_options(serde_saphyr::render_options! {
        formatter: &serde_saphyr::UserMessageFormatter,
        snippets: SnippetMode::Off,
    });
    // An error inside nested aliases repeats itself once for each of them.
    format!("The YAML cannot be read: {}.", reason.chars().take(300).collect::<String>())
}

/// Points at what text that was pasted from a web page hides, to be added to a refusal.
pub(super) fn hint(text: &str) -> String {
    if text.trim_start().starts_with("```") {
        return " Remove the lines with ```, which belong to Markdown.".into();
    }
    let line = text.lines().position(|line| line.contains('\u{a0}'));
    line.map(|line| format!(" Line {} has a no-break space, which is no blank to YAML.", line + 1)).unwrap_or_default()
}

/// The documents that are not empty.
pub(super) fn documents(text: &str, options: Options) -> Result<Vec<Value>, String> {
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(text, options).map_err(unreadable)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// The one map that the text holds. No document at all is an empty map.
pub(super) fn map(text: &str, options: Options) -> Result<serde_json::Map<String, Value>, String> {
    let mut documents = documents(text, options)?.into_iter();
    match (documents.next(), documents.next()) {
        (None, _) => Ok(serde_json::Map::new()),
        (Some(Value::Object(map)), None) => Ok(map),
        (Some(_), None) => Err("The YAML must be a map, with lines such as `key: value`.".into()),
        (Some(_), Some(_)) => Err("The YAML has several documents. Merge them into one, without `---`.".into()),
    }
}

/// One line of YAML in which every string is quoted. That is JSON, but for the characters that YAML forbids or reads
/// as line breaks, which JSON leaves bare.
pub fn flow_yaml(value: &Value) -> String {
    let mut yaml = String::new();
    for character in value.to_string().chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                yaml += &format!("\\u{:04x}", u32::from(character));
            }
            _ => yaml.push(character),
        }
    }
    yaml
}

/// Declares YAML text that `$parse` gives a meaning. It shows as it was written, and compares by that meaning.
macro_rules! yaml_text {
    ($(#[$meta:meta])* $name:ident($meaning:ty), $limit:expr, $parse:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default)]
        pub struct $name {
            text: String,
            meaning: $meaning,
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.meaning == other.meaning
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let text = $crate::spec::values::text::unix_text(text, $limit)?;
                let parse: fn(&str) -> Result<$meaning, String> = $parse;
                let meaning = parse(&text).map_err(|fault| fault + &$crate::spec::values::yaml::hint(&text))?;
                Ok(Self { meaning, text })
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(&self.text)
            }
        }

        tfplugin::string_attribute!($name);
    };
}

pub(super) use yaml_text;
