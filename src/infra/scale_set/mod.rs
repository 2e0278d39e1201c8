//! The scale set of the servers, or of a pool. We share its model with the cloud controller and its size with the
//! autoscaler, so the model is merged like any resource, and the size changes only from what was just read.

pub mod autoscaler;
mod edits;
mod existing;
mod extensions;
mod model;
mod pair;
mod spec;

pub use edits::Expected;
pub use existing::ScaleSet;
pub(super) use extensions::REPORTER;
pub use pair::ScaleSets;
pub use spec::ScaleSetSpec;
