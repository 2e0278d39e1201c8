use super::*;

fn draft(json: Json) -> Draft<House> {
    Draft::new(house(json))
}

#[test]
fn a_model_is_known_when_only_computed_fields_are_not() {
    let known = draft(json!({"name": "a", "address": {"town": "?"}})).known().unwrap();
    assert_eq!((known.outputs.address, known.roof), (Computed::Unknown, Roof::default()));
    assert_eq!(draft(json!({"name": "a", "keys": ["?"]})).known(), None);
}

#[test]
fn get_tells_null_from_unknown_and_sees_defaults() {
    let draft = draft(json!({"name": "a b", "keys": ["K", "?"], "plot": "?"}));
    assert_eq!(draft.get::<Word>("name"), None);
    assert_eq!(draft.get("keys[0]"), Some(word("k")));
    assert_eq!(draft.get::<Option<Word>>("plot"), None);
    assert_eq!(draft.get::<Option<String>>("id"), Some(None));
    assert_eq!(draft.get("street.lit"), Some(true));
    assert_eq!(["keys", "keys[0]", "roof.pitch"].map(|path| draft.is_unknown(path)), [true, false, false]);
    assert_eq!(draft.unknowns(), ["keys", "plot"].map(Path::from));
}

#[test]
fn a_part_of_an_object_can_be_set() {
    let mut draft = draft(json!({"name": "A", "address": "?", "street": {"town": "Ely", "lit": true}}));
    draft.set("name", &word("a"));
    draft.set("address.lit", &false);
    draft.set_unknown("street.lit");
    let expected = json!({"name": "A", "address": {"town": "?", "lit": false}, "street": {"town": "Ely", "lit": "?"}});
    assert_eq!(draft.value, house(expected));
}

#[test]
#[should_panic = "the schema has no attribute roof.kind"]
fn a_misspelled_path_is_not_taken_for_an_unknown() {
    draft(json!({})).get::<Word>("roof.kind");
}
