//! What differs between RKE2's releases, from `scripts/version.sh` and `scripts/build-images` at each tag. No source of
//! v1.37 was at hand, so its facts are those of its release notes. A later release is taken to be like the last.

use std::str::FromStr;

use anyhow::{Context, ensure};

/// A version such as `v1.35.7+rke2r1`. A release candidate counts as its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Release {
    pub minor: u32,
    patch: u32,
    revision: u32,
}

/// The minor and patch of an etcd 3.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct EtcdVersion(pub u32, u32);

/// Each release that changed etcd, as minor, patch and revision.
const ETCD: [((u32, u32, u32), EtcdVersion); 20] = [
    ((33, 0, 0), EtcdVersion(5, 21)),
    ((33, 7, 1), EtcdVersion(5, 25)),
    ((33, 7, 2), EtcdVersion(5, 26)),
    ((33, 11, 1), EtcdVersion(6, 7)),
    ((33, 13, 1), EtcdVersion(6, 12)),
    ((33, 13, 2), EtcdVersion(6, 14)),
    ((34, 0, 0), EtcdVersion(6, 4)),
    ((34, 2, 1), EtcdVersion(6, 5)),
    ((34, 3, 1), EtcdVersion(6, 6)),
    ((34, 3, 2), EtcdVersion(6, 7)),
    ((34, 9, 1), EtcdVersion(6, 12)),
    ((34, 10, 1), EtcdVersion(6, 14)),
    ((35, 0, 0), EtcdVersion(6, 6)),
    ((35, 0, 2), EtcdVersion(6, 7)),
    ((35, 6, 1), EtcdVersion(6, 12)),
    ((35, 7, 1), EtcdVersion(6, 14)),
    ((36, 0, 0), EtcdVersion(6, 7)),
    ((36, 2, 1), EtcdVersion(6, 12)),
    ((36, 3, 1), EtcdVersion(6, 14)),
    ((37, 0, 0), EtcdVersion(7, 0)),
];
/// The oldest patch of each minor from which etcd's maintainers allow an upgrade to the next.
const FLOORS: [EtcdVersion; 2] = [EtcdVersion(5, 26), EtcdVersion(6, 11)];

impl FromStr for Release {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let parse = || {
            let (kubernetes, revision) = text.strip_prefix("v1.")?.split_once("+rke2r")?;
            let (release, candidate) = kubernetes.split_once("-rc").unwrap_or((kubernetes, "0"));
            let (minor, patch) = candidate.parse::<u32>().ok().and(release.split_once('.'))?;
            Some(Self { minor: minor.parse().ok()?, patch: patch.parse().ok()?, revision: revision.parse().ok()? })
        };
        parse().with_context(|| format!("{text} is no release of RKE2"))
    }
}

impl Release {
    pub fn etcd(self) -> EtcdVersion {
        ETCD.iter().rfind(|(since, _)| *since <= (self.minor, self.patch, self.revision)).unwrap_or(&ETCD[0]).1
    }

    /// Whether `authentication-config` stops it from setting `anonymous-auth=false`. Kubernetes' default is `true`.
    pub fn leaves_anonymous_access_to_the_file(self) -> bool {
        (self.minor, self.patch) >= (33, 1)
    }

    /// The ingress controller that has an archive of its own. The other's images are in `core`.
    pub fn separate_ingress(self) -> &'static str {
        if self.minor < 36 { "traefik" } else { "ingress-nginx" }
    }

    /// The `X` of each `rke2-images-X` archive. `rke2-images` itself holds `core` and `canal`.
    pub fn image_sets(self) -> [&'static str; 7] {
        ["core", "canal", "calico", "cilium", "flannel", "multus", self.separate_ingress()]
    }
}

impl EtcdVersion {
    /// Fails unless a new member of this version may join these. etcd itself refuses a step back or a skipped minor.
    /// Below a floor it joins, and may bring removed members back to life; here that fails too.
    pub fn check_joins(self, members: impl IntoIterator<Item = Self>) -> anyhow::Result<()> {
        let Some(oldest) = members.into_iter().min() else { return Ok(()) };
        ensure!((oldest.0..=oldest.0 + 1).contains(&self.0), "{self} is incompatible with a cluster of {oldest}");
        match FLOORS.iter().find(|floor| floor.0 == oldest.0 && floor.0 < self.0 && oldest < **floor) {
            Some(floor) => anyhow::bail!("an upgrade to {self} needs {floor} on every member, and one has {oldest}"),
            None => Ok(()),
        }
    }
}

impl std::fmt::Display for EtcdVersion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "etcd 3.{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::Release;

    #[test]
    fn etcd_goes_up_one_minor_at_a_time_and_only_from_its_floor() {
        let etcd = |version: &str| version.parse::<Release>().unwrap().etcd();
        for (old, new, joins) in [
            ("v1.33.7+rke2r1", "v1.33.10+rke2r1", true),
            ("v1.33.7+rke2r1", "v1.34.4+rke2r1", false),
            ("v1.33.7+rke2r2", "v1.34.4+rke2r1", true),
            ("v1.33.11+rke2r1", "v1.33.10+rke2r1", false),
            ("v1.35.7+rke2r1", "v1.36.0-rc1+rke2r1", true),
            ("v1.36.1+rke2r2", "v1.37.0+rke2r1", false),
            ("v1.36.2+rke2r1", "v1.37.0+rke2r1", true),
            ("v1.33.10+rke2r1", "v1.37.0+rke2r1", false),
        ] {
            assert_eq!(etcd(new).check_joins([etcd(old)]).is_ok(), joins, "{old} to {new}");
        }
    }
}
