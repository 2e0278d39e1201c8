//! The folders of `examples/`, applied as they stand.

mod access;
mod module;
mod network;
mod workloads;
