//! The formats of what the provider keeps in Azure: the record, user data, revisions, and the names of secrets.
//!
//! Whatever one release has written, every later one must read, and without finding a node outdated. So each format is
//! encoded and decoded here and nowhere else, and a reader refuses a version that it does not know. Nothing here does
//! I/O or knows where in a resource its text is kept. `docs/development/architecture.md` lists the places.

mod access;
pub mod change;
mod credentials;
mod external;
pub mod record;
mod revision;
mod rotation;
#[cfg(test)]
mod tests;
mod user_data;

use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use flate2::Compression;
use flate2::write::GzEncoder;

pub use access::{ApiAccess, SignIn};
pub use credentials::{Credentials, KUBECONFIG_NAME, REPLICA_REPORT_NAME, SSH_KEY_NAME};
pub use external::{AUDIT_CONTAINER, External, Need};
pub use revision::{Meaning, ServerMeaning, image_choice, revision};
pub use user_data::{Facts, Keys, Principal, PublicSettings, UserData};

/// The first `length` hexadecimal digits of a text's SHA-256.
pub fn short_hash(text: &str, length: usize) -> String {
    hex::encode(digest(&SHA256, text.as_bytes()))[..length].to_owned()
}

/// The same bytes always give the same result.
pub(crate) fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).and_then(|()| encoder.finish()).expect("writing to memory cannot fail")
}
