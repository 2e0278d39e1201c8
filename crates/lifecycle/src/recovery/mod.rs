//! Decides about statestores other than a cluster's own: the [`source`] of a restore, and the [`replica`].
//!
//! Either is a **lender**: the servers hold roles there that no part of the cluster encloses. So each is recorded on the
//! load balancer before its first role is assigned, and forgotten only after its last is gone.

pub mod replica;
pub mod source;

/// Those of the `lenders` whose roles are of no more use. Ids are in lower case.
///
/// While a restore is due, none is: a server that takes the restorer's place has to read the snapshot again.
pub fn stale_lenders<'a>(lenders: &'a [String], replica: Option<&str>, is_restore_due: bool) -> Vec<&'a str> {
    lenders.iter().map(String::as_str).filter(|lender| !is_restore_due && Some(*lender) != replica).collect()
}
