//! How a program ended, and what Terraform said.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

/// A program's exit code and output.
#[derive(Clone, Debug)]
pub struct Outcome {
    pub command: String,
    /// 128 plus the signal's number if one ended it.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// One of Terraform's errors or warnings.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Diagnostic {
    pub severity: String,
    pub summary: String,
    pub detail: String,
    /// The resource that it is about.
    pub address: String,
    snippet: Value,
}

impl Outcome {
    /// Demands exit code 0.
    #[track_caller]
    pub fn success(self) -> Self {
        assert!(self.code == 0, "{self}");
        self
    }

    /// Demands another exit code than 0.
    #[track_caller]
    pub fn failure(self) -> Self {
        assert!(self.code != 0, "this should have failed: {self}");
        self
    }

    /// The output as one JSON document.
    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// The messages of this type from a Terraform command with `-json`.
    pub fn messages(&self, kind: &str) -> Vec<Value> {
        self.stdout.lines().flat_map(serde_json::from_str::<Value>).filter(|message| message["type"] == kind).collect()
    }

    /// The diagnostics of a Terraform command with `-json`, `validate` included.
    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        let whole: Value = serde_json::from_str(&self.stdout).unwrap_or_default();
        let streamed = || self.messages("diagnostic").iter().map(|message| message["diagnostic"].clone()).collect();
        let all = whole["diagnostics"].as_array().cloned().unwrap_or_else(streamed);
        all.into_iter().map(|diagnostic| serde_json::from_value(diagnostic).unwrap()).collect()
    }

    /// The text of all errors.
    pub fn errors(&self) -> String {
        self.text_of("error")
    }

    /// The text of all warnings.
    pub fn warnings(&self) -> String {
        self.text_of("warning")
    }

    fn text_of(&self, severity: &str) -> String {
        self.diagnostics().iter().filter(|found| found.severity == severity).map(|found| format!("{found}\n")).collect()
    }
}

/// Terraform's JSON is shown as its messages.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "`{}` exited with {}", self.command, self.code)?;
        for line in self.stdout.lines() {
            let message: Value = serde_json::from_str(line).unwrap_or_default();
            writeln!(f, "{}", message["@message"].as_str().unwrap_or(line))?;
            message["diagnostic"]["detail"].as_str().map_or(Ok(()), |detail| writeln!(f, "{detail}"))?;
        }
        f.write_str(&self.stderr)
    }
}

impl Diagnostic {
    /// The lines of the configuration that it points at.
    pub fn code(&self) -> &str {
        self.snippet["code"].as_str().unwrap_or_default()
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}", self.summary, self.detail)
    }
}

/// Demands that `text` holds each of `phrases`.
#[track_caller]
pub fn assert_mentions(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is missing from:\n{text}");
    }
}
