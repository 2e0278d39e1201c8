//! One operation on one resource, and what it has to tell the user.
//!
//! All that happens in it is an [`Event`], and passes through [`Run::emit`]. So the log, the warnings and the account of
//! an operation that was cut off have one source.

use std::sync::Mutex;

use lifecycle::progress::{self, Roll};
use tokio::time::Instant;

use super::context::Engine;
use crate::error::Error;
use crate::infra::{Instance, lock};

pub struct Run<'a> {
    pub engine: &'a Engine,
    /// Marks, in a tag, the one apply that may act on the nodes.
    pub(super) id: String,
    began: Instant,
    /// Is told each line of the log, where a person waits for them.
    listener: Option<&'a (dyn Fn(&str) + Send + Sync)>,
    journal: Mutex<Journal>,
}

/// A step or a wait is given as its line, such as `demo-server: adding a node`.
pub(super) enum Event<'a> {
    Started(&'a str),
    /// Well or not.
    Finished(&'a str),
    /// With the VM that is waited for, if there is one.
    Waiting(&'a str, Option<&'a Instance>),
    /// How far the roll has come, if there is one.
    Observed(Option<Roll>),
    Retrying(&'a Error),
    Warning(Warning),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Warning {
    pub summary: String,
    pub detail: String,
}

#[derive(Default)]
struct Journal {
    warnings: Vec<Warning>,
    running: Vec<String>,
    last: Option<(String, Option<Instance>)>,
    roll: Option<Roll>,
}

impl<'a> Run<'a> {
    pub fn new(engine: &'a Engine) -> Self {
        let id = format!("{:016x}", fastrand::u64(..));
        Self { engine, id, began: Instant::now(), listener: None, journal: Mutex::default() }
    }

    #[must_use]
    pub fn telling(self, listener: &'a (dyn Fn(&str) + Send + Sync)) -> Self {
        Self { listener: Some(listener), ..self }
    }

    pub fn warn(&self, summary: impl Into<String>, detail: impl ToString) {
        self.emit(Event::Warning(Warning { summary: summary.into(), detail: detail.to_string() }));
    }

    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut lock(&self.journal).warnings)
    }

    pub(super) fn emit(&self, event: Event<'_>) {
        let mut journal = lock(&self.journal);
        match event {
            Event::Started(step) => {
                self.log(&journal, step);
                journal.running.push(step.to_owned());
                journal.last = Some((step.to_owned(), None));
            }
            Event::Finished(step) => journal.running.retain(|running| running != step),
            Event::Waiting(wait, vm) => {
                self.log(&journal, wait);
                journal.last = Some((wait.to_owned(), vm.cloned()));
            }
            Event::Observed(roll) => journal.roll = roll,
            Event::Retrying(error) => tracing::warn!("looking again after: {error}"),
            Event::Warning(warning) => {
                tracing::warn!("{}: {}", warning.summary, warning.detail);
                journal.warnings.push(warning);
            }
        }
    }

    /// A wait is decided again and again, and is told once.
    fn log(&self, journal: &Journal, step: &str) {
        if journal.last.as_ref().is_none_or(|(last, _)| last != step) {
            let line = progress::line(step, journal.roll, Some(self.began.elapsed().as_secs()));
            tracing::info!("{line}");
            self.listener.inspect(|tell| tell(&line));
        }
    }

    /// What the run was doing when it was cut off, and the VM that it waited for.
    pub(super) fn last_step(&self) -> (String, Option<Instance>) {
        let journal = lock(&self.journal);
        match (journal.last.clone(), journal.running.last()) {
            // Of steps that began together, the last to begin may have ended.
            (Some((_, None)), Some(running)) => (running.clone(), None),
            (last, _) => last.unwrap_or(("waiting for Azure".into(), None)),
        }
    }
}
