//! Whether a snapshot can be restored, as far as Azure's management API tells.
//!
//! A copy runs its source's controllers, on its source's objects. Only Azure's access control keeps them from the
//! source's disks and load balancers, so the two may share nothing through which a role is held.

/// What ties a cluster to roles in Azure. Ids are in lower case, and what is not known yet is left out.
#[derive(Clone, Debug, Default)]
pub struct Footprint {
    /// Its servers have roles on all that is in it.
    pub group: Option<String>,
    pub statestore_group: Option<String>,
    pub identities: Vec<String>,
    pub issuer: Option<String>,
}

/// The cluster whose snapshots a statestore has, unless that is the one that restores.
#[derive(Clone, Debug)]
pub enum Source {
    Gone,
    /// It could not be read, as when its region is down. Its id still tells its group.
    Unknown(Footprint),
    Live(Footprint),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Shared {
    Group,
    Identity(String),
    Issuer,
}

/// What the `copy` must not have in common with its `source`, and has.
pub fn shared(copy: &Footprint, source: &Source) -> Vec<Shared> {
    let (Source::Unknown(source) | Source::Live(source)) = source else { return Vec::new() };
    let is_same = |ours: &Option<String>, theirs: &Option<String>| ours.is_some() && ours == theirs;
    let identities = copy.identities.iter().filter(|id| source.identities.contains(id)).cloned().map(Shared::Identity);
    let is_within = is_same(&copy.group, &source.group) || is_same(&copy.group, &source.statestore_group);
    let group = is_within.then_some(Shared::Group);
    group.into_iter().chain(identities).chain(is_same(&copy.issuer, &source.issuer).then_some(Shared::Issuer)).collect()
}

/// Whether the `copy` was given something that a `source` which could not be read may have too.
pub fn may_share(copy: &Footprint, source: &Source) -> bool {
    matches!(source, Source::Unknown(_)) && (!copy.identities.is_empty() || copy.issuer.is_some())
}
