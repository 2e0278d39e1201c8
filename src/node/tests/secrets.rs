use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;
use serde_json::Value;
use x509_parser::pem::{Pem, parse_x509_pem};

use crate::node::kubeconfig::mint;
use crate::node::secrets::Secrets;

fn block(pem: &str) -> Pem {
    parse_x509_pem(pem.as_bytes()).unwrap().1
}

fn authority(secrets: &Secrets, file: &str) -> String {
    serde_json::from_str::<Value>(secrets.authorities.expose_secret()).unwrap()[file].as_str().unwrap().to_owned()
}

#[test]
fn tokens_pin_the_server_authority() {
    let secrets = Secrets::generate();
    let prefix = format!("K10{}::", hex::encode(digest(&SHA256, authority(&secrets, "server-ca.crt").as_bytes())));
    let server = secrets.server_token.expose_secret().strip_prefix(&format!("{prefix}server:")).unwrap();
    let agent = secrets.agent_token.expose_secret().strip_prefix(&format!("{prefix}node:")).unwrap();
    assert!(server.len() == 64 && agent.len() == 64 && server != agent);
    assert!(format!("{}/a", secrets.incarnation).parse::<crate::spec::SnapshotName>().is_ok());
    let shown = format!("{secrets:?}");
    assert!(!shown.contains(server) && !shown.contains(agent) && !shown.contains("PRIVATE"));
}

#[test]
fn authorities_last_ten_years_and_have_keys_in_sec1() {
    // The object identifier of P-256, without which Go cannot read a SEC1 key.
    const CURVE: [u8; 8] = [0x2a, 0x86, 0x48, 0xce, 0x3d, 0x03, 0x01, 0x07];
    let secrets = Secrets::generate();
    assert_eq!(authority(&secrets, "server-ca.crt"), secrets.server_ca_pem);
    for name in ["server-ca", "client-ca"] {
        let [certificate, key] = ["crt", "key"].map(|part| block(&authority(&secrets, &format!("{name}.{part}"))));
        let certificate = certificate.parse_x509().unwrap();
        assert!(certificate.is_ca() && certificate.validity().is_valid());
        assert!((3650..3655).contains(&certificate.validity().time_to_expiration().unwrap().whole_days()));
        assert_eq!(key.label, "EC PRIVATE KEY");
        assert!(key.contents.windows(CURVE.len()).any(|bytes| bytes == CURVE));
        assert!(key.contents.ends_with(&certificate.public_key().subject_public_key.data));
    }
}

#[test]
fn the_ssh_keys_are_a_pair() {
    use aws_lc_rs::signature::KeyPair;
    let secrets = Secrets::generate();
    let private =
        aws_lc_rs::rsa::KeyPair::from_pkcs8(&block(secrets.ssh_private_key.expose_secret()).contents).unwrap();
    let public = ssh_key::PublicKey::from_openssh(&secrets.ssh_public_key).unwrap();
    let modulus = public.key_data().rsa().unwrap().n.as_positive_bytes().unwrap();
    assert_eq!(modulus, private.public_key().modulus().big_endian_without_leading_zero());
}

#[test]
fn a_kubeconfig_has_every_group_and_is_signed_by_the_client_authority() {
    let secrets = Secrets::generate();
    let (user, groups) = ("o'neil: \"é\"", ["system:masters", "a", "b", "a"].map(String::from));
    let hour = Duration::from_secs(3600);
    let minted = mint(secrets.authorities.expose_secret(), "no", "https://10.0.0.4:6443", user, &groups, hour).unwrap();

    let (leaf, issuer) = (block(&minted.client_certificate), block(&authority(&secrets, "client-ca.crt")));
    let (leaf, issuer) = (leaf.parse_x509().unwrap(), issuer.parse_x509().unwrap());
    leaf.verify_signature(Some(issuer.public_key())).unwrap();
    assert_eq!(leaf.issuer(), issuer.subject());
    let organizations: Vec<_> = leaf.subject().iter_organization().map(|name| name.as_str().unwrap()).collect();
    assert_eq!(organizations, ["a", "b", "system:masters"]);
    assert_eq!(leaf.subject().iter_common_name().next().unwrap().as_str().unwrap(), user);
    assert!(leaf.extended_key_usage().unwrap().unwrap().value.client_auth && !leaf.is_ca());
    let life = leaf.validity().not_after.timestamp() - leaf.validity().not_before.timestamp();
    assert_eq!(life, 3600 + 15 * 60);

    let file: Value = serde_saphyr::from_str(minted.raw.expose_secret()).unwrap();
    let data = |pointer| BASE64_STANDARD.decode(file.pointer(pointer).unwrap().as_str().unwrap()).unwrap();
    assert_eq!(file["current-context"], "no");
    assert_eq!(file["contexts"][0]["context"]["user"], file["users"][0]["name"]);
    assert_eq!(data("/clusters/0/cluster/certificate-authority-data"), secrets.server_ca_pem.as_bytes());
    assert_eq!(data("/users/0/user/client-key-data"), minted.client_key.expose_secret().as_bytes());
}

#[test]
fn authorities_of_another_format_are_refused() {
    let later = Secrets::generate().authorities.expose_secret().replace("\"format\":1", "\"format\":2");
    for json in [later.as_str(), "hunter2"] {
        let error = mint(json, "demo", "https://a", "me", &[], Duration::from_secs(60)).unwrap_err().to_string();
        assert!(error.contains("format 1") && !error.contains("hunter2"), "{error}");
    }
}
