//! The formats, letter by letter. Revisions are tested where nodes are described, in `node::tests::revision`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use lifecycle::record::{Disk, Phase, Record};
use lifecycle::rotation::Generation;
use serde_json::json;

use super::{Credentials, PublicSettings, UserData, image_choice, record};
use crate::spec::tests::{noise, pool};
use crate::spec::{Config, Machine, NodePoolConfig};

/// Decodes tags that are written as `phase=formed uid=u`.
fn decode(tags: &str) -> Result<Record, String> {
    let pairs = tags.split_whitespace().filter_map(|tag| tag.split_once('='));
    let tags: BTreeMap<_, _> = pairs.map(|(key, value)| (format!("rke2-azure-{key}"), value)).collect();
    record::decode(|key| tags.get(key).copied(), "demo-api").map_err(|error| error.to_string())
}

#[test]
fn each_phase_has_its_tags() {
    let disk = || Disk { vm_id: "v".into(), nonce: "n".into() };
    let formed = |rejoining| Phase::Formed { incarnation: "i".into(), uid: "u".into(), rejoining };
    for (phase, restored, tags) in [
        (Phase::Missing, None, ""),
        (Phase::Forming { founder: None }, None, "phase=forming"),
        (Phase::Forming { founder: Some(disk()) }, None, "phase=forming chosen=v:n"),
        (Phase::Restoring { restorer: disk() }, Some(1), "phase=restoring chosen=v:n restored=1"),
        (formed(true), Some(2), "phase=rejoining incarnation=i uid=u restored=2"),
        (formed(false), None, "phase=formed incarnation=i uid=u"),
    ] {
        let record = Record { phase, restored, ..Record::default() };
        let set = record::encode(&record).into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
        assert_eq!(Vec::from_iter(set).join(" ").replace("rke2-azure-", ""), tags);
        assert_eq!(decode(tags), Ok(record));
    }
}

#[test]
fn a_record_keeps_its_snapshot_and_its_highest_version() {
    let record = decode("restored=2 restored-from=a/b highest=v1.36.3+rke2r1").unwrap();
    assert_eq!((record.restored_from.as_deref(), record.highest.map(|it| it.minor())), (Some("a/b"), Some(36)));
    let set = Vec::from_iter(record::encode(&record).into_iter().filter_map(|(_, value)| value));
    assert_eq!(set, ["2", "a/b", "v1.36.3+rke2r1"]);
}

#[test]
fn an_open_change_is_one_tag() {
    let change = lifecycle::OpenChange::begin(None, "3f9c", 8, 2, 500);
    assert_eq!(super::change::encode(&change), "3f9c:8:2:1700:500");
    assert_eq!(super::change::decode("3f9c:8:2:1700"), Some(lifecycle::OpenChange { began: None, ..change.clone() }));
    for text in ["3f9c:8:2:1700:500", "3f9c:8:1:0:500:demo-a000001:9f31:digest", "3f9c:8:1:0:500:demo-a000001:9f31:"] {
        assert_eq!(super::change::encode(&super::change::decode(text).unwrap()), text);
    }
    assert_eq!(["", "3f9c:8:2", "3f9c:x:2:0"].map(super::change::decode), [None, None, None]);
}

#[test]
fn a_damaged_record_is_missing_and_an_unknown_phase_is_refused() {
    for tags in ["phase=formed uid=u", "phase=rejoining incarnation=i", "phase=restoring", "incarnation=i uid=u"] {
        assert_eq!(decode(tags), Ok(Record::default()), "{tags}");
    }
    assert!(decode("phase=later").unwrap_err().starts_with("The tag rke2-azure-phase of \"demo-api\" was written by"));
}

#[test]
fn user_data_gives_back_the_public_configuration() {
    let config = pool(json!({ "vm_size": "Standard_D8s_v5", "pre_userdata": "hunter2" })).config;
    let (revision, image, image_version) = ("r".into(), "i".into(), "1.0".into());
    let data = UserData {
        revision,
        image,
        image_version,
        settings: PublicSettings::of(&config).unwrap(),
        withheld: Some(config.withheld()),
        cluster: None,
    };
    let decoded = UserData::decode(&data.encode(), "demo").unwrap().unwrap();
    assert_eq!(decoded, data);
    assert_eq!(decoded.config::<NodePoolConfig>().unwrap(), config.public());
    assert_ne!(config, config.public());
    assert_eq!(decoded.withheld.unwrap(), ["pre_userdata"]);
}

#[test]
fn user_data_of_others_is_none_and_that_of_a_later_release_is_refused() {
    let decode = |text: &str| UserData::decode(&BASE64_STANDARD.encode(text), "demo");
    for text in ["", "#!/bin/sh", "[]", r#"{"format":"1"}"#] {
        assert_eq!(decode(text).unwrap(), None, "{text}");
    }
    let ours = r#"{"format":"1","revision":"r","image":"i","image_version":"","settings":{}}"#;
    assert!(decode(ours).unwrap().is_some());
    for text in [&ours.replace('1', "2"), r#"{"format":"1","revision":"r"}"#] {
        assert!(decode(text).unwrap_err().to_string().contains("Upgrade the provider"), "{text}");
    }
}

#[test]
fn settings_that_do_not_fit_are_refused() {
    let text = noise(66_000);
    let labels =
        BTreeMap::from_iter((0..1100).map(|index| (format!("label-{index}"), text[60 * index..][..60].to_owned())));
    let error = PublicSettings::of(&pool(json!({ "node_labels": labels })).config).unwrap_err();
    assert_eq!(error.summary(), "The settings are too large");
}

#[test]
fn the_first_generation_is_named_by_its_incarnation_alone() {
    let names =
        |credentials: Credentials| [credentials.server_token(), credentials.agent_token(), credentials.authorities()];
    let first = Credentials::first("3f9c");
    assert_eq!(names(first.clone()), ["server-token-3f9c", "agent-token-3f9c", "authorities-3f9c"]);
    assert_eq!(
        names(Credentials { generation: Generation { tokens: 3, authorities: 2 }, ..first }),
        ["server-token-3f9c-3", "agent-token-3f9c", "authorities-3f9c-2"]
    );
    let named = |token, authorities| Credentials::named("3f9c", token, authorities).map(|it| it.generation);
    assert_eq!(named("server-token-3f9c", "authorities-3f9c"), Some(Generation::default()));
    assert_eq!(named("server-token-3f9c-3", "authorities-3f9c-2"), Some(Generation { tokens: 3, authorities: 2 }));
    assert_eq!(named("server-token-3f9c-x", "authorities-3f9c"), None);
    assert_eq!(named("server-token-3f9c", "authorities-0a0a"), None);
}

/// If this fails, every cluster would look for a newer image.
#[test]
fn the_image_choice_never_changes_between_releases() {
    assert_eq!(image_choice(&Machine::default()), "42a682fe1ca5");
}
