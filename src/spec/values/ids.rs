//! Resource ids, each of one type. They compare without regard to letter case.

use azure::{Caseless, ResourceId};

use super::text::{is_made_of, refusal, value};
use super::urls::plain_url;
use super::{ClusterName, GroupName};

const GROUP: &str = "/subscriptions/<id>/resourceGroups/<group>/providers";

/// Whether `id` has the segments of `pattern`, in which `<…>` stands for any name.
fn fits(id: &str, pattern: &str) -> bool {
    let (segments, wanted) = (id.split('/'), pattern.split('/'));
    let is_name = |name: &str| {
        !name.is_empty() && !name.ends_with('.') && name.chars().all(|c| c.is_alphanumeric() || "_-.()".contains(c))
    };
    id.len() <= 1024
        && segments.clone().count() == wanted.clone().count()
        && segments.zip(wanted).all(|(segment, wanted)| match wanted {
            "<id>" => segment.len() == 36 && segment.parse::<uuid::Uuid>().is_ok(),
            "<group>" => segment.parse::<GroupName>().is_ok_and(|name| name.as_str() == segment),
            _ if wanted.starts_with('<') => is_name(segment),
            _ => segment.eq_ignore_ascii_case(wanted),
        })
}

/// With one slash first and none last.
fn tidy(text: &str) -> String {
    format!("/{}", text.trim_matches('/'))
}

fn resource_id(text: &str, what: &str, path: &str) -> Result<ResourceId, String> {
    let (id, pattern) = (tidy(text), format!("{GROUP}/{path}"));
    let parsed = fits(&id, &pattern).then(|| id.parse().ok()).flatten();
    parsed.ok_or_else(|| refusal(text, what, format!("use the form {pattern}")))
}

macro_rules! resource_ids {
    ($($(#[$meta:meta])* $name:ident, $what:literal, $path:literal;)+) => {$(
        value! {
            $(#[$meta])*
            #[derive(PartialOrd, Ord, Hash)]
            $name(ResourceId) = |text| resource_id(text, $what, $path)
        }
    )+};
}

resource_ids! {
    /// A subnet.
    SubnetId, "a subnet's id", "Microsoft.Network/virtualNetworks/<network>/subnets/<name>";
    /// A Key Vault, which also stands for the statestore that it belongs to.
    VaultId, "a statestore's id", "Microsoft.KeyVault/vaults/<name>";
    /// A user-assigned managed identity.
    IdentityId, "a managed identity's id", "Microsoft.ManagedIdentity/userAssignedIdentities/<name>";
    /// A scale set, which also stands for a pool.
    ScaleSetId, "a pool's id", "Microsoft.Compute/virtualMachineScaleSets/<name>";
    /// A private DNS zone.
    DnsZoneId, "a private DNS zone's id", "Microsoft.Network/privateDnsZones/<name>";
    /// An Azure Container Registry.
    ContainerRegistryId, "a container registry's id", "Microsoft.ContainerRegistry/registries/<name>";
    /// A disk encryption set.
    DiskEncryptionSetId, "a disk encryption set's id", "Microsoft.Compute/diskEncryptionSets/<name>";
}

impl SubnetId {
    /// The virtual network that it is a part of.
    pub fn network(&self) -> ResourceId {
        self.parent().expect("parsing has checked the form")
    }

    /// The resource group of its virtual network.
    pub fn group_name(&self) -> GroupName {
        self.group().and_then(|name| name.parse().ok()).expect("parsing has checked the form")
    }
}

value! {
    /// A cluster: the id of its internal load balancer, `<name>-api`.
    ClusterId(ResourceId) = |text| {
        let what = "a cluster's id";
        let id = resource_id(text, what, "Microsoft.Network/loadBalancers/<name>-api")?;
        match cluster_name(&id) {
            Some(_) => Ok(id),
            None => Err(refusal(text, what, "use the id of the load balancer whose name is the cluster's with -api")),
        }
    }
}

fn cluster_name(load_balancer: &ResourceId) -> Option<ClusterName> {
    load_balancer.name().to_ascii_lowercase().strip_suffix("-api")?.parse().ok()
}

impl ClusterId {
    /// `group` is a resource group's id.
    pub fn new(group: &ResourceId, name: &ClusterName) -> Self {
        Self(group.resource("Microsoft.Network/loadBalancers", &format!("{name}-api")))
    }

    pub fn cluster_name(&self) -> ClusterName {
        cluster_name(self).expect("parsing has checked the name")
    }
}

value! {
    /// An image that is not from the marketplace. Those of shared and community galleries are no resource ids.
    ImageId(Caseless) = |text| {
        let id = tidy(text);
        let managed = format!("{GROUP}/Microsoft.Compute/images/<name>");
        let galleries = [&format!("{GROUP}/Microsoft.Compute/galleries"), "/sharedGalleries", "/communityGalleries"];
        let in_gallery = galleries.iter().any(|gallery| {
            ["", "/versions/<version>"].iter().any(|version| fits(&id, &format!("{gallery}/<g>/images/<i>{version}")))
        });
        if in_gallery || fits(&id, &managed) {
            return Ok(Caseless::new(id));
        }
        let rule = format!(
            "use the form {GROUP}/Microsoft.Compute/galleries/<gallery>/images/<image>/versions/<version>, or the id \
             of a managed image or of an image in a shared or community gallery"
        );
        Err(refusal(text, "an image's id", rule))
    }
}

value! {
    /// A Key Vault secret, by its resource id or by its URL. Either may name a version.
    SecretId(Caseless) = |text| {
        let (id, pattern) = (tidy(text), format!("{GROUP}/Microsoft.KeyVault/vaults/<vault>/secrets/<name>"));
        if fits(&id, &pattern) || fits(&id, &format!("{pattern}/versions/<version>")) {
            return Ok(Caseless::new(id));
        }
        let is_secret = |url: &String| match url.split('/').skip(3).collect::<Vec<_>>().as_slice() {
            [secrets, rest @ ..] if (1..=2).contains(&rest.len()) => {
                secrets.eq_ignore_ascii_case("secrets") && rest.iter().all(|part| is_made_of(part, "-", 127))
            }
            _ => false,
        };
        // The text is not repeated, since it may be the password itself.
        plain_url(text, &["https"]).ok().filter(is_secret).map(Caseless::new).ok_or_else(|| {
            format!("The text names no Key Vault secret: use its URL, or the form {pattern}.")
        })
    }
}

impl SecretId {
    /// The scope for a role on the secret. A URL does not tell it.
    pub fn scope(&self) -> Option<ResourceId> {
        self.starts_with('/').then(|| self.split('/').take(11).collect::<Vec<_>>().join("/").parse().ok()).flatten()
    }

    /// The URL to read it at. Nodes send their token there, so it is under `vault_suffix` whatever host was written.
    pub fn url(&self, vault_suffix: &str) -> String {
        let version = self.version().map(|version| format!("/{version}")).unwrap_or_default();
        format!("https://{}.{vault_suffix}/secrets/{}{version}", self.vault(), self.name())
    }

    pub fn vault(&self) -> String {
        self.parts().0
    }

    pub fn name(&self) -> String {
        self.parts().1
    }

    pub fn version(&self) -> Option<String> {
        self.parts().2
    }

    /// `<vault>/<name>`, which is the same for its URL and its resource id.
    pub fn path(&self) -> String {
        format!("{}/{}", self.vault(), self.name())
    }

    /// In lower case.
    fn parts(&self) -> (String, String, Option<String>) {
        let id = self.to_lowercase();
        let parts: Vec<&str> = id.split('/').collect();
        let (vault, name, version) = match self.starts_with('/') {
            true => (parts[8], parts[10], parts.get(12)),
            false => (parts[2].split(['.', ':']).next().unwrap_or_default(), parts[4], parts.get(5)),
        };
        (vault.to_owned(), name.to_owned(), version.map(ToString::to_string))
    }
}
