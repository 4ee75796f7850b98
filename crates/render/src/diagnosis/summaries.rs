//! The summary of a finding.

use std::collections::BTreeMap;

use ranklens_align::Difference;
use ranklens_diagnose::fault_detail::{Absence, Deviation, FaultDetail, Setting, TieBreak};
use ranklens_diagnose::{Finding, State, Verdict, Who};
use ranklens_model::units::counted;
use ranklens_model::{Activity, Class, End, Event, Job, ProcessId, QuotedCall, Scope, What};

use super::events::{self, IN_ROW, IN_SENTENCE, said};
use super::words::{agreeing, capitalised, duration, introduce, name, name_call, name_hosts, quote};

/// The most calls that a sentence lists.
const MOST_CALLS: usize = 3;

pub(super) fn summary(verdict: &Verdict<'_>, finding: &Finding<'_>) -> String {
    let (job, culprits) = (verdict.job, &finding.culprits);
    let subject = introduce(job, culprits);
    let sentences = match &finding.detail {
        FaultDetail::Failed(event) => failed(job, finding, event),
        FaultDetail::PeerFailed(event) => {
            let who = if culprits.is_empty() { "one rank".to_owned() } else { subject };
            format!("{who} had less free GPU memory than the others, which said: {}.", words_of(event))
        }
        FaultDetail::Connection { event, common_host, .. } => {
            let peer = event
                .failure()
                .and_then(|failure| failure.peer.as_ref())
                .map(|peer| format!(" The first peer was {peer}."));
            let shared = common_host.as_ref().map(|host| format!(" Every failed path has {host} at one end."));
            let reporters = if event.subject.process.is_some() {
                name(job, &Vec::from_iter(event.subject.process.map(Who::Process)))
            } else {
                nameless(finding, event)
            };
            format!("{reporters} {}.{}", said(event, false, IN_SENTENCE), shared.or(peer).unwrap_or_default())
        }
        FaultDetail::Unreachable { address, interface: Some(interface) } => {
            format!("a host offers its peers {address} on {}, which ends inside that host.", interface.name)
        }
        FaultDetail::Unreachable { address, interface: None } => {
            format!("ranks were told to reach their peers at {address}, which never leaves a host.")
        }
        FaultDetail::Ended { event, silence } => ended(finding, event, *silence),
        FaultDetail::Divergence { .. } | FaultDetail::UnmatchedArgument { .. } => divergence(job, finding),
        FaultDetail::StatedMismatch(event) => {
            let show = |call: &QuotedCall| format!("{} as #{}", call.signature, call.number);
            let calls = match event.failure().map(|failure| &failure.calls[..]) {
                Some([own, other, ..]) => format!("{} against {}", show(own), show(other)),
                _ => words_of(event),
            };
            format!(
                "the ranks made calls that do not match: {calls}. Whoever noticed may be innocent, and the logs do not show who is not."
            )
        }
        FaultDetail::OddValue { setting, odd, usual } => {
            let (verb, [odd, usual]) = (events::having(*setting), [odd, usual].map(|value| quote(value, IN_ROW)));
            let message = if let Setting::Stated(event) = setting {
                format!(" The message was: {}.", words_of(event))
            } else {
                String::new()
            };
            match culprits[..] {
                [] => format!("some ranks {verb} {odd}, and as many {usual}.{message}"),
                _ => format!("{subject} {verb} {odd}, and the others {usual}.{message}"),
            }
        }
        FaultDetail::OtherCall { odd, usual, others } => {
            let [odd, usual] =
                [(odd, culprits), (usual, others)].map(|(doing, who)| events::doing(job, doing, who.len() > 1, ""));
            format!("{subject} {odd}{}, while {} {usual}.", at_site(finding), name(job, others))
        }
        FaultDetail::Absent(absence) => absent(verdict, finding, absence),
        FaultDetail::Deadlock(members, tie_break) => match (name(job, members), tie_break) {
            (all, _) if culprits.is_empty() => {
                format!("{all} wait for one another, and nothing shows which left the common order.")
            }
            (_, TieBreak::Undecided) => {
                format!("{subject} wait for each other, and nothing shows which is out of order.")
            }
            (all, _) => {
                let order = if *tie_break == TieBreak::History {
                    agreeing(culprits, "its earlier steps", "their earlier steps")
                } else {
                    "the others"
                };
                format!(
                    "{subject} left the order of {order} by skipping or moving a call, and {all} now wait for one another."
                )
            }
        },
        FaultDetail::Unanswered => {
            format!("{subject} are in sends or receives that nobody answers{}", and_the_waiting(finding))
        }
        FaultDetail::StartUpTimedOut(Some((came, expected))) => {
            format!("only {came} of {expected} came to the rendezvous. The logs do not show who never joined.")
        }
        FaultDetail::StartUpTimedOut(None) => {
            "the start-up timed out waiting for another rank. The logs do not show which.".to_owned()
        }
        FaultDetail::TransportHang { entered, .. } => format!(
            "{} hung in a call that all its {}members had entered with equal arguments. No rank is to blame.",
            name(job, entered),
            if job.world_size_stated { "" } else { "known " }
        ),
        FaultDetail::Unexplained(event) => unexplained(verdict, event),
        FaultDetail::Well(event) if event.sighting().is_some() => {
            "no fault found: the ranks are making progress.".to_owned()
        }
        FaultDetail::Well(_) => "no fault found: the job finished.".to_owned(),
    };
    // A host's name keeps its case.
    if finding.hosts.iter().any(|host| sentences.starts_with(&**host)) { sentences } else { capitalised(&sentences) }
}

fn words_of(event: &Event) -> String {
    quote(event.failure().map_or(&event.evidence.text, |failure| &failure.words), IN_SENTENCE)
}

/// ` at train.py:7 in load`, where the first party has a site.
fn at_site(finding: &Finding<'_>) -> String {
    let first = finding.parties.first().filter(|party| party.role != ranklens_diagnose::fault_detail::Role::Waiting);
    first.and_then(|party| party.site.as_ref()).map(|site| format!(" at {site}")).unwrap_or_default()
}

/// Names the subject of an event that has no rank.
fn nameless(finding: &Finding<'_>, event: &Event) -> String {
    let names = &event.subject.names;
    let hosts = if finding.hosts.is_empty() { Vec::from_iter(names.host.clone()) } else { finding.hosts.clone() };
    let place = if hosts.is_empty() { String::new() } else { format!(" on {}", name_hosts(&hosts)) };
    match (event.subject.scope, names.local_rank, names.pid) {
        (Scope::Job, ..) if event.failure().is_some_and(|failure| failure.class == Class::HostDown) => {
            "a host of the job".to_owned()
        }
        (Scope::Job, ..) => "the job".to_owned(),
        (Scope::Host, ..) if hosts.is_empty() => "a host".to_owned(),
        (Scope::Host, ..) => name_hosts(&hosts),
        _ if finding.count > 1 => {
            counted(finding.count, "process") + if finding.hosts.is_empty() { "" } else { &place }
        }
        (_, Some(local_rank), _) => format!("local rank {local_rank}{place}"),
        (_, _, Some(pid)) => format!("process {pid}{place}"),
        _ => format!("a process{place}"),
    }
}

fn failed(job: &Job, finding: &Finding<'_>, event: &Event) -> String {
    let (affected, failure) = (&finding.affected, event.failure());
    let mut subject = if affected.is_empty() || (finding.is_widespread && finding.count > affected.len()) {
        nameless(finding, event)
    } else {
        introduce(job, affected)
    };
    // A peer may know the host by its address.
    if let Some(host) = event
        .subject
        .names
        .host
        .as_ref()
        .filter(|host| !event.reporter.is_subject && !subject.contains(&***host) && affected.len() == 1)
    {
        subject += &format!(" on {host}");
    }
    let what = said(event, finding.count > 1, IN_SENTENCE);
    let site = at_site(finding);
    let site =
        if site.is_empty() || what.starts_with("raised ") || !what.contains(": ") { site } else { format!(",{site}") };
    let then = failure
        .and_then(|failure| failure.raised_as.as_ref())
        .map(|last| format!(" That led to {}.", quote(last, IN_SENTENCE)));
    let blame =
        if finding.is_widespread && finding.count > 1 { " They fail alike, so no rank is to blame." } else { "" };
    format!("{subject} {what}{site}.{}{blame}", then.unwrap_or_default()).replace("....", "...")
}

fn ended(finding: &Finding<'_>, event: &Event, silence: Option<i64>) -> String {
    let is_host_s = event.subject.scope == Scope::Host;
    let subject = if is_host_s { nameless(finding, event) } else { "the job".to_owned() };
    let reason = match event.end() {
        Some(End::TimeLimit | End::Interrupt) => String::new(),
        _ => format!(": {}", words_of(event)),
    };
    let before = match silence {
        Some(silence) => format!(
            "Its last output with a time is {} older, so it may have hung; nothing shows where.",
            duration(silence)
        ),
        None => "Nothing before that shows a fault.".to_owned(),
    };
    format!("{subject} {}{reason}. {before}", said(event, false, IN_SENTENCE))
}

fn divergence(job: &Job, finding: &Finding<'_>) -> String {
    let subject = introduce(job, &finding.culprits);
    let place = |call: &ranklens_diagnose::fault_detail::CallName| {
        name_call(job, call, 1).replacen(&format!("{} ", call.op), "", 1)
    };
    let (sentence, tie_break) = match &finding.detail {
        FaultDetail::UnmatchedArgument { call, made, usual, tie_break } => {
            let witness =
                if *tie_break == TieBreak::History { "its earlier steps" } else { "the other groups of that kind" };
            return format!(
                "{subject} called {made} as {}, where {witness} have {usual}. Its peers there left no dump.",
                place(call)
            );
        }
        FaultDetail::Divergence { call, odd, deviation, difference, tie_break, others } => {
            let (others, what, place) = (name(job, others), difference.map_or("call", Difference::name), place(call));
            let sentence = match (tie_break, deviation) {
                (TieBreak::Undecided, _) => {
                    format!("{others} disagree on the {what} of {} {place}. Nothing shows which is wrong.", call.op)
                }
                (_, Deviation::Skip) => format!(
                    "{subject} skipped {} {place}, and went on to {} next call.",
                    call.op,
                    agreeing(&finding.culprits, "its", "their")
                ),
                (_, Deviation::ExtraCall) => {
                    format!("{subject} made an extra {} call as {place}, which {others} did not.", odd.op)
                }
                _ if *difference == Some(Difference::Op) => {
                    format!("{subject} called {} as {place}, where {others} called {}.", odd.op, call.op)
                }
                _ => format!("{subject} passed another {what} than {others} to {} {place}.", odd.op),
            };
            (sentence, *tie_break)
        }
        _ => return String::new(),
    };
    let why = match tie_break {
        TieBreak::History => " It also differs from its own earlier steps.",
        TieBreak::OtherGroups => " It also differs from the other groups of that kind.",
        TieBreak::Majority | TieBreak::Undecided => "",
    };
    sentence + why + if finding.stops_job { "" } else { " The job went on, so its results from there on may be wrong." }
}

/// `; 7 ranks are waiting for it.`, or just the full stop.
fn and_the_waiting(finding: &Finding<'_>) -> String {
    let (verb, them) = (agreeing(&finding.waiting, "is", "are"), agreeing(&finding.culprits, "it", "them"));
    match finding.waiting.len() {
        0 => ".".to_owned(),
        count => format!("; {} {verb} waiting for {them}.", counted(count, "rank")),
    }
}

fn absent(verdict: &Verdict<'_>, finding: &Finding<'_>, absence: &Absence) -> String {
    let (job, culprits) = (verdict.job, &finding.culprits);
    let (subject, is) = (introduce(job, culprits), agreeing(culprits, "is", "are"));
    let look = finding.sighting.and_then(|event| Some((event, event.sighting()?)));
    if let (Some((event, seen)), Absence::Stalled | Absence::Silent | Absence::Named) = (look, absence) {
        let (state, site) = (events::seen_as(event, seen), event.stack.as_ref().and_then(|stack| stack.site()));
        let joint = if matches!(state.as_str(), "blocked" | "busy") { "in" } else { "at" };
        let place = site
            .map(|site| {
                format!(" {joint} {}", site.to_string().replacen(" in ", if joint == "in" { " " } else { " in " }, 1))
            })
            .unwrap_or_default();
        let worker = seen
            .children
            .iter()
            .filter_map(|stack| stack.site())
            .find(|_| event.task() == Some(&ranklens_model::Task::LoadingData));
        let worker = worker.map(|site| format!(" A worker of its loader is at {site}.")).unwrap_or_default();
        return match seen.stalled_for.filter(|_| !finding.waiting.is_empty() && seen.activity != Activity::Advancing) {
            Some(lasted) => {
                let (waiting, have) = (name(job, &finding.waiting), agreeing(&finding.waiting, "has", "have"));
                format!(
                    "{waiting} {have} waited {} for {}, which {is} {state}{place}.{worker}",
                    duration(lasted),
                    name(job, culprits)
                )
            }
            None => format!("{subject} {is} {state}{place}{}{worker}", and_the_waiting(finding)),
        };
    }
    let verb = match absence {
        Absence::Stalled => "stopped".to_owned(),
        Absence::Stuck => "got stuck".to_owned(),
        Absence::NeverJoined => "never joined the start-up".to_owned(),
        Absence::WentOn(call) => format!("went on without {}", name_call(job, call, 1)),
        Absence::Named => "did not come to a collective".to_owned(),
        Absence::Silent => "fell silent".to_owned(),
        Absence::Vanished => "vanished".to_owned(),
    };
    format!("{subject} {verb}{}", and_the_waiting(finding))
}

/// What the messages do show of a failure whose cause they do not.
fn unexplained(verdict: &Verdict<'_>, first: &Event) -> String {
    let mut places: BTreeMap<String, Vec<Who>> = BTreeMap::new();
    for (process, state) in ProcessId::all(verdict.states.len()).zip(&verdict.states) {
        match state {
            State::Waiting(event) if event.is_time_out() == first.is_time_out() => {
                places.entry(said(event, true, IN_ROW)).or_default().push(Who::Process(process))
            }
            _ => {}
        }
    }
    let listed: Vec<String> =
        places.iter().take(MOST_CALLS + 1).map(|(what, who)| format!("{} {what}", name(verdict.job, who))).collect();
    let what = if (1..=MOST_CALLS).contains(&listed.len()) {
        listed.join("; ")
    } else {
        format!("ranks {}", said(first, true, IN_ROW))
    };
    match first.what {
        What::LostPeer(_) => format!("{what}, and nothing here shows what happened at the other end."),
        What::Waiting(_) if !verdict.has_failed => {
            format!("{what} when the output ends, so the job may hang: {}.", words_of(first))
        }
        _ => format!("{what}. Nothing here shows whom or what they waited for."),
    }
}
