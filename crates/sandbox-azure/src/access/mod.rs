//! Who a caller is, and what it may do.

pub mod app_tokens;
pub mod assertions;
pub mod built_in;
mod discovery;
pub mod entra;
mod federation;
pub mod firewall;
pub mod rbac;
pub mod roles;
pub mod tokens;
