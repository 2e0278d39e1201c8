//! Decides the next safe step for a cluster, without I/O.
