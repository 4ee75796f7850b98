//! Builds the track of one process from its life-cycle and call records.

use std::sync::Arc;

use ranklens_model::{
    Call, Count, Evidence, Handle, Identity, Numbering, Position, Signature, SignatureIndex, Source, State, Track,
};
use rustc_hash::FxHashMap;

use super::call::CallRecord;
use super::event::Init;

/// The most calls of one process that are read, which take 4 GiB.
const CALL_LIMIT: usize = 1 << 28;

/// A pointer names a communicator only until the next one is made at that address.
#[derive(Clone, Copy)]
struct Live {
    handle: u16,
    /// Copies of what the handle says, which every call would otherwise fetch from memory.
    size: Option<u32>,
    has_init_record: bool,
    has_launched: bool,
}

/// What a call was found to be, which holds for its repeats until a pointer is bound or dropped.
#[derive(Clone, Copy)]
pub(super) struct Repeatable {
    revision: u64,
    /// `None` for a call whose size is not its `count`.
    count: Option<u64>,
    signature: u32,
    handle: u16,
    is_queued: bool,
    /// Whether its `opCount` was above 0, where a change in that can mean that the pointer was reused.
    has_launched: Option<bool>,
}

pub(super) struct Calls {
    pub(super) track: Track,
    signatures: SignatureIndex,
    live: FxHashMap<u64, Live>,
    /// Goes up whenever `live` changes or the process ends, which makes each [`Repeatable`] stale.
    revision: u64,
    group_depth: u32,
    group_has_call: bool,
    /// Whether records state where groups begin, so that equal `opCount`s need not be used to find them.
    pub(super) groups_are_stated: bool,
}

impl Calls {
    pub(super) fn new(file: Arc<str>) -> Self {
        let track = Track::new(Source::Log, Numbering::Launches, file);
        Self {
            track,
            signatures: SignatureIndex::default(),
            live: FxHashMap::default(),
            revision: 0,
            group_depth: 0,
            group_has_call: false,
            groups_are_stated: false,
        }
    }

    /// Binds a pointer, or completes the binding that a START made. Returns the handle.
    pub(super) fn init(&mut self, init: &Init, record: Option<Evidence>) -> Option<u16> {
        let open = self.live.get(&init.pointer).map(|live| live.handle).filter(|&index| {
            let handle = &self.track.handles[usize::from(index)];
            let is_same = (handle.position, handle.size) == (Some(init.position), Some(init.size));
            // With subsystem CALL a communicator's completion is reported twice.
            let is_repeat = init.id.is_some_and(|id| handle.identity == Identity::Id(id)) && !handle.destroyed;
            init.is_complete && is_same && (!handle.ready || is_repeat)
        });
        let index = open.or_else(|| self.bind(init))?;
        let handle = &mut self.track.handles[usize::from(index)];
        handle.ready = init.is_complete;
        if !init.is_complete {
            handle.started = record;
        }
        Some(index)
    }

    fn bind(&mut self, init: &Init) -> Option<u16> {
        let child = init.split.and_then(|(parent, count, color)| {
            Some(Identity::Child { parent: self.live.get(&parent)?.handle, count, color })
        });
        self.add(
            init.pointer,
            Handle {
                identity: init.id.map(Identity::Id).or(child).unwrap_or_default(),
                position: Some(init.position),
                size: Some(init.size),
                device: init.device,
                bus_id: init.bus_id,
                starts_before_meeting: init.is_recent,
                ..Handle::default()
            },
        )
    }

    #[cold]
    fn add(&mut self, pointer: u64, handle: Handle) -> Option<u16> {
        let (size, has_init_record) = (handle.size, handle.bus_id.is_some());
        let handle = self.track.add_handle(Handle { local_id: Some(pointer), ..handle });
        self.track.gaps.tail |= handle.is_none();
        self.end_repeats();
        self.live.insert(pointer, Live { handle: handle?, size, has_init_record, has_launched: false });
        handle
    }

    pub(super) fn destroy(&mut self, pointer: u64, position: Option<Position>) {
        if let Some(live) = self.live.remove(&pointer) {
            self.end_repeats();
            let handle = &mut self.track.handles[usize::from(live.handle)];
            handle.destroyed = true;
            handle.position = handle.position.or(position.filter(|position| Some(position.0) < handle.size));
        }
    }

    /// Drops the calls so far. They were stand-ins without an `opCount`, for records that turn out to be lost.
    pub(super) fn forget_calls(&mut self) {
        self.track.gaps.head |= !self.track.calls.is_empty();
        self.track.calls.clear();
        self.track.gaps.damage.fill(0);
    }

    pub(super) fn open_group(&mut self) {
        self.group_has_call &= self.group_depth > 0;
        self.group_depth = self.group_depth.saturating_add(1);
        self.groups_are_stated = true;
    }

    pub(super) fn close_group(&mut self) {
        self.group_depth = self.group_depth.saturating_sub(1);
    }

    pub(super) fn note_damage(&mut self) {
        self.track.gaps.damage.push(self.track.calls.len() as u32);
        // The end of a group may have been lost with it.
        self.group_depth = 0;
    }

    pub(super) fn push(&mut self, record: &CallRecord, device: Option<u32>, line: u64) {
        let Some(signature) = record.signature else { return };
        let Some(handle) = self.handle_of(record, device).filter(|_| self.track.calls.len() < CALL_LIMIT) else {
            self.track.gaps.tail = true;
            return;
        };
        self.groups_are_stated |= record.queued.is_some();
        let signature = self.signatures.intern(&mut self.track, signature);
        self.append(signature, handle, record.queued > Some(0), record.launches, line);
    }

    #[inline(always)]
    fn append(&mut self, signature: u32, handle: u16, is_queued: bool, number: u32, line: u64) {
        let grouped = (self.group_depth > 0 && self.group_has_call) || is_queued;
        self.group_has_call = self.group_depth > 0;
        let place = u32::try_from(line).unwrap_or(u32::MAX);
        self.track.calls.push(Call { signature, place, number, handle, state: State::Issued, grouped });
    }

    /// What `record`, which was just pushed, was found to be.
    pub(super) fn repeatable(&self, record: &CallRecord) -> Option<Repeatable> {
        let (signature, live) = (record.signature?, self.live.get(&record.pointer)?);
        let call = self.track.calls.last().filter(|_| !self.track.gaps.tail)?;
        Some(Repeatable {
            revision: self.revision,
            count: signature.count.recorded(),
            signature: call.signature,
            handle: call.handle,
            is_queued: record.queued > Some(0),
            has_launched: (!live.has_init_record).then_some(live.has_launched),
        })
    }

    /// Adds `call` again with another `opCount` and `count`. Returns `false`, and adds nothing, if it must be parsed anew.
    #[inline(always)]
    pub(super) fn repeat(&mut self, call: &mut Repeatable, launches: u32, count: u64, line: u64) -> bool {
        let is_stale = call.revision != self.revision || call.has_launched == Some(launches == 0);
        if is_stale || self.track.calls.len() >= CALL_LIMIT {
            return false;
        }
        if call.count.is_some_and(|last| last != count) {
            let resized = Signature { count: Count::Exact(count), ..self.track.signatures[call.signature as usize] };
            (call.count, call.signature) = (Some(count), self.signatures.intern(&mut self.track, resized));
        }
        self.append(call.signature, call.handle, call.is_queued, launches, line);
        true
    }

    /// Makes every earlier [`Repeatable`] stale.
    pub(super) fn end_repeats(&mut self) {
        self.revision += 1;
    }

    fn handle_of(&mut self, record: &CallRecord, device: Option<u32>) -> Option<u16> {
        if let Some(live) = self.live.get_mut(&record.pointer) {
            if live.size.is_none() {
                (live.size, self.track.handles[usize::from(live.handle)].size) = (record.size, record.size);
            }
            // Without life-cycle records, only its size or a counter back at 0 shows that a pointer was reused.
            let is_anew = record.launches == 0 && live.has_launched && !live.has_init_record;
            if record.size.is_none_or(|size| live.size == Some(size)) && !is_anew {
                if !live.has_launched && record.launches > 0 {
                    live.has_launched = true;
                    self.revision += 1;
                }
                return Some(live.handle);
            }
        }
        self.track.gaps.head |= record.launches > 0;
        let handle = Handle { size: record.size, position: record.position, device, ready: true, ..Handle::default() };
        self.add(record.pointer, handle)
    }
}
