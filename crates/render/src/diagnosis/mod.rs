//! A verdict in words: the types of its JSON, the sentences that fill them, and its text.

mod advice;
mod describe;
mod events;
mod notes;
mod result;
mod summaries;
mod text;
mod words;

pub use self::describe::{describe, explain};
pub use self::result::{
    Citation, Confidence, Diagnosis, Finding, Hypothesis, Moment, Party, RankState, RanksInState, Role, StackGroup,
    Stall, Status,
};
pub use self::text::text;
