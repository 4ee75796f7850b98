//! The conformance suite on every back end, and what is peculiar to each.

mod arguments;
mod child;
mod conformance;
mod launch;
mod life_cycle;
mod local;
mod mpi;
mod nccl;
mod real_parts;
