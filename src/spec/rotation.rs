//! The attribute `rotation`.

use lifecycle::rotation::Counts;
use tfplugin::Object;

/// Raise a number to rotate once. Lowering it, or setting it when the cluster is created, rotates nothing.
#[derive(Clone, Copy, Debug, PartialEq, Object)]
#[tf(default)]
pub struct Rotation {
    /// The tokens with which servers and agents join. The API stays up, and no pod restarts.
    #[tf(default)]
    pub tokens: u32,
    /// The key that encrypts Secrets in etcd. Nothing restarts.
    #[tf(default)]
    pub encryption_keys: u32,
    /// Every CA and the service account key, and with them the tokens. This revokes every kubeconfig. The API is down
    /// while all servers restart, and every pod restarts.
    #[tf(default)]
    pub authorities: u32,
}

impl From<Rotation> for Counts {
    fn from(Rotation { tokens, encryption_keys, authorities }: Rotation) -> Self {
        Self { tokens, encryption_keys, authorities }
    }
}

impl From<Counts> for Rotation {
    fn from(Counts { tokens, encryption_keys, authorities }: Counts) -> Self {
        Self { tokens, encryption_keys, authorities }
    }
}
