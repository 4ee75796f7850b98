//! Why a profile cannot be analysed.

/// Why there is no result.
#[derive(Debug, thiserror::Error)]
pub enum ProfileError {
    /// No process has both a profile and a rank.
    #[error("none of the profiles says which rank it is: put the rank in each name, as in rank3.json")]
    NoRank,
    /// The parallel sizes do not fit the job.
    #[error(
        "tp {tp} x cp {cp} x pp {pp} x dp {dp} is not the job's {} ranks; correct the sizes, of which --dp may be left out",
        world.map_or_else(|| "number of".to_owned(), |world| world.to_string())
    )]
    Sizes {
        /// Tensor parallelism.
        tp: u32,
        /// Context parallelism.
        cp: u32,
        /// Pipeline parallelism.
        pp: u32,
        /// Data parallelism.
        dp: u32,
        /// The number of ranks.
        world: Option<u32>,
    },
    /// The mapping names a group that is not there.
    #[error("no group with calls is known as {0:?}; --verbose lists the groups with their names and ranks")]
    NoSuchGroup(String),
    /// The chosen step is not there.
    #[error("the profile has no step {wanted}; it has {found}")]
    NoSuchStep {
        /// The chosen step.
        wanted: u32,
        /// Those that there are, in words.
        found: String,
    },
    /// The MindSpeed method has no figures for any rank.
    #[error("{0} Leave out --method for the exact method, which has no such limit.")]
    MindSpeed(String),
}
