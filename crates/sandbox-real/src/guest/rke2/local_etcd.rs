//! Where this server's own etcd member is.

use std::net::Ipv4Addr;

use crate::etcd::Etcd;

pub const DIRECTORY: &str = "/var/lib/rancher/rke2/server/db/etcd";

pub fn local() -> Etcd {
    Etcd::at(Ipv4Addr::LOCALHOST)
}
