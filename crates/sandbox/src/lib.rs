//! A local Azure on which to rehearse and test RKE2 clusters.
