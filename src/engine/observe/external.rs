//! Looks up what a cluster refers to outside of it. A refresh, a plan and an apply all ask this, and a cluster that refers
//! to nothing costs no request.

use std::collections::{BTreeMap, BTreeSet};

use azure::{Azure, ResourceId};
use lifecycle::Pending;
use lifecycle::external::{Lookup, Verdict};

use crate::engine::desired::References;
use crate::error::{Error, Result};
use crate::infra::{external, fan_out};
use crate::spec::SecretId;
use crate::stored::{External, Need};

#[derive(Default)]
pub struct Lookups {
    /// What the next model records, but for what it retires.
    pub external: External,
    pub troubles: Vec<Trouble>,
    /// The hosts of the registries, or `None` if one could not be read.
    pub hosts: Option<Vec<String>>,
    /// The needs whose resource is gone, so that no role can be assigned on it.
    gone: BTreeSet<Need>,
}

/// A reference that cannot be followed.
pub struct Trouble {
    /// The attribute that has it.
    pub path: String,
    /// Such as `secret demo-kv/database does not exist`.
    pub fact: String,
    pub remedy: String,
    pub is_applied: bool,
}

impl From<&Trouble> for Error {
    fn from(Trouble { path, fact, remedy, .. }: &Trouble) -> Self {
        Self::attribute(path, format!("The {fact}"), remedy)
    }
}

impl Lookups {
    /// `applied` is what the servers' model has now.
    pub async fn read(azure: &Azure, wanted: &References, applied: &External) -> Result<Self> {
        let mut found = Self { hosts: Some(Vec::new()), ..Self::default() };
        found.read_secrets(azure, wanted, applied).await?;
        found.read_registries(azure, wanted, applied).await?;
        found.external.needs.extend(wanted.audit.iter().map(|audit| Need::AuditContainer(audit.container_id())));
        Ok(found)
    }

    /// The needs on which a role can be assigned.
    pub fn present(&self) -> impl Iterator<Item = &Need> {
        self.external.needs.difference(&self.gone)
    }

    pub fn refusals(&self) -> impl Iterator<Item = Error> {
        self.troubles.iter().filter(|trouble| !trouble.is_applied).map(Error::from)
    }

    /// What a refresh says, beside what is `applied`.
    pub fn pending(&self, wanted: &References, applied: &External) -> Vec<Pending> {
        let is_newer = |id: &SecretId| applied.version(id).is_some_and(|old| Some(old) != self.external.version(id));
        let outdated = wanted.secrets.iter().filter_map(|secret| {
            let newer = Vec::from_iter(secret.ids().filter(|id| is_newer(id)).map(SecretId::path));
            (!newer.is_empty()).then(|| Pending::Update(format!("{} from the new {}", secret.name(), newer.join(", "))))
        });
        outdated.chain(self.troubles.iter().map(|trouble| Pending::LookAgain(trouble.fact.clone()))).collect()
    }

    async fn read_secrets(&mut self, azure: &Azure, wanted: &References, applied: &External) -> Result<()> {
        let vaults = vaults(azure, wanted, applied).await?;
        let scope = |id: &SecretId| id.scope().or_else(|| Some(vaults.get(&id.vault())?.child("secrets", &id.name())));
        let scopes = BTreeSet::from_iter(wanted.ids().filter_map(|(_, id)| scope(id)));
        let reads = scopes.iter().map(|id| async move { Ok((id, external::secret(azure, id).await?)) });
        let lookups = BTreeMap::from_iter(fan_out(Vec::from_iter(reads)).await?);

        for (entry, id) in wanted.ids() {
            let (path, name) = (entry.to_string().split('[').next().unwrap_or_default().to_owned(), id.path());
            let Some(scope) = scope(id) else {
                let remedy = format!(
                    "{entry} names it by a URL, and this login sees no such vault in the subscription {}. Check the name, \
                     or give the secret's resource id, which azurerm calls resource_versionless_id.",
                    wanted.subscription
                );
                self.note(Trouble {
                    path,
                    fact: format!("vault {} cannot be found", id.vault()),
                    remedy,
                    is_applied: false,
                });
                continue;
            };
            let (lookup, need, is_followed) = (&lookups[&scope], Need::Secret(scope.clone()), id.version().is_none());
            let is_applied = applied.needs.contains(&need) && applied.version(id).is_some();
            let newest = if let Lookup::Found(version) = lookup { Some(version.clone()) } else { applied.version(id) };
            self.external.versions.extend(newest.filter(|_| is_followed).map(|version| (name.clone(), version)));
            self.need(need, lookup);
            let (fact, remedy) = match lookup {
                _ if lookup.judge(is_followed, is_applied) == Verdict::Use => continue,
                Lookup::Disabled => ("is disabled", "Enable its newest version, or write a new one"),
                Lookup::Denied => (
                    "cannot be looked up",
                    "This login needs the role Reader on its vault, which shows a secret's version and not its value. Or \
                     name a version in the id",
                ),
                _ => ("does not exist", "Create or recover it, or correct the id"),
            };
            let remedy = format!("{entry} refers to {scope}. {remedy}.");
            let is_applied = lookup.judge(is_followed, is_applied) == Verdict::Keep;
            self.note(Trouble { path, fact: format!("secret {name} {fact}"), remedy, is_applied });
        }
        Ok(())
    }

    async fn read_registries(&mut self, azure: &Azure, wanted: &References, applied: &External) -> Result<()> {
        let path = "container_registry_ids";
        if !wanted.registries.is_empty() && azure.cloud().await?.registry_suffix.is_none() {
            let remedy = "Its metadata host gives no acrLoginServer. Use a login in registries instead.".into();
            self.note(Trouble {
                path: path.into(),
                fact: "cloud has no container registries".into(),
                remedy,
                is_applied: false,
            });
        }
        let reads = wanted.registries.iter().map(|id| async move { Ok((&**id, external::registry(azure, id).await?)) });
        for (id, lookup) in BTreeMap::from_iter(fan_out(Vec::from_iter(reads)).await?) {
            let before = applied.needs.iter().find(|need| need.scope() == id);
            let need = match &lookup {
                Lookup::Found(registry) if registry.is_abac => Need::AbacRegistry(id.clone()),
                Lookup::Found(_) => Need::Registry(id.clone()),
                _ => before.cloned().unwrap_or_else(|| Need::Registry(id.clone())),
            };
            self.need(need, &lookup);
            match (&lookup, &mut self.hosts) {
                (Lookup::Found(registry), Some(hosts)) => hosts.push(registry.host.clone()),
                _ => self.hosts = None,
            }
            let verdict = lookup.judge(false, before.is_some());
            if verdict != Verdict::Use {
                let (fact, remedy) = (
                    format!("registry {} does not exist", id.name()),
                    format!("Azure has no {id}. Correct or remove it."),
                );
                self.note(Trouble { path: path.into(), fact, remedy, is_applied: verdict == Verdict::Keep });
            }
        }
        Ok(())
    }

    fn need<T>(&mut self, need: Need, lookup: &Lookup<T>) {
        self.gone.extend(matches!(lookup, Lookup::Missing).then(|| need.clone()));
        self.external.needs.insert(need);
    }

    /// Once, however many entries have it.
    fn note(&mut self, trouble: Trouble) {
        if !self.troubles.iter().any(|it| it.fact == trouble.fact && it.is_applied == trouble.is_applied) {
            self.troubles.push(trouble);
        }
    }
}

/// The vaults' resource ids, by their names. Azure is asked only for a URL that nothing else explains.
async fn vaults(azure: &Azure, wanted: &References, applied: &External) -> Result<BTreeMap<String, ResourceId>> {
    let by_name = |vault: ResourceId| (vault.name().to_lowercase(), vault);
    let stored = applied.needs.iter().filter(|need| matches!(need, Need::Secret(_))).map(|need| need.scope().clone());
    let known = stored.chain(wanted.ids().filter_map(|(_, id)| id.scope())).filter_map(|secret| secret.parent());
    let mut vaults = BTreeMap::from_iter(known.chain([wanted.vault.clone()]).map(by_name));
    if wanted.ids().any(|(_, id)| !vaults.contains_key(&id.vault())) {
        vaults.extend(external::vaults(azure, &wanted.subscription).await?.into_iter().map(by_name));
    }
    Ok(vaults)
}
