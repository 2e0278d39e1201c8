//! What the servers' API is told about sign-in, issuers and its name, and what of that is stored or outdates a server.

use lifecycle::cluster::Issuers;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::spec::HostName;

#[derive(Clone, Debug, Default)]
pub struct ApiAccess {
    pub sign_in: Option<SignIn>,
    pub issuers: Issuers,
    pub name: Option<HostName>,
}

/// The app registration whose tokens the API accepts.
#[derive(Clone, Debug)]
pub struct SignIn {
    pub client_id: String,
    pub tenant_id: String,
}

impl ApiAccess {
    /// Its part of the revision. Former issuers have none: an issuer signs only once all earlier servers are gone.
    pub(super) fn meaning(&self) -> Value {
        json!({
            "sign_in": self.sign_in.as_ref().map(|SignIn { client_id, tenant_id }| [client_id, tenant_id]),
            "issuer": self.issuers.signing,
            "next_issuer": self.issuers.next,
            "name": self.name,
        })
    }
}

/// How user data holds the issuers.
#[derive(Serialize, Deserialize)]
#[serde(remote = "Issuers")]
pub(super) struct StoredIssuers {
    signing: Option<String>,
    next: Option<String>,
    former: Vec<String>,
}
