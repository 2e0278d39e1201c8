//! Public keys and certificates. A refusal never repeats the text, which may be a private key given by mistake.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ssh_key::PublicKey;
use ssh_key::public::KeyData;

use super::text::{trim, unix_text, value};

value! {
    /// An SSH public key of a kind that Azure takes, in OpenSSH's form and without its comment.
    SshPublicKey(String) = ssh_public_key
}

fn ssh_public_key(text: &str) -> Result<String, String> {
    refuse_private_key(text)?;
    let unreadable = || {
        "The text is not one RSA or Ed25519 public key in OpenSSH's form, the one line of a .pub file that starts \
         with ssh-rsa or ssh-ed25519. `ssh-keygen -i` converts other forms."
            .to_owned()
    };
    if text.lines().count() > 1 {
        return Err(unreadable());
    }
    let without_comment = text.split_whitespace().take(2).collect::<Vec<_>>().join(" ");
    match PublicKey::from_openssh(&without_comment).map_err(|_| unreadable())?.key_data() {
        KeyData::Ed25519(_) => {}
        KeyData::Rsa(key) => {
            let bits = key.n.as_positive_bytes().map_or(0, |modulus| modulus.len() * 8);
            if bits < 2048 {
                return Err(format!("The RSA key has {bits} bits, and Azure needs at least 2048."));
            }
        }
        _ => return Err(unreadable()),
    }
    Ok(without_comment)
}

value! {
    /// Certificates in PEM, sorted, each once, and without the text between them.
    CertificateBundle(String) = certificate_bundle
}

fn certificate_bundle(text: &str) -> Result<String, String> {
    refuse_private_key(text)?;
    let text = unix_text(text, 1 << 20)?;
    let mut certificates = std::collections::BTreeSet::new();
    for (index, block) in text.split("-----BEGIN ").skip(1).enumerate() {
        let body = block.strip_prefix("CERTIFICATE-----").and_then(|rest| rest.split_once("-----END CERTIFICATE-----"));
        let der = body
            .and_then(|(body, _)| BASE64_STANDARD.decode(trim(body).split_whitespace().collect::<String>()).ok())
            .filter(|der| x509_parser::parse_x509_certificate(der).is_ok())
            .ok_or_else(|| format!("PEM block {} is not a whole X.509 certificate.", index + 1))?;
        certificates.insert(pem("CERTIFICATE", &der));
    }
    if certificates.is_empty() {
        return Err("The text has no certificate. Give PEM, which starts with -----BEGIN CERTIFICATE-----.".into());
    }
    Ok(certificates.into_iter().collect())
}

fn refuse_private_key(text: &str) -> Result<(), String> {
    if text.contains("PRIVATE KEY") || text.contains("PuTTY-User-Key-File") {
        return Err("The text holds a private key, which others could read here. Give only the public part.".into());
    }
    Ok(())
}

/// One PEM block, with LF line ends.
pub fn pem(label: &str, der: &[u8]) -> String {
    let lines: String = der.chunks(48).map(|chunk| BASE64_STANDARD.encode(chunk) + "\n").collect();
    format!("-----BEGIN {label}-----\n{lines}-----END {label}-----\n")
}
