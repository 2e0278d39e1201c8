//! Builds and runs RKE2 clusters on Azure.
