use std::collections::{BTreeSet, HashSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::fake::{SUBSCRIPTION, assert_says};
use crate::ResourceId;

/// `SUB` stands for a subscription's GUID.
fn id(text: &str) -> Result<ResourceId, crate::InvalidResourceId> {
    text.replace("SUB/", &format!("{SUBSCRIPTION}/")).parse()
}

const SUBNET: &str =
    "/subscriptions/SUB/resourceGroups/Grüße(1)/providers/Microsoft.Network/virtualNetworks/net/subnets/a";

#[test]
fn every_spelling_is_the_same_id() {
    let clean = id(SUBNET).unwrap();
    let fixed = SUBNET.replace("subscriptions", "Subscriptions").replace("Groups", "groups").replace("prov", "PROV");
    for text in [format!(" {SUBNET}/\r\n"), format!("\u{feff}{SUBNET}"), SUBNET[1..].to_owned(), fixed] {
        assert_eq!(id(&text).unwrap().as_str(), clean.as_str());
    }
    let both = [id(&SUBNET.replace("Grüße", "GRÜßE").replace("Network", "NETWORK")).unwrap(), clean];
    assert_eq!((HashSet::from(both.clone()).len(), BTreeSet::from(both).len()), (1, 1));
}

#[test]
fn takes_an_id_apart_and_builds_it_again() {
    let group = ResourceId::resource_group(SUBSCRIPTION, "Grüße(1)");
    let subnet = group.resource("Microsoft.Network/virtualNetworks", "net").child("subnets", "a");
    assert_eq!(subnet, id(SUBNET).unwrap());
    assert_eq!(
        (subnet.subscription(), subnet.group(), subnet.group_id()),
        (SUBSCRIPTION, Some("Grüße(1)"), Some(group))
    );
    assert!(subnet.is_kind("microsoft.network/virtualnetworks/SUBNETS"));

    let role = subnet.resource("Microsoft.Authorization/roleAssignments", "r");
    let chain = std::iter::successors(Some(role), ResourceId::parent).map(|id| format!("{} {}", id.kind(), id.name()));
    assert_eq!(
        chain.collect::<Vec<_>>(),
        [
            "Microsoft.Authorization/roleAssignments r",
            "Microsoft.Network/virtualNetworks/subnets a",
            "Microsoft.Network/virtualNetworks net",
            "Microsoft.Resources/resourceGroups Grüße(1)",
            &format!("Microsoft.Resources/subscriptions {SUBSCRIPTION}"),
        ]
    );
    assert_eq!(id("/subscriptions/SUB/providers/Microsoft.Authorization/roleDefinitions/r").unwrap().group(), None);
}

#[test]
fn refuses_what_is_no_id_and_says_why() {
    for (text, reason) in [
        ("", "must start with"),
        ("nodes", "must start with"),
        ("https://portal.test/#resource/subscriptions/SUB/", "must start with"),
        ("/subscriptions/production", "GUID"),
        ("/subscriptions/SUB/resourceGroups", "no name"),
        ("/subscriptions/SUB/resourceGroup/g", "must have the form"),
        ("/subscriptions/SUB/resourceGroups/g/subnets/a", "must have the form"),
        ("/subscriptions/SUB/resourceGroups/g/providers/Microsoft.Network", "a type and a name"),
        ("/subscriptions/SUB/resourceGroups//", "a part of it"),
        ("/subscriptions/SUB/resourceGroups/..", "a part of it"),
        ("/subscriptions/SUB/resourceGroups/g?api-version=1", "a part of it"),
        ("/subscriptions/SUB/resourceGroups/g%2F", "a part of it"),
        ("/subscriptions/SUB/resourceGroups/<group>", "a part of it"),
    ] {
        assert_says(&id(text).unwrap_err(), &[reason]);
        assert!(serde_json::from_value::<ResourceId>(text.into()).is_err());
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn what_parses_survives_a_round_trip(tail in "(/(resourcegroups|Providers|[aÄ(. %?]{1,2})/(providers|[aÄ(.]{1,2})){0,5}/?") {
        if let Ok(id) = format!("/subscriptions/{SUBSCRIPTION}{tail}").parse::<ResourceId>() {
            for id in std::iter::successors(Some(id), ResourceId::parent) {
                let again: ResourceId = serde_json::from_value(serde_json::json!(id)).unwrap();
                prop_assert_eq!(again.as_str(), id.as_str());
            }
        }
    }
}
