//! Every scenario, in one binary. The crate's library describes the harness.

mod quickstart;
