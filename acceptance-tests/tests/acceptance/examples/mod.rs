//! The folders of `examples/`, applied as they stand.

mod module;
mod network;
mod workloads;
