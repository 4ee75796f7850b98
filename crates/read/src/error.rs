//! Why nothing could be read.

use std::io;
use std::path::PathBuf;

/// Why nothing could be read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// A path that the user gave cannot be reached.
    #[error("cannot read {}: {cause}", path.display())]
    Path {
        /// The path.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
}
