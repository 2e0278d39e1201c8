//! Reads users' YAML within stated limits, and writes values that every YAML reader takes the same way.

use serde::de::IgnoredAny;
use serde_json::Value;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::{DuplicateKeyPolicy, Error, NonFiniteFloatPolicy, Options, SnippetMode};

use super::text::{BYTE_ORDER_MARK, unix_text};

/// How deep lists and maps may nest. The largest custom resource definitions in use reach about 30.
const MAX_DEPTH: usize = 64;
/// How many keys and values one text may hold, with its aliases expanded.
const MAX_NODES: usize = 500_000;
/// How many keys and values all of one text's aliases may stand for.
const MAX_ALIASED: usize = 50_000;
/// How many bytes its keys and values may have, with its aliases expanded.
const MAX_EXPANDED_BYTES: usize = 16 << 20;
const MAX_DOCUMENTS: usize = 5_000;

/// YAML 1.1, as kubectl and Helm read it: `0644` is octal, `yes` is true, and of a repeated key the last counts.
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
        duplicate_keys: DuplicateKeyPolicy::LastWins,
        // The alternative would turn a commit id such as `123e4567` into ".inf".
        non_finite_float_policy: NonFiniteFloatPolicy::Reject,
        emit_comments: false,
        with_snippet: false,
    }
}

/// The same, for a reading whose numbers are not used.
pub(super) fn lenient_options() -> Options {
    let mut options = options();
    options.non_finite_float_policy = NonFiniteFloatPolicy::AsString;
    options
}

/// The text of one file, or of several that were joined, each with its byte order mark.
pub(super) fn file_text(text: &str, limit: usize) -> Result<String, String> {
    Ok(unix_text(text, limit)?.replace(&format!("\n{BYTE_ORDER_MARK}"), "\n"))
}

/// Which of our limits the text is above, and how to get below it.
fn excess(error: &Error) -> Option<String> {
    const SPLIT: &str = "Split it over several entries of manifests, or install it as a chart";
    const ALIASES: &str = "Write fewer aliases, or none inside what another alias repeats";
    Some(match error.original_error() {
        Error::Budget { breach: BudgetBreach::Depth { .. }, location } => format!(
            "it nests more than {MAX_DEPTH} levels deep at line {}. Check the indentation and the brackets there. If \
             they are right, install it as a chart",
            location.line()
        ),
        Error::Budget { breach: BudgetBreach::Documents { .. }, .. } => {
            format!("it has more than {MAX_DOCUMENTS} documents. {SPLIT}")
        }
        Error::Budget { breach: BudgetBreach::Nodes { .. } | BudgetBreach::Events { .. }, .. } => {
            format!("it has more than {MAX_NODES} keys and values. {SPLIT}")
        }
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } | Error::AliasReplayStackDepthExceeded { .. } => {
            format!("its anchors and aliases stand for too much. {ALIASES}")
        }
        _ => return None,
    })
}

/// Says where and why, without the lines around it, which may hold a secret.
pub(super) fn unreadable(error: Error) -> String {
    if let Some(excess) = excess(&error) {
        return format!("The YAML cannot be read: {excess}.");
    }
    let reason = error.render_with_options(serde_saphyr::render_options! {
        formatter: &serde_saphyr::UserMessageFormatter,
        snippets: SnippetMode::Off,
    });
    // An error inside nested aliases repeats itself once for each of them.
    format!("The YAML cannot be read: {}.", reason.chars().take(300).collect::<String>())
}

/// Points at what pasted text brings along, to be added to a refusal.
pub(super) fn hint(text: &str) -> String {
    if text.trim_start().starts_with("```") {
        return " Remove the lines with ```, which belong to Markdown.".into();
    }
    if let Some(line) = text.lines().position(|line| line.contains("{{ .") || line.contains("{{-")) {
        return format!(" Line {} looks like a chart's template. Use helm_charts, or `helm template` first.", line + 1);
    }
    let line = text.lines().position(|line| line.contains('\u{a0}'));
    line.map(|line| format!(" Line {} has a no-break space, which is no blank to YAML.", line + 1)).unwrap_or_default()
}

/// Starts a document at each of the JSON objects in a row that `jq` and `kubectl -o json` write, and kubectl reads.
fn with_document_markers(text: &str) -> String {
    let (mut marked, mut start) = (String::new(), 0);
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    while text[start..].trim_start().starts_with('{') && matches!(values.next(), Some(Ok(_))) {
        let next = text.len() - text[values.byte_offset()..].trim_start().len();
        marked += &text[start..next];
        if text[next..].starts_with('{') {
            marked += if marked.ends_with('\n') { "--- " } else { "\n--- " };
        }
        start = next;
    }
    marked + &text[start..]
}

/// The documents that are not empty.
pub(super) fn documents(text: &str, options: Options) -> Result<Vec<Value>, String> {
    let text = with_document_markers(text);
    let documents: Vec<Value> = serde_saphyr::from_multiple_with_options(&text, options).map_err(unreadable)?;
    Ok(documents.into_iter().filter(|document| !document.is_null()).collect())
}

/// What in a text that can be read may not mean what it seems to. No warning names a value, which may be a secret.
pub(super) fn doubts(text: &str) -> Vec<String> {
    let has_false_blank =
        |line: &str| line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}');
    let false_blank = text.lines().position(has_false_blank).map(|line| {
        format!("Line {} has a no-break space, which YAML takes for a letter. Write a plain space.", line + 1)
    });
    repeated_keys(text).into_iter().chain(false_blank).collect()
}

/// Names the keys that are given twice with different values.
fn repeated_keys(text: &str) -> Option<String> {
    let read = |policy| {
        let mut options = lenient_options();
        options.duplicate_keys = policy;
        documents(text, options)
    };
    // Most texts repeat no key, and are read only once.
    read(DuplicateKeyPolicy::Error).err()?;
    let (first, last) = (read(DuplicateKeyPolicy::FirstWins).ok()?, read(DuplicateKeyPolicy::LastWins).ok()?);
    let mut places = Vec::new();
    for (index, documents) in first.iter().zip(&last).enumerate() {
        let suffix = if last.len() > 1 { format!(" in document {}", index + 1) } else { String::new() };
        places.extend(differences(documents).iter().map(|path| format!("{}{suffix}", path.trim_start_matches('.'))));
    }
    places.truncate(10);
    (!places.is_empty()).then(|| {
        format!(
            "A repeated key gives two values to {}. The last counts. Remove the other, or put a line with `---` \
             between objects that were joined.",
            places.join(", ")
        )
    })
}

/// The paths at which two values differ, each step with a period before it.
fn differences(values: (&Value, &Value)) -> Vec<String> {
    let below = |step: &dyn std::fmt::Display, values| {
        Vec::from_iter(differences(values).iter().map(|path| format!(".{step}{path}")))
    };
    match values {
        (first, last) if first == last => Vec::new(),
        (Value::Object(first), Value::Object(last)) if first.keys().eq(last.keys()) => {
            first.iter().flat_map(|(key, value)| below(key, (value, &last[key]))).collect()
        }
        (Value::Array(first), Value::Array(last)) if first.len() == last.len() && first[0].is_object() => {
            first.iter().zip(last).enumerate().flat_map(|(index, values)| below(&index, values)).collect()
        }
        _ => vec![String::new()],
    }
}

/// The one map that the text holds. No document at all is an empty map.
pub(super) fn map(text: &str, options: Options) -> Result<serde_json::Map<String, Value>, String> {
    let mut documents = documents(text, options)?.into_iter();
    match (documents.next(), documents.next()) {
        (None, _) => Ok(serde_json::Map::new()),
        (Some(Value::Object(map)), None) => Ok(map),
        (Some(Value::String(_)), None) => {
            Err("The YAML must be a map, with lines such as `key: value`. Give the text \
             itself, as file() does, and not a path or base64."
                .into())
        }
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

        impl $name {
            pub(in crate::spec) fn doubts(&self) -> Vec<String> {
                $crate::spec::values::yaml::doubts(&self.text)
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.meaning == other.meaning
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let text = $crate::spec::values::yaml::file_text(text, $limit)?;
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
