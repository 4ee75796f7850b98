//! Which process wrote a record. Other output sticks to the front of a host's name, and splicing cuts it.

use rustc_hash::FxHashMap;

use super::record::Author;

/// A spelling that was seen more often than this is a host's real name.
const TRUSTED_AFTER: u64 = 2;

/// A cut or glued name ends as the real one does, so only names with this many equal last letters are compared.
const ENDING: usize = 3;

/// The most such names that are compared with a new spelling.
const MOST_COMPARED: usize = 64;

pub(super) struct Known {
    pub(super) host: Vec<u8>,
    pub(super) pid: u32,
    records: u64,
}

/// The processes of one file, each a host and a pid.
#[derive(Default)]
pub(super) struct Authors {
    pub(super) known: Vec<Known>,
    by_name: FxHashMap<(u64, u32), usize>,
    by_ending: FxHashMap<(u32, [u8; ENDING]), Vec<usize>>,
    /// The latest process of each pid, for a spelling that is too short to have an ending.
    by_pid: FxHashMap<u32, usize>,
}

impl Authors {
    /// The index of the record's author. `is_new` says whether the record is one that only a new process writes.
    #[inline(always)]
    pub(super) fn identify(&mut self, author: &Author<'_>, is_new: impl FnOnce() -> bool) -> usize {
        // Two names of one pid do not share a 64-bit hash, and comparing them again would take a twentieth of the time.
        let key = (author.host_hash, author.pid);
        let index = match self.by_name.get(&key) {
            Some(&index) => index,
            None => self.identify_new_spelling(author, key, is_new()),
        };
        if self.known[index].records <= TRUSTED_AFTER {
            self.known[index].records += 1;
        }
        index
    }

    /// Whether no further record with this spelling can change who its author is taken to be.
    pub(super) fn is_settled(&self, author: &Author<'_>) -> bool {
        self.by_name
            .get(&(author.host_hash, author.pid))
            .is_some_and(|&index| self.known[index].records > TRUSTED_AFTER)
    }

    #[cold]
    fn identify_new_spelling(&mut self, author: &Author<'_>, key: (u64, u32), is_new: bool) -> usize {
        let ending = author.host.last_chunk().copied();
        let same_pid = self.by_ending.entry((author.pid, ending.unwrap_or_default())).or_default();
        let is_related = |&index: &usize| {
            let host = &self.known[index].host;
            // An equal name would have been known, and the lengths are at hand where the letters are not.
            !is_new && host.len() != author.host.len() && (author.host.ends_with(host) || host.ends_with(author.host))
        };
        let candidates = same_pid.iter().rev().take(MOST_COMPARED).chain(self.by_pid.get(&author.pid));
        let related = candidates.copied().filter(is_related);
        let Some(index) = related.max_by_key(|&index| self.known[index].host.len()) else {
            same_pid.push(self.known.len());
            self.by_pid.insert(author.pid, self.known.len());
            self.by_name.insert(key, self.known.len());
            self.known.push(Known { host: author.host.to_vec(), pid: author.pid, records: 0 });
            return self.known.len() - 1;
        };
        let known = &mut self.known[index];
        if known.records <= TRUSTED_AFTER && author.host.len() < known.host.len() {
            known.host = author.host.to_vec();
            self.by_name.insert(key, index);
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn glued_and_cut_names_are_the_host_s_own() {
        let mut authors = Authors::default();
        let mut identify =
            |host: &str, pid, is_new| authors.identify(&Author::new(host.as_bytes(), pid, 1, None), || is_new);
        let found = ["sumnode1", "node1", "node1", "-1node1", "de1"].map(|host| identify(host, 7, false));
        assert_eq!((found, identify("node1", 8, false), identify("gpunode1", 7, true)), ([0; 5], 1, 2));
        assert_eq!(authors.known[0].host, b"node1");
    }
}
