//! What the messages do show of a failure whose cause they do not.

use std::collections::{BTreeMap, BTreeSet};

use ranklens_model::{Op, Sign};

use crate::case::Case;
use crate::verdict::{capitalised, name, processes};

/// The most calls that a sentence lists.
const MOST_CALLS: usize = 3;

/// The sentence, and a next step where this case has its own. `None` where no message shows trouble.
pub(crate) fn describe(case: &Case<'_>) -> Option<(String, Option<String>)> {
    let has_calls = !case.job.communicators.is_empty();
    let has_traceback = case.job.symptoms.iter().any(|symptom| symptom.traceback.is_some());
    if !case.has_failed {
        let printed = "An exception was printed, but nothing shows that it ended the job, nor that the job worked.";
        let step = "Read on from the line below, and add the launcher's or the scheduler's output.";
        return (has_traceback && !has_calls).then(|| (printed.to_owned(), Some(step.to_owned())));
    }
    let plain = || ("The job failed or was ended, but nothing here shows why.".to_owned(), None);
    Some(ended_from_outside(case).or_else(|| time_outs(case)).or_else(|| lost_host(case)).unwrap_or_else(plain))
}

fn ended_from_outside(case: &Case<'_>) -> Option<(String, Option<String>)> {
    let is_trouble = |sign: &Sign| sign.marks_victim() || matches!(sign, Sign::Exited(status) if *status != 0);
    let end = &case.symptoms(|sign| *sign == Sign::Cancelled).next()?.evidence;
    let summary = "The job was interrupted or cancelled, and nothing before that shows a fault.";
    let step = "If nobody meant to end it, look for a closed terminal (SIGHUP) or a pre-emption. If it was ended because \
                it hung, let the next hang run into its time-out, which leaves evidence.";
    let is_first = case.symptoms(is_trouble).all(|symptom| end.precedes(&symptom.evidence));
    is_first.then(|| (summary.to_owned(), Some(step.to_owned())))
}

fn time_outs(case: &Case<'_>) -> Option<(String, Option<String>)> {
    case.symptoms(|sign| matches!(sign, Sign::TimedOut(_))).next()?;
    let mut calls: BTreeMap<_, BTreeSet<usize>> = BTreeMap::new();
    for symptom in &case.job.symptoms {
        if let (Sign::TimedOut(Some(call)), Some(process)) = (&symptom.sign, symptom.process) {
            calls.entry((call.number, call.signature.op)).or_default().insert(process);
        }
    }
    let places: Vec<String> = (calls.into_iter())
        .map(|((number, op), waiters)| {
            let call = if op == Op::Other { "call".to_owned() } else { op.to_string() };
            format!("{} timed out in {call} #{number}", name(case.job, &processes(waiters)))
        })
        .collect();
    let what = if (1..=MOST_CALLS).contains(&places.len()) { places.join("; ") } else { "ranks timed out".to_owned() };
    Some((format!("{}. Nothing here shows whom or what they waited for.", capitalised(&what)), None))
}

/// Connections that were all closed from one host say where to look, but its ranks may have been victims too.
fn lost_host(case: &Case<'_>) -> Option<(String, Option<String>)> {
    let peers = case.job.symptoms.iter().filter_map(|symptom| match &symptom.sign {
        Sign::PeerGone(host) => host.as_ref(),
        _ => None,
    });
    let hosts: BTreeSet<_> = peers.collect();
    let host = hosts.first().filter(|_| hosts.len() == 1)?;
    Some((
        format!("Ranks lost their connections to {host}, and nothing here shows what happened there."),
        Some(format!("Give ranklens the standard error of the ranks on {host}, and its `dmesg -T`.")),
    ))
}
