//! Makes one track of a rank's captures. A profiler that repeats writes a file each time, and a folder may also hold
//! copies, or the files of an earlier run.

use ranklens_model::units::counted;
use ranklens_model::{Call, Process, Rank, SignatureIndex, Source, Span, Step, Track};

/// Leaves at most one process with a trace for each rank: that of the latest run.
pub(crate) fn merge(processes: &mut Vec<Process>, notes: &mut Vec<String>) {
    let mut captures: Vec<Process> =
        processes.extract_if(.., |process| process.track(Source::Trace).is_some()).collect();
    if let [only @ Process { rank: None, .. }] = &mut captures[..] {
        only.rank = Some(Rank(0));
        notes.push("The profile does not say which rank it is, and is shown as rank 0.".to_owned());
    }
    captures.sort_by_cached_key(|capture| (capture.rank, extent(capture).start, capture.tracks[0].gaps.tail));
    let count = captures.len();
    let latest_size = captures
        .iter()
        .max_by_key(|capture| (capture.world_size.is_some(), extent(capture).end))
        .and_then(|last| last.world_size);
    let restart = captures.windows(2).filter_map(|pair| restart_between(&pair[0], &pair[1])).max().unwrap_or(i64::MIN);
    captures.retain(|capture| {
        extent(capture).end >= restart && capture.world_size.is_none_or(|size| Some(size) == latest_size)
    });
    if captures.len() < count {
        let older = counted(count - captures.len(), "older profile");
        notes.push(format!("The profiles are of more than one run: {older} left out. Name one run's files, or compare two with --baseline."));
    }
    captures.dedup_by(|next, kept| {
        if next.rank.is_none() || next.rank != kept.rank {
            return false;
        } else if repeats(kept, next) {
            let (file, first) = (next.tracks[0].file(0), kept.tracks[0].file(0));
            notes.push(format!("{file}: left out, as {first} shows the same rank at the same time."));
        } else {
            if steps(next).iter().all(|step| step.number.is_none()) {
                let (file, first) = (next.tracks[0].file(0), kept.tracks[0].file(0));
                notes.push(format!("{file}: it has no step numbers, and is taken to be of the same run as {first}."));
            }
            append(&mut kept.tracks[0], next.tracks.remove(0));
        }
        true
    });
    processes.extend(captures);
}

fn steps(capture: &Process) -> &[Step] {
    capture.tracks[0].timeline.as_ref().map_or(&[], |timeline| &timeline.steps)
}

fn extent(capture: &Process) -> Span {
    let timed = steps(capture).iter().map(|step| step.span).filter(|span| *span != Span::default());
    timed.reduce(Span::hull).unwrap_or_default()
}

/// The device lags the host, so captures that follow each other closely may overlap a little.
fn repeats(earlier: &Process, later: &Process) -> bool {
    let (earlier, later) = (extent(earlier), extent(later));
    later.start == earlier.start || later.start.midpoint(later.end) < earlier.end
}

/// A time between two captures of one rank, if the steps begin again in the later.
fn restart_between(earlier: &Process, later: &Process) -> Option<i64> {
    let numbers = |capture| steps(capture).iter().filter_map(|step| step.number);
    let is_restart =
        earlier.rank? == later.rank? && numbers(later).min()? <= numbers(earlier).max()? && !repeats(earlier, later);
    is_restart.then(|| extent(earlier).end.midpoint(extent(later).start))
}

fn append(track: &mut Track, later: Track) {
    let (Some(mut timeline), Some(more)) = (track.timeline.take(), later.timeline) else { return };
    let mut handle = |handle: ranklens_model::Handle| {
        let known =
            track.handles.iter().position(|known| known.identity == handle.identity && known.members == handle.members);
        known.map(|index| index as u16).or_else(|| track.add_handle(handle))
    };
    let handles: Vec<Option<u16>> = later.handles.into_iter().map(&mut handle).collect();
    let mut signatures = SignatureIndex::of(track);
    track.files.extend(later.files.into_iter().map(|(first, file)| (first + track.calls.len(), file)));
    for ((call, span), detail) in later.calls.into_iter().zip(later.times).zip(more.details) {
        let Some(handle) = handles[usize::from(call.handle)] else { continue };
        let signature = signatures.intern(track, later.signatures[call.signature as usize]);
        track.calls.push(Call { signature, handle, ..call });
        track.times.push(span);
        timeline.details.push(detail);
    }
    timeline.steps.extend(more.steps);
    timeline.steps.sort_by_key(|step| step.number);
    timeline.inferred_kernels += more.inferred_kernels;
    track.timeline = Some(timeline);
    track.gaps.tail |= later.gaps.tail;
}
