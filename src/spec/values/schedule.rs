//! Lengths of time, and cron schedules as RKE2's scheduler (robfig/cron) reads them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use super::text::{refusal, textual, trim, value};

/// A length of time in whole seconds, from one second to ten years: `90s`, `45m`, `1h30m`, `7d`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timespan(Duration);

impl Timespan {
    pub fn duration(self) -> Duration {
        self.0
    }
}

impl FromStr for Timespan {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        // In lower case, because humantime would read `30M` as months.
        let seconds = humantime::parse_duration(&trim(text).to_ascii_lowercase()).map_or(0, |span| span.as_secs());
        if (1..=10 * 366 * 86_400).contains(&seconds) {
            return Ok(Self(Duration::from_secs(seconds)));
        }
        Err(refusal(text, "a length of time", "use a form such as \"45m\" or \"1h30m\", from a second to ten years"))
    }
}

/// In the units that Go reads too.
impl fmt::Display for Timespan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = self.0.as_secs();
        let parts = [(seconds / 3600, 'h'), (seconds / 60 % 60, 'm'), (seconds % 60, 's')];
        parts.into_iter().filter(|(count, _)| *count > 0).try_for_each(|(count, unit)| write!(f, "{count}{unit}"))
    }
}

textual!(Timespan);

value! {
    /// A schedule in five fields, with numbers for names; or `@every` and a length of time.
    Cron(String) = |text| cron(text).map_err(|rule| refusal(text, "a cron schedule", rule))
}

struct Field {
    name: &'static str,
    first: u8,
    last: u8,
    /// The names of the values from `first` on.
    words: &'static [&'static str],
}

const MONTHS: [&str; 12] = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const FIELDS: [Field; 5] = [
    Field { name: "minute", first: 0, last: 59, words: &[] },
    Field { name: "hour", first: 0, last: 23, words: &[] },
    Field { name: "day of the month", first: 1, last: 31, words: &[] },
    Field { name: "month", first: 1, last: 12, words: &MONTHS },
    Field { name: "day of the week", first: 0, last: 6, words: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] },
];

fn cron(text: &str) -> Result<String, String> {
    let lower = text.to_ascii_lowercase();
    let fields = match lower.as_str() {
        "@hourly" => "0 * * * *",
        "@daily" | "@midnight" => "0 0 * * *",
        "@weekly" => "0 0 * * 0",
        "@monthly" => "0 0 1 * *",
        "@yearly" | "@annually" => "0 0 1 1 *",
        other => other,
    };
    if let Some(span) = fields.strip_prefix("@every ") {
        let span: Timespan = span.parse().map_err(|_| "give @every a length of time, as in \"@every 6h\"")?;
        return Ok(format!("@every {span}"));
    }
    let fields: Vec<&str> = fields.split_whitespace().collect();
    if fields.len() != FIELDS.len() {
        return Err("give five fields (minute, hour, day, month, day of the week), as in \"0 */12 * * *\"".into());
    }
    let normal = fields.iter().zip(&FIELDS).map(|(text, field)| {
        let terms: Option<Vec<String>> = text.split(',').map(|term| field.term(term)).collect();
        let Field { name, first, last, .. } = field;
        terms
            .map(|terms| terms.join(","))
            .ok_or_else(|| format!("the {name} runs from {first} to {last}, not {text:?}"))
    });
    Ok(normal.collect::<Result<Vec<_>, _>>()?.join(" "))
}

impl Field {
    /// The normal form of `*`, `a` or `a-b`, each with an optional `/step`.
    fn term(&self, text: &str) -> Option<String> {
        let (range, step) = match text.split_once('/') {
            Some((range, step)) => (range, format!("/{}", step.parse::<std::num::NonZeroU8>().ok()?)),
            None => (text, String::new()),
        };
        let range = match range.split_once('-') {
            None if range == "*" || range == "?" => "*".to_owned(),
            None => self.number(range)?.to_string(),
            Some((from, to)) => {
                let (from, to) = (self.number(from)?, self.number(to)?);
                (from <= to).then(|| format!("{from}-{to}"))?
            }
        };
        Some(range + &step)
    }

    fn number(&self, text: &str) -> Option<u8> {
        let named = self.words.iter().zip(self.first..).find(|(word, _)| **word == text).map(|(_, number)| number);
        named.or_else(|| text.parse().ok()).filter(|number| (self.first..=self.last).contains(number))
    }
}
