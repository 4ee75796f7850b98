//! Times that a benchmark measured.

use std::fmt;
use std::sync::Arc;

use crate::Collective;

/// One sweep over sizes, of one collective on one group of ranks.
#[derive(Debug, Clone, PartialEq)]
pub struct MeasuredRun {
    /// The file.
    pub file: Arc<str>,
    /// The line of its first row, in a text file.
    pub line: Option<u64>,
    /// The collectives that it may be. There is one, unless the file cannot tell them apart.
    pub collectives: Vec<Collective>,
    /// The size of the group, if the file shows it.
    pub ranks: Option<u32>,
    /// The number of nodes, if the file shows it.
    pub nodes: Option<u32>,
    /// The number of nodes that the file suggests but cannot prove. What the user says comes first.
    pub likely_nodes: Option<u32>,
    /// The name of the first rank's device.
    pub device: Option<String>,
    /// The library's version, and settings that change its speed, such as `NCCL 2.29.2` or `CUDA graphs`.
    pub conditions: Vec<String>,
    /// What the file did not say outright, and how it was worked out.
    pub worked_out: Vec<String>,
    /// The size in bytes and the time in microseconds of each row, both above zero.
    pub times: Vec<(u64, f64)>,
}

impl MeasuredRun {
    /// A run of which nothing is known yet.
    pub fn new(file: Arc<str>, line: Option<u64>) -> Self {
        Self {
            file,
            line,
            collectives: Collective::ALL.to_vec(),
            ranks: None,
            nodes: None,
            likely_nodes: None,
            device: None,
            conditions: Vec::new(),
            worked_out: Vec::new(),
            times: Vec::new(),
        }
    }
}

/// Shows where the run is, such as `all_reduce.log:14`.
impl fmt::Display for MeasuredRun {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}", self.file),
            None => formatter.write_str(&self.file),
        }
    }
}

/// Everything that some benchmark files hold.
#[derive(Debug, Clone, Default)]
pub struct Measurements {
    /// The runs, each with at least one time.
    pub runs: Vec<MeasuredRun>,
    /// What could not be read, or was left out.
    pub notes: Vec<String>,
}
