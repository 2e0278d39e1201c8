use lifecycle::succession::{Candidate, Slot, choose, current, strands};

use crate::table::{Words, check, plain};

#[test]
fn the_model_that_counts_is_the_one_that_is_not_retiring() {
    let cases = [
        ((None, None), "First"),
        ((Some(true), None), "First"),
        ((None, Some(true)), "Second"),
        ((Some(true), Some(false)), "Second"),
        ((Some(false), Some(true)), "First"),
        ((Some(true), Some(true)), "First"),
        ((Some(false), Some(false)), "First"),
    ];
    check(|(first, second)| plain(current(first, second)), &cases);
}

#[test]
fn nodes_move_only_if_they_must_and_no_scale_set_is_cleared_that_has_a_vm() {
    let answer = |text| {
        let mut words = Words::parse(text);
        let own = Candidate { fits: words.has("fits"), is_empty: words.has("empty") };
        let other = Candidate { fits: words.has("other-fits"), is_empty: words.has("other-empty") };
        let slot = if words.has("second") { Slot::Second } else { Slot::First };
        let chosen = choose(slot, own, &words.presence("other", false, other));
        let word = |is: bool, word| if is { word } else { "" };
        chosen.map_or_else(plain, |it| {
            format!("{:?}{}{}", it.to, word(it.clears, " clears"), word(it.retires, " retires"))
        })
    };
    let cases = [
        ("fits", "First"),
        ("fits second foreign-other", "Second"),
        ("fits other other-fits", "First retires"),
        ("", "Second retires"),
        ("second empty", "First retires"),
        ("foreign-other", "Taken(Second)"),
        ("second other other-fits empty", "First retires"),
        ("second other empty", "Second clears retires"),
        ("second other other-empty", "First clears retires"),
        ("other", "BothInUse"),
    ];
    check(answer, &cases);
}

#[test]
fn a_volume_is_stranded_unless_its_zone_or_its_lack_of_one_stays() {
    let answer =
        |(zone, zones): (Option<&str>, &str)| plain(strands(zone, &Vec::from_iter(zones.chars().map(String::from))));
    let cases = [
        ((None, ""), "false"),
        ((None, "1"), "true"),
        ((Some("1"), ""), "true"),
        ((Some("1"), "21"), "false"),
        ((Some("1"), "23"), "true"),
    ];
    check(answer, &cases);
}
