use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::codec::msgpack;

#[derive(Object, Clone, Debug, PartialEq)]
struct Sample {
    text: String,
    numbers: Vec<u64>,
    fraction: f64,
    entries: BTreeMap<String, Option<i64>>,
}

fn samples() -> impl Strategy<Value = Sample> {
    let fraction = any::<f64>().prop_filter("finite", |fraction| fraction.is_finite());
    (any::<String>(), vec(any::<u64>(), 0..4), fraction, btree_map(any::<String>(), any::<Option<i64>>(), 0..4))
        .prop_map(|(text, numbers, fraction, entries)| Sample { text, numbers, fraction, entries })
}

fn values() -> impl Strategy<Value = Value> {
    let leaves = prop_oneof![
        Just(Value::Null),
        Just(Value::Unknown),
        any::<bool>().prop_map(Value::Bool),
        any::<i64>().prop_map(|integer| Value::Number(Number::Integer(integer))),
        (-1e30..1e30).prop_map(|float| Value::Number(Number::Float(float))),
        any::<String>().prop_map(Value::String),
    ];
    leaves.prop_recursive(3, 32, 5, |inner| {
        prop_oneof![vec(inner.clone(), 0..5).prop_map(Value::List), btree_map(".*", inner, 0..5).prop_map(Value::Map)]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn values_survive_msgpack(value in values()) {
        prop_assert_eq!(msgpack::decode(&msgpack::encode(&value)), Ok(value));
    }

    #[test]
    fn models_survive_msgpack_and_json(sample in samples()) {
        let received = conform(&Type::of::<Sample>(), msgpack::decode(&msgpack::encode(&sample.encode()))?)?;
        prop_assert_eq!(&Sample::decode(&received)?, &sample);
        prop_assert_eq!(from_json::<Sample>(to_json(&sample))?, sample);
    }

    #[test]
    fn a_truncated_message_is_an_error(value in values(), cut in any::<prop::sample::Index>()) {
        let bytes = msgpack::encode(&value);
        prop_assert!(msgpack::decode(&bytes[..cut.index(bytes.len())]).is_err());
    }
}

#[test]
fn the_wire_forms_are_terraforms() {
    assert_eq!(msgpack::encode(&Value::Unknown), b"\xd4\x00\x00");
    // An unknown that is known not to be null.
    assert_eq!(msgpack::decode(b"\xc7\x03\x0c\x81\x01\xc2"), Ok(Value::Unknown));
    assert_eq!(msgpack::encode(&0.1.encode()), b"\xa30.1");
}

#[test]
fn json_is_canonical_and_tolerates_other_releases() {
    let roof: Roof = from_json(json!({"type": "SLATE", "removed": 1})).unwrap();
    let roof = Roof { batch: Computed::Unknown, ..roof };
    assert_eq!(to_json(&roof).to_string(), r#"{"batch":null,"pitch":30,"type":"slate"}"#);
    assert_eq!(from_json::<Roof>(json!({"type": "a b"})).unwrap_err().to_string(), "type: not one word");
}
