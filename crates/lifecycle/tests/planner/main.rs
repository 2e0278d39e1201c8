//! Drives each planner against a model of Azure and etcd that fails the test at the first unsafe step.

mod agents;
mod forecast;
mod founding;
mod messages;
mod model;
mod restore;
mod servers;
mod sweep;
mod values;
