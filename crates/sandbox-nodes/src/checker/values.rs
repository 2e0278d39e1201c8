//! The forms in which the value of a user's vault secret gives itself away.

use serde_json::{Value, json};

use crate::yaml;

/// Anything shorter could turn up by chance.
const SHORTEST: usize = 12;

/// The value as it is and as JSON quotes it, and the passwords and tokens in it if it is a chart's values. The rest of
/// such values, and a certificate, may well be in the configuration too.
pub(super) fn telltales(value: &str) -> Vec<String> {
    let value = value.trim();
    if value.starts_with("-----BEGIN CERTIFICATE-----") && !value.contains("PRIVATE KEY") {
        return Vec::new();
    }
    let mut texts = vec![value.to_owned()];
    passwords(&yaml::mapping(value).unwrap_or_default(), &mut texts);
    let forms = |text: String| {
        let quoted = json!(text).to_string();
        [quoted[1..quoted.len() - 1].to_owned(), text]
    };
    texts.into_iter().filter(|text| text.len() >= SHORTEST).flat_map(forms).collect()
}

fn passwords(values: &Value, found: &mut Vec<String>) {
    for (key, value) in values.as_object().into_iter().flatten() {
        let is_secret = ["password", "token"].iter().any(|word| key.to_lowercase().ends_with(word));
        found.extend(value.as_str().filter(|_| is_secret).map(String::from));
        passwords(value, found);
    }
    values.as_array().into_iter().flatten().for_each(|item| passwords(item, found));
}
