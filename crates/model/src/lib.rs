//! The vocabulary that every other crate of ranklens speaks. It knows nothing of files, formats or output.
//!
//! This crate is internal: its interface may change in any release.

mod call;
mod collective;
mod data_type;
mod event;
mod evidence;
mod failure;
mod ids;
mod job;
mod measurement;
mod origin;
mod process;
mod rank;
mod span;
mod stack;
pub mod stats;
mod time;
mod timeline;
mod track;
pub mod units;

pub use call::{Call, Count, Op, Reduction, Signature, State};
pub use collective::{Collective, Origin, ReduceOp};
pub use data_type::DataType;
pub use event::{
    Activity, Afterwards, Coordinates, Counters, End, Event, Names, QuotedCall, Reporter, Scope, Severity, Sighting,
    Stage, Start, Subject, Wait, What, When,
};
pub use evidence::{Evidence, Site};
pub use failure::{Class, Failure};
pub use ids::{CommunicatorId, ProcessId};
pub use job::{Basis, Communicator, Facts, Job, Member, Roster, append};
pub use measurement::{Ending, FailedRun, MeasuredRun, Measurements, RunFailure};
pub use origin::{LineMap, LogOrigin, Origins};
pub use process::{AlgorithmChoice, InitTiming, Interface, Process, Setup, Stated};
pub use rank::{Position, Rank, format_ranges, name_ranks};
pub use span::{Span, SpanSet};
pub use stack::{Frame, Owner, Stack, Task};
pub use time::{Clock, SECOND, Time};
pub use timeline::{
    AscendCore, AscendKernel, AscendOperation, AscendTables, CallDetail, Dimension, Kernel, KernelName, ParallelSizes,
    Step, StepTotals, Timeline, Volume,
};
pub use track::{Gaps, Handle, Identity, Numbering, Progress, SignatureIndex, Source, Track};

/// A word that is not one of a fixed set of names.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{given:?} is not a {what}; use one of {expected}")]
pub struct UnknownName {
    what: &'static str,
    given: String,
    expected: String,
}

impl UnknownName {
    /// Describes `given`, which should have been one of the `expected` names of a `what`.
    pub fn new<'a>(what: &'static str, given: &str, expected: impl IntoIterator<Item = &'a str>) -> Self {
        Self { what, given: given.to_owned(), expected: expected.into_iter().collect::<Vec<_>>().join(", ") }
    }
}

/// Compares names as the libraries spell them: `AllReduce`, `ALLREDUCE` and `all_reduce` are one name.
fn same_name(left: &str, right: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        name.bytes().filter(u8::is_ascii_alphanumeric).map(|byte| byte.to_ascii_lowercase())
    }
    letters(left).eq(letters(right))
}

/// Implements `Display`, `Serialize` and its schema through a type's `name` method.
macro_rules! shown_by_name {
    ($type:ty) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.name())
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.serialize_str(self.name())
            }
        }

        #[cfg(feature = "schema")]
        impl schemars::JsonSchema for $type {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($type).into()
            }

            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    };
}
use shown_by_name;
