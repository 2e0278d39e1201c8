//! The one check that every table is fed to, and the notation of its rows.
//!
//! A situation is written `FACTS: MACHINE; MACHINE`, as in `count=3 snapshot: a old leader; b; c stopped`. A machine is
//! a name and the words for how it differs from a current VM that is Ready and, if it is a server, a healthy voter.

use std::fmt::Debug;
use std::str::FromStr;

use lifecycle::rotation::Rotations;
use lifecycle::{
    Announced, Boot, Comparison, Decision, Job, Member, OpenChange, Pending, Power, Presence, Probe, Rke2Version,
    ScaleSet, Vm,
};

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
pub fn terse<A: Debug>(decision: &Decision<A>) -> String {
    let text = match decision {
        Decision::Act(action) => format!("{action:?}"),
        other => format!("{other:?}"),
    };
    plain(format_args!("{text}"))
}

/// Any answer without its quotes, and without what a record says of no rotation.
pub fn plain(answer: impl Debug) -> String {
    format!("{answer:?}").replace('"', "").replace(&format!(", rotations: {:?}", Rotations::default()), "")
}

/// The first release of a minor.
pub fn minor(minor: u32) -> Rke2Version {
    format!("v1.{minor}.0+rke2r1").parse().unwrap()
}

/// Words that must each be asked for, so that a misspelt one fails its test.
pub struct Words<'a>(Vec<&'a str>);

impl<'a> Words<'a> {
    /// For a row that has facts and no machines.
    pub fn parse(text: &'a str) -> Self {
        Self(text.split_whitespace().collect())
    }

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

    /// A resource is ours if `name` is given or `is_implied`, and somebody else's with `foreign-name`.
    pub fn presence<T>(&mut self, name: &str, is_implied: bool, found: T) -> Presence<T> {
        match (self.has(&format!("foreign-{name}")), self.has(name) || is_implied) {
            (true, _) => Presence::Foreign,
            (false, true) => Presence::Ours(found),
            (false, false) => Presence::Absent,
        }
    }

    /// The scale set `set`. With `running=MINOR`, an apply has finished it.
    pub fn scale_set(&mut self, is_implied: bool) -> Presence<ScaleSet> {
        let version = self.get("running").map(minor);
        let found = ScaleSet {
            name: "set".into(),
            marked: !self.has("set-unmarked"),
            owner: self.get("set-owner"),
            finished: version.is_some(),
            version,
            converged: self.get("converged"),
            change: self.change(),
            capacity: self.get("vms").unwrap_or(0),
        };
        self.presence("set", is_implied || version.is_some(), found)
    }

    /// The change that an earlier try began at the size `was`, with a surge of `surged`.
    pub fn change(&mut self) -> Option<OpenChange> {
        let (size, surge) = (self.get("was")?, self.get("surged").unwrap_or(1));
        Some(OpenChange { id: "earlier".into(), size, surge, until: 0, began: None, replaces: None })
    }

    /// The plan has announced everything, or else what `told=` lists of `outdated`, `unwell` and `surplus`.
    pub fn announced(&mut self) -> Announced {
        let Some(told) = self.get::<String>("told") else { return Announced::ALL };
        Announced {
            outdated: told.contains("outdated"),
            unwell: told.contains("unwell"),
            surplus: told.contains("surplus"),
        }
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
        let facts = Words::parse(facts);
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
        ("hung", Boot::Hung { asked: true }),
        ("said-hung", Boot::Hung { asked: false }),
    ]);
    let powers = [("changing", Power::Changing), ("stopped", Power::Stopped), ("failed", Power::Failed)];
    let probes = [
        ("unreported", Probe::Absent),
        ("starting", Probe::Starting),
        ("unhealthy", Probe::Unhealthy),
        ("silent", Probe::Silent),
    ];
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
        probe: words.one_of(&probes).unwrap_or(Probe::Healthy),
        created: words.get("born").unwrap_or(0),
        current: !words.has("old"),
        fresh: words.has("fresh"),
        boot: early.or(late).unwrap_or(Boot::Unknown),
        node: (early.is_none() && !words.has("nodeless")).then_some(node),
    }
}

/// All decisions of a planner that is told only which steps are done, if each succeeds.
pub fn sequence<S: Debug>(plan: impl Fn(&[S]) -> Decision<Vec<S>>) -> String {
    let (mut done, mut decisions) = (Vec::new(), Vec::new());
    while decisions.len() < 10 {
        let decision = plan(&done);
        decisions.push(terse(&decision));
        let Decision::Act(steps) = decision else { break };
        done.extend(steps);
    }
    decisions.join(" ")
}

/// What a refresh has compared: `digest=` unless the stored settings differ, and `edited`.
pub fn comparison(words: &mut Words) -> Comparison {
    Comparison {
        digest: words.get("digest"),
        edited: words.has("edited"),
        disconnected: Vec::from_iter(words.get("cut-off")),
    }
}

pub fn lines(pending: Vec<Pending>) -> String {
    pending.iter().map(ToString::to_string).collect::<Vec<_>>().join("; ")
}
