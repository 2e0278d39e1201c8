//! Every scenario, in one binary. The crate's library describes the harness.

mod layering;
mod manual;
mod quickstart;
mod release;
