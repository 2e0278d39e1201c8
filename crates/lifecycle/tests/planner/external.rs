//! What is decided about secrets and registries that a cluster does not own, and about its audit log.

use std::collections::BTreeSet;

use lifecycle::audit::{Flush, Logging};
use lifecycle::external::Verdict::{Keep, Refuse, Use};
use lifecycle::external::{Lookup, retired};
use lifecycle::{Boot, Member, Pending, Power, Probe, Vm};

#[test]
fn only_a_new_reference_is_refused() {
    // Followed and new, followed and applied, pinned and new, pinned and applied.
    for (lookup, verdicts) in [
        (Lookup::Found(()), [Use, Use, Use, Use]),
        (Lookup::Disabled, [Refuse, Keep, Use, Use]),
        (Lookup::Denied, [Refuse, Keep, Use, Use]),
        (Lookup::Missing, [Refuse, Keep, Refuse, Keep]),
    ] {
        let cases = [(true, false), (true, true), (false, false), (false, true)];
        assert_eq!(
            cases.map(|(is_followed, is_applied)| lookup.judge(is_followed, is_applied)),
            verdicts,
            "{lookup:?}"
        );
    }
    assert_eq!(
        Pending::LookAgain("secret a/b is disabled".into()).to_string(),
        "look again, since the secret a/b is disabled"
    );
}

#[test]
fn a_role_is_remembered_until_an_apply_has_ended_without_it() {
    let set = |text: &str| BTreeSet::from_iter(text.chars());
    assert_eq!(retired(&set("ac"), &set("ab"), &set("cd"), false), set("bd"));
    assert_eq!(retired(&set("ac"), &set("ab"), &set("cd"), true), set("b"));
}

#[test]
fn only_a_sound_server_is_held_back_for_its_audit_log() {
    let cases = [(true, true), (true, false), (false, true), (false, false)];
    assert_eq!(
        cases.map(|(now, then)| Logging::of(now, then)),
        [Logging::On, Logging::On, Logging::Ending, Logging::Off]
    );
    let member = |healthy, learner| Member { id: "1".into(), node: "a".into(), learner, healthy, leader: false };
    for (logging, member, has_lost_identity, expected) in [
        (Logging::On, member(true, false), false, true),
        (Logging::On, member(true, false), true, false),
        (Logging::On, member(false, false), false, false),
        (Logging::On, member(true, true), false, false),
        (Logging::Ending, member(true, false), false, false),
    ] {
        assert_eq!(logging.holds_back(&member, has_lost_identity), expected, "{logging:?} {member:?}");
    }
}

#[test]
fn every_server_that_may_have_lines_is_asked_before_it_is_deleted() {
    for (logging, boot, power, expected) in [
        (Logging::Off, Boot::Done, Power::Running, Flush::Skip),
        (Logging::On, Boot::Running { installed: false }, Power::Running, Flush::Skip),
        (Logging::On, Boot::Failed { installed: false }, Power::Running, Flush::Skip),
        (Logging::On, Boot::Failed { installed: true }, Power::Running, Flush::Try),
        (Logging::Ending, Boot::Unknown, Power::Running, Flush::Try),
        (Logging::On, Boot::Hung { asked: true }, Power::Running, Flush::Unreachable),
        (Logging::On, Boot::Unknown, Power::Stopped, Flush::Unreachable),
    ] {
        let (name, probe) = ("a".into(), Probe::Absent);
        let vm = Vm { name, zone: None, power, probe, created: 0, current: true, fresh: false, boot, node: None };
        assert_eq!(logging.before_deleting(&vm), expected, "{logging:?} {boot:?} {power:?}");
    }
}
