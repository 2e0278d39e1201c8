//! Replaces a cluster's credentials.
//!
//! A rotation is written to the record before any node changes, and from then on must end, whatever the configuration
//! says. It passes through [`Stage`]s, each of which is safe to take again from its start, so the record needs no more
//! than the stage. [`servers`] leads through them, and [`agents`] through the part that concerns one pool.

pub mod agents;
pub mod servers;

use std::fmt;

/// The numbers of the attribute `rotation`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    pub tokens: u32,
    pub encryption_keys: u32,
    pub authorities: u32,
}

/// What a rotation replaces.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Kinds {
    pub tokens: bool,
    pub encryption_keys: bool,
    /// Never without `tokens`, which hold the CA's hash and can fetch its key.
    pub authorities: bool,
}

/// Which of an incarnation's secrets are meant. New tokens raise `tokens`, and `authorities` is what that was when the
/// CAs were last made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Generation {
    pub tokens: u32,
    pub authorities: u32,
}

/// The tokens and CAs that a cluster has, or a snapshot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Secrets {
    pub incarnation: String,
    pub generation: Generation,
}

/// The record's part.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Rotations {
    /// The highest numbers for which a rotation has begun, or with which the cluster was made.
    pub used: Counts,
    pub under_way: Option<Rotation>,
    /// Some agents were out of reach, and have an earlier token.
    pub agents_behind: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rotation {
    /// By which a node knows a step that it has taken.
    pub id: String,
    pub kinds: Kinds,
    pub stage: Stage,
    pub to: Secrets,
    /// The generation of the CAs that sign until the servers restart.
    pub earlier_authorities: u32,
    /// A restore has brought back credentials that were revoked, so the servers' ports are closed.
    pub fenced: bool,
}

/// In order. The encryption keys come last, since until then an old token or CA could fetch the new key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Hold,
    Commit,
    Servers,
    Agents,
    Pods,
    Release,
    AddKey,
    UseKey,
    DropKeys,
}

impl Counts {
    pub fn max(self, other: Self) -> Self {
        self.each(other, u32::max)
    }

    pub fn min(self, other: Self) -> Self {
        self.each(other, u32::min)
    }

    fn each(self, other: Self, choose: fn(u32, u32) -> u32) -> Self {
        Self {
            tokens: choose(self.tokens, other.tokens),
            encryption_keys: choose(self.encryption_keys, other.encryption_keys),
            authorities: choose(self.authorities, other.authorities),
        }
    }

    /// What these numbers ask for, beyond those that are `used`.
    pub fn beyond(self, used: Self) -> Kinds {
        let authorities = self.authorities > used.authorities;
        Kinds {
            tokens: authorities || self.tokens > used.tokens,
            encryption_keys: self.encryption_keys > used.encryption_keys,
            authorities,
        }
    }

    /// Each number that was edited since `before`, and is below the one that is `used`, with that one.
    pub fn ignored(self, before: Self, used: Self) -> Vec<(&'static str, u32)> {
        let named = |it: Self| [it.tokens, it.encryption_keys, it.authorities];
        let numbers = named(self).into_iter().zip(named(before)).zip(named(used));
        let names = ["tokens", "encryption_keys", "authorities"].into_iter().zip(numbers);
        let ignored = names.filter(|(_, ((wanted, before), used))| wanted != before && wanted < used);
        ignored.map(|(name, (_, used))| (name, used)).collect()
    }
}

impl Kinds {
    pub fn is_empty(self) -> bool {
        self == Self::default()
    }

    pub fn and(self, other: Self) -> Self {
        Self {
            tokens: self.tokens || other.tokens,
            encryption_keys: self.encryption_keys || other.encryption_keys,
            authorities: self.authorities || other.authorities,
        }
    }

    fn stages(self) -> impl Iterator<Item = Stage> {
        Stage::ALL.into_iter().filter(move |stage| match stage {
            Stage::Hold | Stage::Commit | Stage::Servers | Stage::Agents | Stage::Release => self.tokens,
            Stage::Pods => self.authorities,
            Stage::AddKey | Stage::UseKey | Stage::DropKeys => self.encryption_keys,
        })
    }
}

impl Stage {
    pub const ALL: [Self; 9] = [
        Self::Hold,
        Self::Commit,
        Self::Servers,
        Self::Agents,
        Self::Pods,
        Self::Release,
        Self::AddKey,
        Self::UseKey,
        Self::DropKeys,
    ];
}

impl Rotation {
    /// `None` if there is nothing to replace.
    fn new(id: &str, kinds: Kinds, from: Generation, to: Secrets, fenced: bool) -> Option<Self> {
        let stage = kinds.stages().next()?;
        Some(Self { id: id.into(), kinds, stage, to, earlier_authorities: from.authorities, fenced })
    }

    /// `None` after the last stage.
    fn advanced(&self) -> Option<Self> {
        self.kinds.stages().find(|stage| *stage > self.stage).map(|stage| Self { stage, ..self.clone() })
    }

    /// The generation of the CAs that the API takes.
    pub fn authorities_in_force(&self) -> u32 {
        if self.stage < Stage::Servers { self.earlier_authorities } else { self.to.generation.authorities }
    }
}

impl Rotations {
    pub(crate) const NONE: Self =
        Self { used: Counts { tokens: 0, encryption_keys: 0, authorities: 0 }, under_way: None, agents_behind: false };

    /// With a rotation begun for the numbers that are `wanted` beyond the `used`, in a cluster that has the secrets `own`.
    /// It takes over what is left of one that was put off.
    pub fn begin(&self, id: &str, wanted: Counts, used: Counts, own: &Secrets) -> Self {
        let left = Kinds { encryption_keys: self.under_way.is_some(), ..Kinds::default() };
        let (kinds, from) = (wanted.beyond(used).and(left), own.generation);
        let tokens = from.tokens + u32::from(kinds.tokens);
        let generation = Generation { tokens, authorities: if kinds.authorities { tokens } else { from.authorities } };
        let under_way = Rotation::new(id, kinds, from, Secrets { generation, ..own.clone() }, false);
        Self { used: used.max(wanted), under_way, ..*self }
    }

    /// With what must follow the restore `id`, of a snapshot that has the secrets `taken`. It leads back to the cluster's
    /// `own`, so that no node needs a new role, and the plan knows the CA. An `external` snapshot keeps nothing.
    ///
    /// No snapshot tells its encryption key, so that is replaced if it ever was. A rotation that was cut off is taken
    /// again from its start, since the nodes may have either side of it.
    pub fn after_restore(&self, id: &str, used: Counts, own: &Secrets, taken: &Secrets, external: bool) -> Self {
        let is_foreign = external || taken.incarnation != own.incarnation;
        let tokens = is_foreign || taken.generation != own.generation;
        let revived = Kinds {
            tokens,
            encryption_keys: tokens || used.encryption_keys > 0,
            authorities: is_foreign || taken.generation.authorities != own.generation.authorities,
        };
        let cut_off = self.of(&own.incarnation).map(|rotation| rotation.kinds).unwrap_or_default();
        let kinds = revived.and(cut_off);
        Self { under_way: Rotation::new(id, kinds, own.generation, own.clone(), kinds.tokens), ..*self }
    }

    /// The rotation under way, unless it is of another incarnation, which a restore has replaced.
    pub fn of(&self, incarnation: &str) -> Option<&Rotation> {
        self.under_way.as_ref().filter(|rotation| rotation.to.incarnation == incarnation)
    }

    pub fn is_fenced(&self) -> bool {
        self.under_way.as_ref().is_some_and(|rotation| rotation.fenced)
    }

    pub fn is_unfinished(&self) -> bool {
        self.under_way.is_some() || self.agents_behind
    }
}

impl fmt::Display for Kinds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = [(self.tokens, "tokens"), (self.authorities, "CAs"), (self.encryption_keys, "encryption keys")];
        match Vec::from_iter(names.into_iter().filter_map(|(is_due, name)| is_due.then_some(name))).as_slice() {
            [first, second, third] => write!(f, "{first}, {second} and {third}"),
            fewer => f.write_str(&fewer.join(" and ")),
        }
    }
}
