//! Matches calls across ranks: the one matcher that every command uses. It knows nothing of formats or of blame.
//!
//! The calls that must agree form a [`Lane`]: the collectives of one communicator, or the messages from one of its
//! members to another. A lane is a table with a column per party and a row per operation.
//!
//! This crate is internal: its interface may change in any release.

mod alignment;
mod difference;
mod lane;
mod lanes;
mod membership;
pub mod schedule;
pub mod summary;
mod walk;

pub use crate::alignment::{Alignment, CellIndex};
pub use crate::difference::Difference;
pub use crate::lane::{Cell, Column, Fault, FaultKind, Lane, LaneKind, Side};
