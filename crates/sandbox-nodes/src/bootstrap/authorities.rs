//! Bundles of CAs, and replacing them (k3s `pkg/server/handlers/cert.go` and `pkg/daemons/control/deps`).

use x509_parser::extensions::ParsedExtension;
use x509_parser::pem::Pem;

use super::files::{AUTHORITIES, Files, SERVICE_KEY};

/// The blocks of a PEM file, each with its two marker lines.
pub fn blocks(pem: &str) -> Vec<String> {
    let whole = |rest: &str| {
        let (body, end) = rest.split_once("-----END ")?;
        Some(format!("-----BEGIN {body}-----END {}-----\n", end.split_once("-----")?.0))
    };
    pem.split("-----BEGIN ").skip(1).filter_map(whole).collect()
}

/// Whether a certificate names another key as its signer's than that of a bundle's first CA. That is all that RKE2 looks
/// at, and it checks no signature.
pub fn needs_reissue(leaf: &str, authorities: &str) -> bool {
    let identifier = |pem: &str, of_signer: bool| {
        let pem = Pem::iter_from_buffer(pem.as_bytes()).next()?.ok()?;
        pem.parse_x509().ok()?.extensions().iter().find_map(|extension| match extension.parsed_extension() {
            ParsedExtension::AuthorityKeyIdentifier(it) if of_signer => Some(it.key_identifier.as_ref()?.0.to_vec()),
            ParsedExtension::SubjectKeyIdentifier(it) if !of_signer => Some(it.0.to_vec()),
            _ => None,
        })
    };
    identifier(leaf, true) != identifier(authorities, false)
}

impl Files {
    /// What `rotate-ca` saves in etcd: the staged CAs and service account keys, and all else from this disk, which it
    /// does not change.
    pub fn with_authorities(&self, staged: &Self) -> Self {
        let pairs = AUTHORITIES.iter().flat_map(|stem| ["crt", "key"].map(|kind| format!("{stem}.{kind}")));
        let paths = pairs.chain([SERVICE_KEY.into()]).filter(|path| !staged.text(path).is_empty());
        let mut saved = self.clone();
        saved.0.extend(paths.map(|path| (path.clone(), staged.0[&path].clone())));
        saved
    }
}
