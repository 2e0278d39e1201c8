//! What the value types share: cleaning typed text, wording a refusal, and the macros that declare them.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// A one-line value without the blanks and byte order mark that `file()` or a clipboard leave around it.
pub fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || c == BYTE_ORDER_MARK)
}

/// A file's text with LF line ends and no byte order mark, if it has at most `limit` bytes. A CR is a line end
/// before an LF, or in a text that has no LF at all.
pub fn unix_text(text: &str, limit: usize) -> Result<String, String> {
    if text.len() > limit {
        return Err(format!("The text has {} bytes, and the limit is {limit}.", text.len()));
    }
    if text.contains('\0') {
        return Err("The text has a NUL character, as a file saved in UTF-16 does. Save it as UTF-8.".into());
    }
    let lines = text.trim_start_matches(BYTE_ORDER_MARK).split(if text.contains('\n') { '\n' } else { '\r' });
    Ok(lines.map(|line| line.trim_end_matches('\r')).collect::<Vec<_>>().join("\n"))
}

/// Words a refusal: the value, what it should have been, and the rule. A long value is cut short.
pub fn refusal(text: &str, what: &str, rule: impl fmt::Display) -> String {
    let shown: String = text.chars().take(300).collect();
    let cut = if shown.len() < text.len() { "…" } else { "" };
    format!("{shown:?}{cut} is not {what}: {rule}.")
}

/// Whether `text` has 1 to `limit` characters, each an ASCII letter, a digit or one of `others`.
pub fn is_made_of(text: &str, others: &str, limit: usize) -> bool {
    (1..=limit).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

/// As [`is_made_of`], with a letter or digit at each end.
pub fn is_word(text: &str, others: &str, limit: usize) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    is_made_of(text, others, limit) && text.starts_with(alphanumeric) && text.ends_with(alphanumeric)
}

/// Whether `text` is a DNS name in lower case, by RFC 1123.
pub fn is_dns_name(text: &str) -> bool {
    text.len() <= 253
        && !text.contains(|c: char| c.is_ascii_uppercase())
        && text.split('.').all(|label| is_word(label, "-", 63))
}

/// Text that keeps its spelling and compares without regard to letter case, as Azure's names do.
#[derive(Clone, Debug)]
pub struct Caseless(String);

impl Caseless {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Deref for Caseless {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Caseless {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Ord for Caseless {
    fn cmp(&self, other: &Self) -> Ordering {
        self.to_lowercase().cmp(&other.to_lowercase())
    }
}

impl PartialOrd for Caseless {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Caseless {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Caseless {}

impl Hash for Caseless {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.to_lowercase().hash(state);
    }
}

/// Makes a `FromStr + Display` type a string, both to Terraform and to serde.
macro_rules! textual {
    ($name:ident) => {
        tfplugin::string_attribute!($name);

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                <String as serde::Deserialize>::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}

/// Declares a one-line value: a wrapper that only `$parse` can make, from trimmed text. It derefs to what it wraps.
macro_rules! value {
    ($(#[$meta:meta])* $name:ident($inner:ty) = $parse:expr) => {
        $(#[$meta])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct $name($inner);

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                let parse: fn(&str) -> Result<$inner, String> = $parse;
                parse($crate::spec::values::text::trim(text)).map(Self)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(&self.0, f)
            }
        }

        impl std::ops::Deref for $name {
            type Target = $inner;

            fn deref(&self) -> &$inner {
                &self.0
            }
        }

        $crate::spec::values::text::textual!($name);
    };
}

/// Declares a choice among fixed words, which are read in any letter case.
macro_rules! choice {
    (
        $(#[$meta:meta])* $name:ident, $what:literal
        { $($(#[$variant_meta:meta])* $variant:ident = $word:literal),+ $(,)? }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_meta])* $variant),+
        }

        impl $name {
            /// The word as Azure, Kubernetes or RKE2 spells it.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                use $crate::spec::values::text::{refusal, trim};
                [$(Self::$variant),+]
                    .into_iter()
                    .find(|choice| choice.as_str().eq_ignore_ascii_case(trim(text)))
                    .ok_or_else(|| refusal(text, $what, format_args!("use one of {}", [$($word),+].join(", "))))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.as_str())
            }
        }

        $crate::spec::values::text::textual!($name);
    };
}

pub(crate) use {choice, textual, value};

/// Parses a default that is written in our own source.
pub fn literal<T: std::str::FromStr<Err = String>>(text: &'static str) -> T {
    text.parse().unwrap_or_else(|reason| panic!("a built-in default is invalid: {reason}"))
}
