//! `tracing` events as the JSON lines that Terraform reads from standard error, and shows as `TF_LOG` asks.

use std::fmt;
use std::io::{self, Write};
use std::time::SystemTime;

use serde_json::{Value as Json, json};
use tracing::field::{Field, Visit};
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};

/// Sends the events of these crates, and of no other, to Terraform.
pub fn install(crates: Vec<&'static str>) -> io::Result<()> {
    // A panic's message may quote a value, so only its place is logged. The diagnostic carries the message.
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(location = panic.location().map(tracing::field::display), "The provider panicked");
    }));
    let lines = JsonLines { crates, write: |line: String| drop(io::stderr().write_all(line.as_bytes())) };
    tracing::subscriber::set_global_default(tracing_subscriber::registry().with(lines)).map_err(io::Error::other)
}

/// The first segment of a Rust path.
pub fn crate_of(path: &str) -> &str {
    path.split_once("::").map_or(path, |(name, _)| name)
}

struct JsonLines<W> {
    crates: Vec<&'static str>,
    write: W,
}

impl<S: Subscriber, W: Fn(String) + 'static> Layer<S> for JsonLines<W> {
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        self.crates.contains(&crate_of(metadata.target()))
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut line = Line(json!({
            "@level": event.metadata().level().as_str().to_lowercase(),
            "@module": event.metadata().target(),
            // With other than six decimals Terraform takes the line for plain text.
            "@timestamp": humantime::format_rfc3339_micros(SystemTime::now()).to_string(),
        }));
        event.record(&mut line);
        (self.write)(format!("{}\n", line.0));
    }
}

struct Line(Json);

impl Visit for Line {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[if field.name() == "message" { "@message" } else { field.name() }] = value.into();
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_crates_are_logged() {
        let (sender, lines) = std::sync::mpsc::channel();
        let layer = JsonLines { crates: vec!["cloud"], write: move |line| sender.send(line).unwrap() };
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), || {
            tracing::error!(target: "h2::codec", "a header");
            tracing::error!(target: "cloud_core::http", "a body");
            tracing::trace!(target: "cloud::retry", attempt = 2, "two\nlines");
        });

        let [line] = lines.try_iter().collect::<Vec<String>>().try_into().unwrap();
        assert_eq!(line.lines().count(), 1);
        let mut line: Json = serde_json::from_str(&line).unwrap();
        let timestamp = line.as_object_mut().unwrap().remove("@timestamp").unwrap();
        assert_eq!(timestamp.as_str().unwrap().len(), "2026-01-01T00:00:00.000000Z".len());
        assert_eq!(
            line,
            json!({"@level": "trace", "@module": "cloud::retry", "@message": "two\nlines", "attempt": "2"})
        );
    }
}
