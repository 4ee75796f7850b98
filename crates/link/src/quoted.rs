//! Makes tracks of the calls that PyTorch's messages quote, so that the rules for dumps and logs apply to them too.

use std::sync::Arc;

use ranklens_model::{
    Call, Communicator, GroupTag, Handle, Identity, Job, Numbering, Op, Position, Process, QuotedCall, Rank, Sign,
    Source, State, Symptom, Track,
};
use rustc_hash::FxHashMap;

use crate::communicators::even_spacing;

pub(crate) fn add_tracks(job: &mut Job) {
    let symptoms = std::mem::take(&mut job.symptoms);
    let mut tags: FxHashMap<(usize, u32), &GroupTag> = FxHashMap::default();
    for (symptom, process) in symptoms.iter().filter_map(|symptom| Some((symptom, symptom.process?))) {
        let Sign::Progress { group, failed, progress } = &symptom.sign else { continue };
        if let Some(handle) = named_handle(group) {
            tags.extend(failed.map(|number| ((process, number), group)));
            if let Some((track, index)) = find_handle(&mut job.processes[process], symptom, handle) {
                track.handles[usize::from(index)].progress.get_or_insert(*progress);
            }
        }
    }
    let mut untagged = Vec::new();
    for (symptom, process) in symptoms.iter().filter_map(|symptom| Some((symptom, symptom.process?))) {
        let calls = quoted_calls(&symptom.sign);
        let Some(own) = calls.first() else { continue };
        match tags.get(&(process, own.number)).and_then(|tag| named_handle(tag)) {
            Some(handle) => add_call(&mut job.processes[process], symptom, handle, own),
            None => untagged.push((symptom, process, calls)),
        }
    }
    add_untagged(job, &untagged);
    job.symptoms = symptoms;
}

/// The collectives that a message quotes, the speaker's first. Sends, receives and batches are numbered apart.
fn quoted_calls(sign: &Sign) -> &[QuotedCall] {
    let calls = match sign {
        Sign::TimedOut(call) => call.as_slice(),
        Sign::CallsDiffer(calls) => calls,
        _ => &[],
    };
    let is_collective = |call: &QuotedCall| !call.signature.op.is_point_to_point() && call.signature.op != Op::Other;
    if calls.iter().all(is_collective) { calls } else { &[] }
}

fn named_handle(tag: &GroupTag) -> Option<Handle> {
    let name: Arc<str> = tag.name.clone().or((tag.local_id == Some(0)).then(|| "0".into()))?;
    let description = if &*name == "0" { Some(Communicator::DEFAULT_GROUP.into()) } else { tag.description.clone() };
    let description = description.filter(|description| &**description != "undefined");
    Some(Handle {
        identity: Identity::Named(name),
        position: tag.position,
        description,
        ready: true,
        ..Handle::default()
    })
}

/// Messages that name no group are taken to be about one, if their ranks and positions allow it.
fn add_untagged(job: &mut Job, untagged: &[(&Symptom, usize, &[QuotedCall])]) {
    let seats: Option<Vec<(Position, Rank)>> =
        untagged.iter().map(|(_, process, calls)| calls[0].position.zip(job.processes[*process].rank)).collect();
    let Some(mut seats) = seats else { return };
    seats.sort_unstable();
    seats.dedup();
    let is_world = seats.iter().all(|(position, rank)| position.0 == rank.0);
    let Some(roster) = even_spacing(&seats, is_world.then_some(1)) else { return };
    let handle = |call: &QuotedCall| Handle { position: call.position, ready: true, ..Handle::default() };
    for (symptom, process, calls) in untagged {
        add_call(&mut job.processes[*process], symptom, handle(&calls[0]), &calls[0]);
    }
    // A peer that was ended before it could speak is still quoted by the others.
    for (symptom, call) in
        untagged.iter().flat_map(|(symptom, _, calls)| calls[1..].iter().map(move |call| (symptom, call)))
    {
        if let Some(peer) = call.position.and_then(|position| job.process_of(roster.rank_at(position)?)) {
            add_call(&mut job.processes[peer], symptom, handle(call), call);
        }
    }
}

fn find_handle<'a>(process: &'a mut Process, symptom: &Symptom, handle: Handle) -> Option<(&'a mut Track, u16)> {
    if process.track(Source::Message).is_none() {
        let mut track = Track::new(Source::Message, Numbering::Sequence, symptom.evidence.file.clone());
        track.gaps.head = true;
        process.tracks.push(track);
    }
    let track = process.track_mut(Source::Message)?;
    let known = track.handles.iter().position(|known| known.identity == handle.identity);
    let index = known.map(|index| index as u16).or_else(|| track.add_handle(handle))?;
    Some((track, index))
}

/// Only a group's first failure is kept: later ones repeat it or follow from it.
fn add_call(process: &mut Process, symptom: &Symptom, handle: Handle, call: &QuotedCall) {
    let is_own = symptom.speaker.rank == process.rank;
    let Some((track, handle)) = find_handle(process, symptom, handle) else { return };
    if track.calls.iter().any(|known| known.handle == handle) {
        return;
    }
    let site = symptom.traceback.as_ref().and_then(|traceback| traceback.site.clone()).filter(|_| is_own);
    track.site_indices.push(if site.is_some() { track.sites.len() as u32 } else { u32::MAX });
    track.sites.extend(site);
    track.files.push((track.calls.len(), symptom.evidence.file.clone()));
    let (signature, place) = (track.signatures.len() as u32, symptom.evidence.line.unwrap_or(0) as u32);
    track.signatures.push(call.signature);
    track.calls.push(Call { signature, place, number: call.number, handle, state: State::Pending, grouped: false });
}
