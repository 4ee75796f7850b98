//! Finishes the log of one process: one [`Process`] for each rank that it drives, with its groups of calls marked.

use ranklens_model::{Call, Count, Handle, Identity, InitTiming, Process, Source, Track};
use rustc_hash::FxHashMap;

/// `process` holds everything but the track.
pub(super) fn finish(process: Process, mut track: Track, groups_are_stated: bool) -> Vec<Process> {
    // A call proves that start-up finished, even where the record of it was lost.
    if track.handles.iter().any(|handle| !handle.ready) {
        track.calls.iter().for_each(|call| track.handles[usize::from(call.handle)].ready = true);
    }
    let mut ranks = if drives_several_ranks(&track.handles) {
        let mut devices: Vec<Option<u32>> = track.handles.iter().map(|handle| handle.device).collect();
        devices.sort_unstable();
        devices.dedup();
        devices.into_iter().map(|device| part_on(device, &process, &track)).collect()
    } else {
        let device = track.handles.first().and_then(|handle| handle.device).or(process.device);
        vec![Process { device, tracks: vec![track], ..process }]
    };
    for track in ranks.iter_mut().filter_map(|rank| rank.track_mut(Source::Log)).filter(|_| !groups_are_stated) {
        group_by_launch(track);
    }
    ranks
}

/// Whether two handles on different GPUs look like two members of one communicator.
fn drives_several_ranks(handles: &[Handle]) -> bool {
    let mut first_of_kind = FxHashMap::default();
    handles.iter().any(|handle| {
        let first: &Handle = first_of_kind.entry((&handle.identity, handle.size)).or_insert(handle);
        first.device != handle.device && (first.position != handle.position || first.position.is_none())
    })
}

fn part_on(device: Option<u32>, process: &Process, whole: &Track) -> Process {
    let mut track = Track::new(whole.source, whole.numbering, whole.file(0).clone());
    let mut renumbered = Vec::new();
    for handle in &whole.handles {
        let identity = match handle.identity {
            Identity::Child { parent, count, color } => {
                let parent: Option<u16> = renumbered[usize::from(parent)];
                parent.map(|parent| Identity::Child { parent, count, color }).unwrap_or_default()
            }
            ref other => other.clone(),
        };
        renumbered
            .push((handle.device == device).then(|| track.add_handle(Handle { identity, ..handle.clone() })).flatten());
    }
    let mut signatures = ranklens_model::SignatureIndex::default();
    let mut damage = whole.gaps.damage.iter().peekable();
    // One group call usually spans all the ranks of the process, so "grouped" must come to mean this rank's last call.
    let mut is_in_open_group = false;
    for (index, call) in whole.calls.iter().enumerate() {
        while damage.next_if(|&&at| at as usize <= index).is_some() {
            track.gaps.damage.push(track.calls.len() as u32);
        }
        is_in_open_group &= call.grouped;
        if let Some(handle) = renumbered[usize::from(call.handle)] {
            let signature = signatures.intern(&mut track, *whole.signature(index));
            track.calls.push(Call { handle, signature, grouped: is_in_open_group, ..*call });
            is_in_open_group = true;
        }
    }
    track.gaps.damage.extend(damage.map(|_| track.calls.len() as u32));
    (track.gaps.head, track.gaps.tail) = (whole.gaps.head, whole.gaps.tail);
    let own = |timing: &InitTiming| {
        Some(InitTiming { handle: Some(renumbered[usize::from(timing.handle?)]?), ..timing.clone() })
    };
    Process {
        device,
        task: None,
        timings: process.timings.iter().filter_map(own).collect(),
        tracks: vec![track],
        ..process.clone()
    }
}

/// The calls of a group share an `opCount`. That says something only where the counter is seen to move.
fn group_by_launch(track: &mut Track) {
    let mut moves = vec![None; track.handles.len()];
    for index in 1..track.calls.len() {
        let (last, call) = (track.calls[index - 1], track.calls[index]);
        // An empty call returns before any launch.
        if (last.handle, last.number) == (call.handle, call.number)
            && track.signature(index - 1).count != Count::Exact(0)
        {
            let is_seen_to_move =
                || track.calls.iter().rfind(|other| other.handle == call.handle).is_some_and(|last| last.number > 0);
            track.calls[index].grouped = *moves[usize::from(call.handle)].get_or_insert_with(is_seen_to_move);
        }
    }
}
