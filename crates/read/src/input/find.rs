//! The files under the user's paths.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::source::{Content, Source};
use super::stream::Location;
use crate::ReadError;

/// Folders of tools and installed packages, which are large and hold no record of a job, and `run`'s own workings.
pub(super) const FOREIGN_FOLDERS: [&str; 6] =
    [".ranklens", ".git", "__pycache__", "site-packages", "node_modules", ".ipynb_checkpoints"];

pub(super) struct Found {
    pub(super) path: PathBuf,
    pub(super) bytes: u64,
    pub(super) named_by_user: bool,
}

impl Found {
    pub(super) fn source(&self) -> Source<'_> {
        if self.path.as_os_str() == "-" {
            return Source { location: Location::top("<stdin>".into(), true), content: Content::StandardInput };
        }
        let location = Location::top(self.path.to_string_lossy().into(), self.named_by_user);
        Source { location, content: Content::File(&self.path, self.bytes) }
    }
}

/// Lists each file once, however many links lead to it. A path that the user gave must exist.
pub(super) fn files(paths: &[PathBuf], notes: &mut Vec<String>) -> Result<Vec<Found>, ReadError> {
    let mut seen = HashSet::new();
    let mut is_new = |path: &Path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| path.to_owned()));
    let mut found = Vec::new();
    for path in paths {
        let metadata = (path.as_os_str() != "-").then(|| fs::metadata(path)).transpose();
        let metadata = metadata.map_err(|cause| ReadError::Path { path: path.clone(), cause })?;
        if !metadata.as_ref().is_some_and(fs::Metadata::is_dir) {
            if is_new(path) {
                found.push(Found {
                    path: path.clone(),
                    bytes: metadata.map_or(0, |file| file.len()),
                    named_by_user: true,
                });
            }
            continue;
        }
        let walk =
            WalkDir::new(path).follow_links(true).sort_by_key(|entry| natural(&entry.file_name().to_string_lossy()));
        let is_foreign = |entry: &walkdir::DirEntry| {
            entry.depth() > 0 && FOREIGN_FOLDERS.iter().any(|name| entry.file_name() == *name)
        };
        for entry in walk.into_iter().filter_entry(|entry| !is_foreign(entry) && is_new(entry.path())) {
            match entry {
                // Pipes and devices would block or never end.
                Ok(entry) if entry.file_type().is_file() => {
                    let bytes = entry.metadata().map_or(0, |file| file.len());
                    found.push(Found { path: entry.into_path(), bytes, named_by_user: false });
                }
                Err(error) if error.io_error().is_some_and(|cause| cause.kind() != std::io::ErrorKind::NotFound) => {
                    notes.push(format!("{error}."));
                }
                _ => {}
            }
        }
    }
    Ok(found)
}

/// A key that sorts `run_9` before `run_10`.
fn natural(name: &str) -> Vec<(usize, Vec<u8>)> {
    let runs = name.as_bytes().chunk_by(|left, right| left.is_ascii_digit() == right.is_ascii_digit());
    runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { usize::MAX }, run.to_vec())).collect()
}
