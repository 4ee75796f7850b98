//! Everything that one process wrote into one log.

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_model::{
    Afterwards, AlgorithmChoice, Evidence, Facts, InitTiming, Interface, Names, Process, Reporter, Severity, Stated,
    Subject, What, When,
};
use rustc_hash::FxHashMap;

use super::call::CallRecord;
use super::calls::{Calls, Repeatable};
use super::event::{Event, Greeting};
use super::ranks;
use crate::text::events::Events;
use crate::words::number;

/// Jobs with varying sizes make a new choice for nearly every call.
const MOST_CHOICES: usize = 1024;

const MOST_INTERFACES: usize = 64;

#[derive(Default)]
struct Starting {
    handle: Option<u16>,
    bootstrap: Vec<(String, u64)>,
}

pub(super) struct ProcessLog {
    /// Index among the file's authors.
    pub(super) author: usize,
    pub(super) calls: Calls,
    process: Process,
    warnings: Events,
    choices: BTreeSet<AlgorithmChoice>,
    /// Which of the two greetings were seen.
    greeted: [bool; 2],
    is_recent: bool,
    has_call_records: bool,
    /// Timing records name no communicator, so each belongs to the one that its thread last started.
    starting: FxHashMap<u32, Starting>,
    last_call: u64,
    last_success: u64,
}

impl ProcessLog {
    pub(super) fn new(author: usize, first_record: Evidence, task: Option<u32>, device: Option<u32>) -> Self {
        Self {
            author,
            calls: Calls::new(first_record.file.clone()),
            process: Process { first_record: Some(first_record), task, device, ..Process::default() },
            warnings: Events::default(),
            choices: BTreeSet::new(),
            greeted: [false; 2],
            is_recent: false,
            has_call_records: false,
            starting: FxHashMap::default(),
            last_call: 0,
            last_success: 0,
        }
    }

    /// Whether a greeting must come from a new process with the same host and pid, as in a restarted container.
    pub(super) fn is_outlived_by(&self, greeting: &Greeting) -> bool {
        let has_worked = !self.calls.track.handles.is_empty() || !self.warnings.is_empty();
        has_worked && self.greeted[usize::from(matches!(greeting, Greeting::Driver))]
    }

    #[inline]
    pub(super) fn take_call(&mut self, record: &CallRecord, device: Option<u32>, line: u64) {
        if !std::mem::replace(&mut self.has_call_records, true) {
            self.calls.forget_calls();
        }
        self.calls.push(record, device, line);
        self.last_call = line;
    }

    /// As [`Calls::repeat`].
    #[inline(always)]
    pub(super) fn repeat_call(&mut self, call: &mut Repeatable, launches: u32, count: u64, line: u64) -> bool {
        let is_repeat = self.calls.repeat(call, launches, count, line);
        if is_repeat {
            self.last_call = line;
        }
        is_repeat
    }

    pub(super) fn take_warning(&mut self, what: What, severity: Severity, when: When, evidence: Evidence) {
        let reporter = Reporter { producer: "NCCL", id: 0, thread: None, is_subject: true };
        self.warnings.push(ranklens_model::Event::new(Subject::default(), reporter, when, what, severity, evidence));
    }

    pub(super) fn take_event(&mut self, event: Event<'_>, thread: u32, line: u64, evidence: impl Fn() -> Evidence) {
        let stated = |value: &str| Stated { value: value.to_owned(), evidence: evidence() };
        let setup = &mut self.process.setup;
        match event {
            Event::Starting(greeting) => {
                self.greeted[usize::from(matches!(greeting, Greeting::Driver))] = true;
                setup.seen_starting = true;
                if let Greeting::Bootstrap { interface, is_recent } = greeting {
                    self.is_recent |= is_recent;
                    self.add_interfaces(&interface, stated);
                }
            }
            Event::Version(version) => setup.version = Some(stated(version)),
            Event::Network(network) => _ = setup.network.get_or_insert_with(|| stated(network)),
            Event::Interfaces(list) => self.add_interfaces(list, stated),
            Event::InfiniBand { roce } => setup.uses_roce |= roce,
            Event::PeerAccess => setup.uses_peer_access = true,
            Event::Init(init) => {
                let handle = self.calls.init(&init, Some(evidence()));
                let starting = self.starting.entry(thread).or_default();
                if starting.handle != handle {
                    *starting = Starting { handle, bootstrap: Vec::new() };
                }
                self.last_success = if init.is_complete { line } else { self.last_success };
            }
            Event::Destroyed(pointer, position) => {
                self.calls.destroy(pointer, position);
                self.last_success = line;
            }
            Event::Timing { position, size, total, phases } => {
                let Starting { handle, bootstrap } = self.starting.remove(&thread).unwrap_or_default();
                let handles = &self.calls.track.handles;
                let fits =
                    |index: &usize| (handles[*index].position, handles[*index].size) == (Some(position), Some(size));
                let handle = handle.map(usize::from).filter(fits).or_else(|| (0..handles.len()).rfind(fits));
                let handle = handle.map(|index| index as u16);
                self.process.timings.push(InitTiming {
                    handle,
                    position,
                    size,
                    total,
                    phases,
                    bootstrap,
                    evidence: evidence(),
                });
            }
            Event::BootstrapTiming(parts) => self.starting.entry(thread).or_default().bootstrap = parts,
            Event::Choice(choice) if self.choices.len() < MOST_CHOICES => _ = self.choices.insert(choice),
            Event::GroupStart => self.calls.open_group(),
            Event::GroupEnd => self.calls.close_group(),
            // With subsystems COLL and CALL both on, each call is written twice.
            Event::TracedCall(record) if !self.has_call_records => {
                self.calls.push(&record, None, line);
                self.last_call = line;
            }
            Event::Choice(_) | Event::TracedCall(_) | Event::ErrorTrail { .. } => {}
        }
    }

    /// Reads a list such as `[0]eth0:10.0.0.1<0> [1]docker0:172.17.0.1<0>`.
    fn add_interfaces(&mut self, list: &str, stated: impl Fn(&str) -> Stated) {
        let interfaces = &mut self.process.setup.interfaces;
        for (name, address) in
            list.split(' ').filter_map(|entry| entry.rsplit(']').next()?.split_once('<')?.0.split_once(':'))
        {
            if interfaces.len() < MOST_INTERFACES && interfaces.iter().all(|known| known.address.value != address) {
                interfaces.push(Interface { name: name.to_owned(), address: stated(address) });
            }
        }
    }

    /// Adds the process to `facts`. `banner` is the version that the file states for no process in particular.
    pub(super) fn finish(self, host: Arc<str>, pid: u32, banner: Option<&str>, facts: &mut Facts) {
        let Self { mut process, calls: Calls { mut track, groups_are_stated, .. }, .. } = self;
        // Splicing leaves scraps that look like the prefixes of further processes.
        if facts.damaged_records > 0
            && track.handles.is_empty()
            && self.warnings.is_empty()
            && process.timings.is_empty()
            && !process.setup.seen_starting
        {
            return;
        }
        let version = process.setup.version.as_ref().map(|stated| stated.value.as_str()).or(banner);
        let minor: Option<u32> = version.and_then(|version| number(version.strip_prefix("2.")?));
        for handle in &mut track.handles {
            handle.starts_before_meeting |= self.is_recent || minor.is_some_and(|minor| minor >= 23);
        }
        for mut warning in self.warnings.into_vec() {
            warning.subject.names = Names { host: Some(host.clone()), pid: Some(pid), ..Names::default() };
            warning.afterwards = match warning.when.line {
                line if line < self.last_success => Afterwards::Success,
                line if line < self.last_call => Afterwards::Calls,
                _ => Afterwards::Nothing,
            };
            facts.events.push(warning);
        }
        (process.host, process.pid, process.choices) = (Some(host), Some(pid), self.choices.into_iter().collect());
        facts.processes.extend(ranks::finish(process, track, groups_are_stated));
    }
}
