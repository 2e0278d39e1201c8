use super::*;
use crate::handler::Handler;

#[track_caller]
fn check(edits: Json, expected: &[&str]) {
    let found = handler().validate(house(with(json!({"name": "home"}), edits))).into_iter();
    let found: Vec<_> = found.map(|d| format!("{:?} {}: {}", d.severity, d.path.unwrap(), d.detail)).collect();
    assert_eq!(found, expected);
}

#[test]
fn unknowns_pass_at_every_depth() {
    check(json!({"name": "?", "keys": "?", "roof": "?", "rooms": "?", "street": "?"}), &[]);
    check(json!({"keys": ["a", "?"], "roof": {"pitch": "?", "type": "flat"}, "rooms": {"a": "?"}}), &[]);
}

#[test]
fn every_fault_is_found_and_pointed_at() {
    check(
        json!({"name": "my home", "keys": ["?", null, "a b"]}),
        &[
            "Error name: not one word",
            "Error keys[1]: a value is required here, but it is null",
            "Error keys[2]: not one word",
        ],
    );
    check(json!({"name": null}), &["Error name: a value is required here, but it is null"]);
    check(json!({"street": {"town": "a b", "lit": "?"}}), &["Error street.town: not one word"]);
}

#[test]
fn numbers_must_fit() {
    for pitch in [json!(256), json!(-2), json!(1.5), json!("1e40")] {
        check(json!({"roof": {"pitch": pitch}}), &["Error roof.pitch: expected a whole number from 0 to 255"]);
    }
    check(json!({"rooms": {"a": {"height": "inf"}}}), &[r#"Error rooms["a"].height: expected a finite number"#]);
}

#[test]
fn map_keys_are_parsed_and_distinct() {
    check(json!({"rooms": {"a b": "?"}}), &[r#"Error rooms["a b"]: not one word"#]);
    check(
        json!({"rooms": {"A": {}, "a": {}}}),
        &[r#"Error rooms["a"]: the keys "A" and "a" mean the same; remove one"#],
    );
}

#[test]
fn rules_and_cross_checks_run() {
    check(json!({"roof": {"pitch": 3}}), &["Error roof.pitch: odd"]);
    check(json!({"name": "dunroaminlodge"}), &["Warning name: long"]);
    check(json!({"roof": {"type": "FLAT"}}), &["Error roof.pitch: has a pitch"]);
}

#[test]
fn outputs_cannot_be_configured() {
    let detail = "The provider sets this attribute. Remove it from the configuration.";
    check(json!({"id": "1"}), &[&format!("Error id: {detail}")]);
    check(json!({"roof": {"batch": "b"}}), &[&format!("Error roof.batch: {detail}")]);
}
