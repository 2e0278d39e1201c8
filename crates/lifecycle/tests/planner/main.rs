//! Tests the planners in two ways: single decisions, as tables, and whole applies, against a model of Azure and etcd
//! that fails the test at the first unsafe step.

mod agents;
mod announced;
mod bootstrap;
mod capacity;
mod change;
mod cluster;
mod external;
mod fit;
mod forecast;
mod health;
mod history;
mod inventory;
mod messages;
mod model;
mod pool;
mod progress;
mod recovery;
mod rejoin;
mod replacement;
mod restore;
mod rotation;
mod servers;
mod sharing;
mod statestore;
mod succession;
mod surge;
mod sweep;
mod table;
mod versions;
mod volumes;
mod waivers;
mod zones;
