//! How a cluster's replica stands. Nothing that is wrong with it stops an apply, so all of it is told as a [`Trouble`].

use std::fmt;

/// Servers renew their report every 12 hours, so this allows for one that was missed.
const REPORT_LIFETIME: u64 = 25 * 60 * 60;

/// The statestore that is named as the replica.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Store {
    Usable,
    /// Its vault, its storage account or its container is.
    Gone,
    /// It serves the cluster of this id. Servers may read all of a replica's vault, so they can share it with nobody.
    Taken(String),
    /// With the error.
    Unreadable(String),
}

/// What a server has last said of its copying.
#[derive(Clone, Debug)]
pub struct Report {
    /// The URL of the vault that it copied to.
    pub vault: String,
    pub time: u64,
    pub error: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Trouble {
    Gone,
    Taken(String),
    Unreadable(String),
    LacksRoles(Vec<String>),
    Failing(String),
    Unreported,
    /// For so many hours.
    Silent(u64),
}

#[derive(Clone, Debug)]
pub struct Observed {
    pub store: Store,
    /// The URL of its vault.
    pub vault: String,
    /// The roles that the servers lack.
    pub lacking: Vec<String>,
    pub report: Option<Report>,
}

/// The first cause of whatever keeps snapshots from the replica at the time `now`, or of not knowing.
pub fn trouble(seen: &Observed, now: u64) -> Option<Trouble> {
    let report = seen.report.as_ref().filter(|report| report.vault == seen.vault);
    Some(match (&seen.store, report) {
        (Store::Gone, _) => Trouble::Gone,
        (Store::Taken(cluster), _) => Trouble::Taken(cluster.clone()),
        (Store::Unreadable(error), _) => Trouble::Unreadable(error.clone()),
        _ if !seen.lacking.is_empty() => Trouble::LacksRoles(seen.lacking.clone()),
        (_, None) => Trouble::Unreported,
        (_, Some(Report { error: Some(error), .. })) => Trouble::Failing(error.clone()),
        (_, Some(Report { time, .. })) if now >= time + REPORT_LIFETIME => Trouble::Silent((now - time) / 3600),
        _ => return None,
    })
}

/// A clause whose subject is the replica.
impl fmt::Display for Trouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gone => f.write_str("has lost its vault, its storage account or its container"),
            Self::Taken(cluster) => write!(f, "now serves the cluster {cluster}"),
            Self::Unreadable(error) => write!(f, "could not be checked: {error}"),
            Self::LacksRoles(roles) => write!(f, "needs these roles assigned: {}", roles.join("; ")),
            Self::Failing(error) => write!(f, "gets no snapshots: {error}"),
            Self::Unreported => f.write_str("is in an unknown state, since no server has reported on it"),
            Self::Silent(hours) => write!(f, "is in an unknown state, since no server has reported for {hours} hours"),
        }
    }
}
