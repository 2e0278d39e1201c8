//! Who gets in at a storage account's own host: past the firewall, and then by a role or anonymously.

use super::blob::error;
use super::{BLOB_SERVICES, CONTAINERS};
use crate::access::rbac::{self, Plane};
use crate::access::{firewall, tokens};
use crate::cloud;
use crate::json::text;
use crate::seam::Caller;
use crate::state::world::World;
use crate::wire::{Answer, Call};

/// The first version that takes tokens.
const OLDEST_VERSION: &str = "2017-11-09";
/// The first version in which a request without a token is challenged.
const CHALLENGE_VERSION: &str = "2019-12-12";

/// What a request does, as far as roles tell requests apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    ReadService,
    WriteService,
    ReadContainer,
    List,
    Read,
    /// It makes a blob or appends to one, and overwrites nothing.
    Add,
    Write,
    Delete,
}

impl Access {
    /// Any one of these will do.
    fn actions(self) -> (Plane, &'static str, &'static [&'static str]) {
        match self {
            Self::ReadService => (Plane::Control, BLOB_SERVICES.name, &["read"]),
            Self::WriteService => (Plane::Control, BLOB_SERVICES.name, &["write"]),
            Self::ReadContainer => (Plane::Control, CONTAINERS.name, &["read"]),
            Self::List | Self::Read => (Plane::Data, CONTAINERS.name, &["blobs/read"]),
            Self::Add => (Plane::Data, CONTAINERS.name, &["blobs/write", "blobs/add/action"]),
            Self::Write => (Plane::Data, CONTAINERS.name, &["blobs/write"]),
            Self::Delete => (Plane::Data, CONTAINERS.name, &["blobs/delete"]),
        }
    }
}

/// `scope` is the id of the container, or of the blob service.
pub fn admit(world: &mut World, call: &Call, scope: &str, access: Access) -> Answer<()> {
    if call.is_operators() {
        return Ok(());
    }
    let account = &world.store.body(crate::id::top(scope))["properties"];
    if !firewall::admits(account, &call.origin) || call.caller == Caller::Client && world.faults.deny_storage {
        return Err(error(403, "AuthorizationFailure", "This request is not authorized to perform this operation."));
    }
    let version = call.header("x-ms-version");
    if call.header("authorization").is_none() {
        let is_open = match text(&world.store.body(scope)["properties"]["publicAccess"]) {
            "Container" => matches!(access, Access::Read | Access::List | Access::ReadContainer),
            level => level == "Blob" && access == Access::Read,
        };
        match (account["allowBlobPublicAccess"] == true, is_open) {
            (true, true) => return Ok(()),
            _ if version >= Some(CHALLENGE_VERSION) => {}
            (true, false) => return Err(error(404, "ResourceNotFound", "The specified resource does not exist.")),
            (false, _) => return Err(error(409, "PublicAccessNotPermitted", super::NOT_PUBLIC)),
        }
    }
    let principal = tokens::bearer(world, call, &[cloud::STORAGE_AUDIENCE, &format!("https://{}", call.host)])
        .map_err(|rejection| {
            let is_missing = matches!(rejection, tokens::Rejection::Missing);
            let code = if is_missing { "NoAuthenticationInformation" } else { "InvalidAuthenticationInfo" };
            let challenge = format!(
                "Bearer authorization_uri={}/oauth2/authorize resource_id={}",
                tokens::authority(),
                cloud::STORAGE_AUDIENCE
            );
            error(401, code, rejection).with("www-authenticate", challenge)
        })?;
    if version < Some(OLDEST_VERSION) {
        let message = "Authentication scheme Bearer is not supported in this version.";
        return Err(error(403, "AuthenticationFailed", message));
    }
    let (plane, kind, verbs) = access.actions();
    // One question for each request, since `late-roles` counts them.
    let actions: Vec<_> = verbs.iter().map(|verb| format!("{kind}/{verb}")).collect();
    let action = actions.iter().find(|action| rbac::has(world, &principal, plane, action, scope));
    if !action.is_some_and(|action| rbac::allows(world, &principal, plane, action, scope)) {
        let message = "This request is not authorized to perform this operation using this permission.";
        return Err(error(403, "AuthorizationPermissionMismatch", message));
    }
    Ok(())
}
