//! The names of our resources and of what they refer to in Azure.

use azure::Caseless;

use super::text::{accept, is_made_of, is_word, refusal, value};

value! {
    /// A cluster's name, in lower case. With a pool's name it fits Azure's 58 characters for a host name prefix.
    #[derive(PartialOrd, Ord, Hash)]
    ClusterName(String) = |text| resource_name(text, "a cluster name", 32)
}

value! {
    /// A statestore's name, in lower case.
    StatestoreName(String) = |text| resource_name(text, "a statestore name", 32)
}

value! {
    /// A pool's name, in lower case.
    #[derive(PartialOrd, Ord, Hash)]
    PoolName(String) = |text| match resource_name(text, "a pool name", 20)? {
        name if name == SERVERS => Err(refusal(text, "a pool name", "it is taken by the control plane's scale set")),
        name => Ok(name),
    }
}

const SERVERS: &str = "server";

impl ClusterName {
    /// The name of the servers' scale set, which is also the prefix of their host names.
    pub fn server_scale_set(&self) -> String {
        format!("{self}-{SERVERS}")
    }

    /// The name of a pool's scale set, which is also the prefix of its host names.
    pub fn pool_scale_set(&self, pool: &PoolName) -> String {
        format!("{self}-{pool}")
    }
}

/// The strictest rules among all that is named after a resource: Key Vault's, DNS's and Kubernetes'.
fn resource_name(text: &str, what: &str, limit: usize) -> Result<String, String> {
    if is_word(text, "-", limit) && text.starts_with(|c: char| c.is_ascii_alphabetic()) && !text.contains("--") {
        return Ok(text.to_ascii_lowercase());
    }
    let rule = format!(
        "use 1 to {limit} letters, digits and single hyphens, starting with a letter and ending with a letter or digit"
    );
    Err(refusal(text, what, rule))
}

value! {
    /// A resource group's name.
    GroupName(Caseless) = |text| {
        let allowed = |c: char| c.is_alphanumeric() || "_-.()".contains(c);
        let is_valid = (1..=90).contains(&text.chars().count()) && text.chars().all(allowed) && !text.ends_with('.');
        let rule = "use 1 to 90 letters, digits, underscores, hyphens, periods and parentheses, and no period last";
        accept(text, is_valid, "a resource group name", rule).map(Caseless::new)
    }
}

value! {
    /// An Azure region by its short name. `US Gov Virginia` and `(US) East US` are read too.
    Location(String) = |text| {
        let region = text.strip_prefix('(').and_then(|rest| rest.split_once(')')).map_or(text, |(_, region)| region);
        let name = region.split_whitespace().collect::<String>().to_ascii_lowercase();
        if is_made_of(&name, "", 64) {
            return Ok(name);
        }
        Err(refusal(text, "an Azure region", "use a name such as \"usgovvirginia\" or \"East US 2\""))
    }
}

value! {
    /// A VM size. The portal's `Standard D4s v5` and `D4s_v5` are read too.
    VmSize(Caseless) = |text| {
        let joined = text.split_whitespace().collect::<Vec<_>>().join("_");
        let (tier, size) = match joined.split_once('_') {
            Some((tier, size)) if tier.len() > 4 && tier.chars().all(|c| c.is_ascii_alphabetic()) => (tier, size),
            _ => ("Standard", joined.as_str()),
        };
        let is_size = is_word(size, "_-", 64)
            && size.starts_with(|c: char| c.is_ascii_alphabetic())
            && size.contains(|c: char| c.is_ascii_digit());
        if is_size && tier.eq_ignore_ascii_case("Standard") {
            return Ok(Caseless::new(format!("Standard_{size}")));
        }
        Err(refusal(text, "a VM size", "use a size of the Standard tier, such as \"Standard_D4s_v5\""))
    }
}

value! {
    /// An availability zone's number.
    #[derive(PartialOrd, Ord)]
    Zone(String) = |text| match text.as_bytes() {
        [b'1'..=b'9'] => Ok(text.to_owned()),
        _ => Err(refusal(text, "an availability zone", "use its number, such as \"1\", one in each element")),
    }
}

value! {
    /// An image's publisher, offer or SKU, or a part of its purchase plan.
    MarketplaceName(Caseless) = |text| {
        if is_made_of(text, "._-", 128) {
            return Ok(Caseless::new(text));
        }
        Err(refusal(text, "a marketplace name", "use 1 to 128 letters, digits, periods, underscores and hyphens"))
    }
}

value! {
    /// An image's version: `latest`, or three numbers.
    ImageVersion(String) = |text| {
        let is_number = |part: &str| (1..=20).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit());
        if text.eq_ignore_ascii_case("latest") || (text.split('.').count() == 3 && text.split('.').all(is_number)) {
            return Ok(text.to_ascii_lowercase());
        }
        Err(refusal(text, "an image version", "use \"latest\", or three numbers such as \"24.04.202608040\""))
    }
}

impl ImageVersion {
    pub fn is_latest(&self) -> bool {
        self.0 == "latest"
    }
}

/// The names that Azure refuses for a VM's administrator, and `etcd`, which RKE2's CIS profile takes.
const RESERVED_USERS: &str = "a actuser adm admin admin1 admin2 administrator aspnet backup console david etcd guest \
    john owner root server sql support support_388945a0 sys test test1 test2 test3 user user1 user2 user3 user4 user5";

value! {
    /// The name of a VM's administrator. Linux tells its letter cases apart.
    AdminUsername(String) = |text| {
        let what = "a user name";
        if !is_made_of(text, "_-", 32) || !text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') {
            let rule = "use 1 to 32 letters, digits, underscores and hyphens, starting with a letter or underscore";
            return Err(refusal(text, what, rule));
        }
        if RESERVED_USERS.split(' ').any(|reserved| reserved.eq_ignore_ascii_case(text)) {
            return Err(refusal(text, what, "it is reserved, so choose another, such as \"rke2\""));
        }
        Ok(text.to_owned())
    }
}

value! {
    /// The object id of a user, group or service principal in Microsoft Entra ID.
    #[derive(Copy, PartialOrd, Ord)]
    ObjectId(uuid::Uuid) = |text| {
        text.parse().map_err(|_| refusal(text, "an object id", "use the GUID that Microsoft Entra ID shows for it"))
    }
}

value! {
    /// The name of a snapshot's blob: `<incarnation>/<time>-<node>`.
    SnapshotName(String) = |text| match text.split_once('/') {
        Some((incarnation, rest))
            if incarnation.len() == 12
                && incarnation.bytes().all(|b| b.is_ascii_hexdigit())
                && is_word(rest, "._-", 255) =>
        {
            Ok(format!("{}/{rest}", incarnation.to_ascii_lowercase()))
        }
        _ => {
            let rule = "use a name from the rke2_snapshots data source, such as \
                        \"3f9c0a1b7d2e/20260131T120000Z-demo-server000000\"";
            Err(refusal(text, "a snapshot name", rule))
        }
    }
}

impl SnapshotName {
    /// The incarnation of the cluster that took the snapshot.
    pub fn incarnation(&self) -> &str {
        &self.0[..12]
    }

    /// When it was taken, if a server has named it.
    pub fn taken_at(&self) -> Option<time::OffsetDateTime> {
        let stamp = self.0[13..].split('-').next()?;
        time::OffsetDateTime::parse(stamp, &time::format_description::well_known::Iso8601::DEFAULT).ok()
    }
}
