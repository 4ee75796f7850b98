//! Puts together the log of a process that is spread over several files, and drops copies of a file.

use ranklens_model::{Call, Process, SignatureIndex, Source, Track};
use rustc_hash::FxHashMap;

pub(crate) fn rejoin(processes: Vec<Process>) -> Vec<Process> {
    let mut slots: Vec<Option<Process>> = processes.into_iter().map(Some).collect();
    let mut by_name: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    for (index, process) in
        slots.iter().flatten().enumerate().filter(|(_, process)| process.track(Source::Log).is_some())
    {
        if let Some(name) = process.host.clone().zip(process.pid) {
            by_name.entry(name).or_default().push(index);
        }
    }
    for mut parts in by_name.into_values().filter(|parts| parts.len() > 1) {
        // Rotated files do not sort by age, but the part with the start comes first and the counter runs on.
        parts.sort_by_key(|&index| slots[index].as_ref().map(age));
        for (place, &later) in parts.iter().enumerate().skip(1) {
            let Some(part) = slots[later].take() else { continue };
            let earlier = parts[..place].iter().rev().copied().find(|&index| {
                slots[index].as_ref().is_some_and(|whole| whole.device == part.device || part.device.is_none())
            });
            slots[later] = match earlier.and_then(|index| slots[index].as_mut()) {
                Some(whole) => absorb(whole, part),
                None => Some(part),
            };
        }
    }
    // Unlike `flatten`, this reuses the memory.
    #[expect(clippy::filter_map_identity)]
    slots.into_iter().filter_map(|slot| slot).collect()
}

fn begins_here(process: &Process) -> bool {
    let is_first =
        |track: &Track| track.handles.first().is_some_and(|handle| handle.bus_id.is_some()) && !track.gaps.head;
    process.setup.seen_starting || process.track(Source::Log).is_some_and(is_first)
}

fn age(process: &Process) -> (bool, u32) {
    let first_number = process.track(Source::Log).and_then(|track| track.calls.first()).map_or(0, |call| call.number);
    (!begins_here(process), first_number)
}

/// Adds `part` to `whole`, or gives it back if it is another process with the same name.
fn absorb(whole: &mut Process, part: Process) -> Option<Process> {
    let is_new_process = begins_here(&part);
    let (Some(track), Some(more)) = (whole.track_mut(Source::Log), part.track(Source::Log)) else { return Some(part) };
    if track.file(0) == more.file(0) {
        return Some(part);
    }
    if is_copy(track, more)
        && whole.timings.len() == part.timings.len()
        && whole.timings.iter().zip(&part.timings).all(|(a, b)| a.phases == b.phases)
    {
        return None;
    }
    if is_new_process {
        return Some(part);
    }
    append(whole.track_mut(Source::Log)?, more);
    whole.timings.extend(part.timings.into_iter().map(|timing| ranklens_model::InitTiming { handle: None, ..timing }));
    whole.choices.extend(part.choices);
    None
}

fn is_copy(track: &Track, other: &Track) -> bool {
    let handles = |track: &Track| {
        track.handles.iter().map(|handle| (handle.identity.clone(), handle.local_id, handle.ready)).collect::<Vec<_>>()
    };
    let without_place = |call: &Call| (call.signature, call.number, call.handle);
    !track.handles.is_empty()
        && handles(track) == handles(other)
        && track.signatures == other.signatures
        && track.calls.iter().map(without_place).eq(other.calls.iter().map(without_place))
}

fn append(track: &mut Track, more: &Track) {
    let mut handles: Vec<Option<u16>> = Vec::new();
    for handle in &more.handles {
        let is_same = |known: &ranklens_model::Handle| {
            (known.local_id, known.size) == (handle.local_id, handle.size) && !known.destroyed
        };
        let known = track.handles.iter().rposition(is_same).filter(|_| handle.started.is_none());
        let mut handle = handle.clone();
        if let ranklens_model::Identity::Child { parent, .. } = &mut handle.identity {
            *parent = handles[usize::from(*parent)].unwrap_or_default();
        }
        if let Some(known) = known {
            track.handles[known].ready |= handle.ready;
        }
        handles.push(known.map(|index| index as u16).or_else(|| track.add_handle(handle)));
    }
    let (first, mut index) = (track.calls.len(), SignatureIndex::of(track));
    let signatures: Vec<u32> = more.signatures.iter().map(|signature| index.intern(track, *signature)).collect();
    let moved = |call: &Call| {
        Some(Call {
            handle: handles[usize::from(call.handle)]?,
            signature: signatures[call.signature as usize],
            ..*call
        })
    };
    track.calls.extend(more.calls.iter().filter_map(moved));
    if !more.calls.is_empty() {
        track.files.push((first, more.file(0).clone()));
        // Nothing shows that no record was lost between the two files.
        track.gaps.damage.extend((first > 0).then_some(first as u32));
        track.gaps.damage.extend(more.gaps.damage.iter().map(|at| at + first as u32));
        track.gaps.tail = more.gaps.tail;
    }
}
