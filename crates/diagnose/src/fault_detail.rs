//! What a finding says, as data. `ranklens-render` makes the sentences.

use std::sync::Arc;

use ranklens_align::Difference;
use ranklens_model::{CommunicatorId, Event, Evidence, Interface, Op, Signature, Site};

use crate::Who;

/// What happened.
#[derive(Debug, Clone)]
pub enum FaultDetail<'a> {
    /// Processes or hosts failed, or died, as this event states.
    Failed(&'a Event),
    /// Ranks say that a peer is short of something.
    PeerFailed(&'a Event),
    /// A connection or a transfer failed.
    Connection {
        /// The first report.
        event: &'a Event,
        /// The host at one end of every failed path.
        common_host: Option<Arc<str>>,
        /// Whether it was the first transfer over RoCE.
        is_first_on_roce: bool,
    },
    /// A host offers an address that other hosts cannot reach.
    Unreachable {
        /// The address.
        address: &'a str,
        /// Its interface.
        interface: Option<&'a Interface>,
    },
    /// The job was ended from outside.
    Ended {
        /// The report.
        event: &'a Event,
        /// For how long it had been silent, in nanoseconds, where that is a sign of a hang.
        silence: Option<i64>,
    },
    /// The parties of one call disagree.
    Divergence {
        /// The call, as the others made it.
        call: CallName,
        /// The culprits' call.
        odd: Signature,
        /// What the culprits did.
        deviation: Deviation,
        /// What differs.
        difference: Option<Difference>,
        /// What shows who is right.
        tie_break: TieBreak,
        /// Those who are right, or all parties where nothing shows that.
        others: Vec<Who>,
    },
    /// A rank's call differs from its earlier steps or from the other groups of its kind, and its peers left no dump.
    UnmatchedArgument {
        /// The call.
        call: CallName,
        /// What it passed.
        made: Signature,
        /// What it should have.
        usual: Signature,
        /// What shows that.
        tie_break: TieBreak,
    },
    /// A message says that calls differ, and not whose is wrong.
    StatedMismatch(&'a Event),
    /// Ranks differ in something that must be equal.
    OddValue {
        /// In what.
        setting: Setting<'a>,
        /// The culprits' value.
        odd: String,
        /// That of the others.
        usual: String,
    },
    /// The culprits are in one call, and these others in another or in none.
    OtherCall {
        /// What the culprits are doing.
        odd: Doing<'a>,
        /// What the others are.
        usual: Doing<'a>,
        /// The others.
        others: Vec<Who>,
    },
    /// Others wait for the culprits.
    Absent(Absence),
    /// These ranks wait for one another.
    Deadlock(Vec<Who>, TieBreak),
    /// The culprits are in sends or receives that nobody answers.
    Unanswered,
    /// A start-up timed out, with this many of so many there.
    StartUpTimedOut(Option<(u32, u32)>),
    /// These ranks entered one call with equal arguments.
    TransportHang {
        /// The ranks.
        entered: Vec<Who>,
        /// Whether it was the very first, on channels from GPU to GPU.
        is_first_over_peer_access: bool,
    },
    /// Ranks waited or lost a peer, as this event says, and nothing shows why.
    Unexplained(&'a Event),
    /// The job finished or is running, as this event says.
    Well(&'a Event),
}

/// How ranks are absent.
#[derive(Debug, Clone, PartialEq)]
pub enum Absence {
    /// They make no more calls.
    Stalled,
    /// They did not finish a call that their peers finished.
    Stuck,
    /// They never joined the start-up.
    NeverJoined,
    /// They went on without this call.
    WentOn(CallName),
    /// A message says that they did not come.
    Named,
    /// They say nothing.
    Silent,
    /// They say nothing, and the others lost their connections.
    Vanished,
}

/// How a rank's call departs from the others'.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Deviation {
    /// It is another call, or has other arguments.
    WrongCall,
    /// It left the call out.
    Skip,
    /// It made a call that the others do not make.
    ExtraCall,
}

/// What shows which side is the odd one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TieBreak {
    /// The others are more.
    Majority,
    /// Its own earlier steps.
    History,
    /// The other groups of the same kind.
    OtherGroups,
    /// Nothing.
    Undecided,
}

/// Something on which ranks must agree.
#[derive(Debug, Clone, Copy)]
pub enum Setting<'a> {
    /// The library's version.
    Version,
    /// The number of ranks.
    WorldSize,
    /// The network.
    Network,
    /// What this message compares.
    Stated(&'a Event),
}

/// A call as people know it: `all_reduce #12 on default_pg`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct CallName {
    /// Its kind.
    pub op: Op,
    /// Its sequence number.
    pub number: Option<u64>,
    /// Its communicator.
    pub communicator: Option<CommunicatorId>,
}

/// Ranks that were doing the same thing.
#[derive(Debug, Clone)]
pub struct Party<'a> {
    /// Their part in the failure.
    pub role: Role,
    /// They.
    pub members: Vec<Who>,
    /// What they were doing.
    pub doing: Doing<'a>,
    /// Whom they wait for.
    pub waits_for: Vec<Who>,
    /// The line of the user's program that they were at.
    pub site: Option<Site>,
}

/// A party's part in a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// It is to blame.
    Culprit,
    /// It waits for others.
    Waiting,
    /// It took part, and is not known to be at fault.
    Involved,
}

/// What a party was doing.
#[derive(Debug, Clone)]
pub enum Doing<'a> {
    /// What this event says of it.
    Logged(&'a Event),
    /// It made this call.
    Called(Signature),
    /// Its last call was this, which finished.
    LastFinished(CallName),
    /// Its last call was this; a log does not show whether it finished.
    LastIssued(CallName),
    /// It is in this call, which others have finished.
    StuckIn(CallName),
    /// It waits in this call, on this many communicators of one kind.
    WaitsIn(CallName, usize),
    /// It waits in the start-up of this communicator, and of so many of its kind.
    WaitsToStart(CommunicatorId, usize),
    /// It is in no call.
    InNoCall,
    /// It has this value.
    Has(Setting<'a>, String),
    /// It left no error, and no dump where the others did.
    NoDump,
    /// It left no error.
    NoError,
}

/// A record that bears out a finding.
#[derive(Debug, Clone)]
pub struct Citation {
    /// The record.
    pub evidence: Evidence,
    /// Whom it is about.
    pub who: Option<Who>,
}

impl FaultDetail<'_> {
    /// Whether a message says in its own words what failed.
    pub(crate) fn is_stated_failure(&self) -> bool {
        matches!(self, Self::Failed(event) if event.failure().is_some())
    }
}

impl<'a> Party<'a> {
    pub(crate) fn new(role: Role, members: Vec<Who>, doing: Doing<'a>, site: Option<&Site>) -> Self {
        Self { role, members, doing, waits_for: Vec::new(), site: site.cloned() }
    }

    /// Ranks that did what `event` says, where its stack shows.
    pub(crate) fn saying(role: Role, members: Vec<Who>, event: &'a Event) -> Self {
        Self::new(role, members, Doing::Logged(event), event.stack.as_ref().and_then(|stack| stack.site()).as_ref())
    }
}

impl From<&Event> for Citation {
    fn from(event: &Event) -> Self {
        Self { evidence: event.evidence.clone(), who: event.subject.process.map(Who::Process) }
    }
}
