//! For every parser: no text makes it panic, and what it accepts it accepts again in its own spelling.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{RngSeed, TestRunner};
use serde_json::json;

use super::{Parsed, SSH_KEY, certificate, id, subnet};
use crate::spec::*;

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(2), failure_persistence: None, cases: 200, ..Default::default() }
}

/// Tries `valid` with up to three small edits, so that most cases get past a parser's first check.
fn check<T: Parsed>(valid: &str) {
    assert!(valid.parse::<T>().is_ok(), "{valid:?}");
    let edit = (any::<Index>(), 0..3usize, "[aZ09./:=@#*&!|,_ \\-\\[\\]{}'\"\\\\\r\n\t\u{feff}\u{85}éİ😀]{0,2}");
    let outcome = TestRunner::new(config()).run(&prop::collection::vec(edit, 0..4), |edits| {
        let mut characters: Vec<char> = valid.chars().collect();
        for (place, removed, inserted) in edits {
            let start = place.index(characters.len() + 1);
            characters.splice(start..characters.len().min(start + removed), inserted.chars());
        }
        let text = String::from_iter(characters);
        if let Ok(value) = text.parse::<T>() {
            prop_assert_eq!(value.to_string().parse::<T>().map(|again| again.to_string()), Ok(value.to_string()));
            prop_assert_eq!(value.to_string().parse::<T>(), Ok(value), "{:?}", text);
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{}: {failure}", std::any::type_name::<T>()));
}

#[test]
fn names_and_ids() {
    check::<ClusterName>("demo-1");
    check::<StatestoreName>("demo-1");
    check::<PoolName>("gpu-a");
    check::<GroupName>("Net-RG");
    check::<Location>("(US) East US");
    check::<VmSize>("Standard_D4s_v5");
    check::<Zone>("1");
    check::<MarketplaceName>("RedHat");
    check::<ImageVersion>("24.04.2026");
    check::<AdminUsername>("rke2");
    check::<ObjectId>("0b1f6471-1bf0-4dda-aec3-111122223333");
    check::<SnapshotName>("3f9c0a1b7d2e/20260131T120000Z-a");
    check::<Version>("v1.35.7+rke2r1");
    check::<MaxSurge>("25%");
    check::<SubnetId>(&subnet());
    check::<VaultId>(&id("KeyVault/vaults/v"));
    check::<IdentityId>(&id("ManagedIdentity/userAssignedIdentities/i"));
    check::<ScaleSetId>(&id("Compute/virtualMachineScaleSets/s"));
    check::<DnsZoneId>(&id("Network/privateDnsZones/a.test"));
    check::<DiskEncryptionSetId>(&id("Compute/diskEncryptionSets/d"));
    check::<Subject>("system:masters");
    check::<ClusterId>(&id("Network/loadBalancers/demo-api"));
    check::<ImageId>("/sharedGalleries/g/images/i/versions/1.0.0");
    check::<SecretId>("https://v.test/secrets/a/1");
    check::<SecretId>(&id("KeyVault/vaults/v/secrets/a"));
    check::<TagName>("Cost Center");
    check::<TagValue>("a b");
}

#[test]
fn fixed_words() {
    check::<Cni>("canal");
    check::<OutboundType>("loadBalancer");
    check::<DiskType>("Premium_LRS");
    check::<Caching>("None");
    check::<Replication>("LRS");
    check::<Priority>("Spot");
    check::<EvictionPolicy>("Delete");
    check::<UndrainableNodeBehavior>("fail");
    check::<Role>("agent");
}

#[test]
fn network_and_host_settings() {
    check::<Cidr>("10.0.0.0/8");
    check::<Address>("10.0.0.4/32");
    check::<SubjectAltName>("*.a.test");
    check::<RegistryHost>("a.test:5000");
    check::<RegistryPrefix>("a.test:5000/b");
    check::<NoProxyEntry>(".a.test");
    check::<WebUrl>("https://a.test:8443/b/c");
    check::<LabelKey>("a.test/b");
    check::<LabelValue>("a-b");
    check::<Taint>("a.test/b=c:NoSchedule");
    check::<Script>("a\r\nb\r\n");
    check::<SysctlName>("net/a.b/c");
    check::<SysctlValue>("1 2");
    check::<ArtifactName>("a.tar.gz");
    check::<Sha256>(&"ab".repeat(32));
    check::<SshPublicKey>(&format!("{SSH_KEY} me"));
    check::<CertificateBundle>(&certificate());
    check::<Timespan>("1h30m");
    check::<Cron>("*/5 1,2-4 * jan mon");
    check::<NodeSettings>(&NodeSettings::default().to_string());
}

#[test]
fn yaml_and_charts() {
    check::<Rke2Config>("debug: yes\nv: 1\ntls-san+: &a [a, b]\ndisable: *a\nnode-label:\n- a=b\n");
    check::<Manifest>("apiVersion: v1\nkind: A\nmetadata: {name: a}\nb: |\n  c\n---\n");
    check::<HelmValues>("a: &a {b: [1, 0644, no]}\nc:\n  <<: *a\n");
    check::<ChartSource>("oci://a.test/b");
    check::<ChartVersion>("~1.2");
    check::<ReleaseName>("web");
    check::<Namespace>("shop");
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn any_text_survives_yaml(text in any::<Vec<char>>().prop_map(String::from_iter)) {
        let yaml = flow_yaml(&json!({ "kubelet-path": text }));
        let config: Rke2Config = yaml.parse().unwrap();
        prop_assert_eq!(&config.settings()["kubelet-path"], &Setting::Text(text));
        prop_assert_eq!(yaml.parse::<HelmValues>().unwrap().canonical(), yaml);
    }
}
