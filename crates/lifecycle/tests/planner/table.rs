//! The one check that every table is fed to, and the notation of its rows.
//!
//! A situation is written `FACTS: MACHINE; MACHINE`, as in `count=3 snapshot: a old leader; b; c stopped`. A machine is
//! a name and the words for how it differs from a current VM that is Ready and, if it is a server, a healthy voter.

use std::fmt::Debug;
use std::str::FromStr;

use lifecycle::{Boot, Decision, Job, Member, Power, Vm};

use crate::model::READY;

/// Fails with every case for which `answer` is not as expected.
#[track_caller]
pub fn check<T: Debug + Clone>(answer: impl Fn(T) -> String, cases: &[(T, &str)]) {
    let fault = |(input, expected): &(T, &str)| {
        let actual = answer(input.clone());
        (actual != *expected).then(|| format!("\n{input:?}\n  expected {expected}\n  but got  {actual}"))
    };
    let faults: String = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "{faults}");
}

/// A decision without its quotes, and without `Act` around an action.
pub fn terse(decision: &Decision) -> String {
    let text = match decision {
        Decision::Act(action) => format!("{action:?}"),
        other => format!("{other:?}"),
    };
    text.replace('"', "")
}

/// Words that must each be asked for, so that a misspelt one fails its test.
pub struct Words<'a>(Vec<&'a str>);

impl<'a> Words<'a> {
    fn take(&mut self, find: impl Fn(&'a str) -> Option<&'a str>) -> Option<&'a str> {
        let index = self.0.iter().position(|word| find(word).is_some())?;
        find(self.0.remove(index))
    }

    pub fn has(&mut self, flag: &str) -> bool {
        self.take(|word| (word == flag).then_some(word)).is_some()
    }

    /// The value of `key=value`.
    pub fn get<T: FromStr<Err: Debug>>(&mut self, key: &str) -> Option<T> {
        self.take(|word| word.strip_prefix(key)?.strip_prefix('=')).map(|value| value.parse().unwrap())
    }

    fn one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(flag, _)| self.has(flag)).map(|(_, choice)| *choice)
    }

    pub fn job(&mut self) -> Job {
        let jobs = [("job=running", Job::Running), ("job=failed", Job::Failed), ("job=done", Job::Done)];
        self.one_of(&jobs).unwrap_or(Job::NotStarted)
    }

    pub fn zones(&mut self) -> Vec<String> {
        (1..=self.get("zones").unwrap_or(0_u8)).map(|zone| zone.to_string()).collect()
    }
}

impl Drop for Words<'_> {
    fn drop(&mut self) {
        assert!(self.0.is_empty() || std::thread::panicking(), "unknown words: {:?}", self.0);
    }
}

pub struct Situation<'a> {
    pub facts: Words<'a>,
    pub vms: Vec<Vm>,
    pub members: Vec<Member>,
    pub strays: Vec<String>,
}

impl<'a> Situation<'a> {
    pub fn parse(text: &'a str) -> Self {
        let (facts, machines) = text.split_once(':').expect("a colon ends the facts");
        let facts = Words(facts.split_whitespace().collect());
        let mut situation = Self { facts, vms: Vec::new(), members: Vec::new(), strays: Vec::new() };
        for mut words in machines.split(';').map(str::split_whitespace) {
            if let Some(name) = words.next() {
                situation.add(name, Words(words.collect()));
            }
        }
        situation
    }

    /// `gone` has no VM, `stray` leaves a Node behind, and `outside` has no member. A `blank` VM has neither Node nor
    /// member, and nor has one that is `installing`, `joining` or `failed-early`.
    fn add(&mut self, name: &str, mut words: Words) {
        let early = words.one_of(&[
            ("blank", Boot::Unknown),
            ("installing", Boot::Running { installed: false }),
            ("joining", Boot::Running { installed: true }),
            ("failed-early", Boot::Failed { installed: false }),
        ]);
        if early.is_none() && !words.has("outside") {
            self.members.push(Member {
                id: words.get("id").unwrap_or_else(|| name.to_uppercase()),
                node: if words.has("unnamed") { String::new() } else { name.into() },
                learner: words.has("learner"),
                healthy: !words.has("sick"),
                leader: words.has("leader"),
            });
        }
        if words.has("stray") {
            self.strays.push(name.into());
        }
        if !words.has("gone") {
            self.vms.push(vm(name, early, words));
        }
    }
}

fn vm(name: &str, early: Option<Boot>, mut words: Words) -> Vm {
    let late = words.one_of(&[
        ("booting", Boot::Running { installed: true }),
        ("failed-late", Boot::Failed { installed: true }),
        ("booted", Boot::Done),
    ]);
    let powers = [("changing", Power::Changing), ("stopped", Power::Stopped), ("failed", Power::Failed)];
    let mut node = READY;
    node.ready = !words.has("unready");
    node.labelled = !words.has("unlabelled");
    node.shielded = words.has("shielded");
    node.drained = words.has("drained");
    node.cordoned = words.has("cordoned") || node.drained;
    Vm {
        name: name.into(),
        zone: words.get("zone"),
        power: words.one_of(&powers).unwrap_or(Power::Running),
        current: !words.has("old"),
        fresh: words.has("fresh"),
        boot: early.or(late).unwrap_or(Boot::Unknown),
        node: (early.is_none() && !words.has("nodeless")).then_some(node),
    }
}
