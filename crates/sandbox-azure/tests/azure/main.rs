//! The sandbox's Azure, as a client and the nodes see it.

mod access;
mod arm;
mod blobs;
mod catalogues;
mod commands;
mod compute;
mod concurrency;
mod conformance;
mod extensions;
mod faults;
mod federation;
mod login;
mod models;
mod network;
mod passing;
mod records;
mod registries;
mod stores;
mod support;
