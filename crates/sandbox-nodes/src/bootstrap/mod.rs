//! RKE2's bootstrap data: the tokens' passwords, the CAs, the service account keys and the encryption keys.
//!
//! Each server has these files on its disk, and etcd has one copy that only the server token opens. A server takes on
//! that copy when it starts, and at no other time. Every command that rotates anything saves its own server's whole
//! disk over it. These rules are k3s's, and simulated nodes and the stand-in for `rke2` share them.

mod authorities;
mod credentials;
mod encryption;
mod files;

pub use self::authorities::{blocks, needs_reissue};
pub use self::credentials::{Credentials, Kind, fingerprint};
pub use self::encryption::{ENCRYPTION_CONFIG, ENCRYPTION_STATE, Key};
pub use self::files::{AUTHORITIES, CLIENT_CA, DIFFERENT_TOKEN, File, Files, PASSWD, SERVER, SERVER_CA, SERVICE_KEY};
