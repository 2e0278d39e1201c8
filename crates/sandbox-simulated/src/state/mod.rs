//! Everything that the simulated nodes remember.

pub mod access;
pub mod agenda;
pub mod cluster;
pub mod custom_data;
pub mod etcd;
pub mod faults;
pub mod held;
pub mod job;
pub mod machine;
pub mod world;
