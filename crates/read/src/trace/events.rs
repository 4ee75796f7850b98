//! Keeps what is needed of a trace's events. They come in any order, so nothing is joined until all have been seen.

use std::hash::Hash;
use std::sync::Arc;

use ranklens_model::Span;
use rustc_hash::FxHashMap;

use super::arguments::{self, Arguments, Request};
use super::copies::DeviceAnnotation;
use super::groups::DistributedInfo;
use super::json;
use super::kernels::{self, Role};
use super::scan::{Event, Visitor};
use crate::micros;

/// A host thread or a device stream.
pub(super) type Lane = u64;

/// The events that matter, with times as the file has them.
#[derive(Default)]
pub(super) struct Events<'a> {
    patterns: &'a [String],
    roles: FxHashMap<Box<[u8]>, Arc<Role>>,
    distinct_arguments: FxHashMap<Arguments, Arc<Arguments>>,
    pub(super) info: DistributedInfo,
    pub(super) host: Option<String>,
    pub(super) base_time: i64,
    /// Each compute kernel with its correlation.
    pub(super) compute: Vec<(Span, Option<u64>)>,
    /// The kernels by which ROCm copies. They count as compute, unless they carry out a collective.
    pub(super) runtime_copies: Vec<(Span, Option<u64>, Lane)>,
    pub(super) device_annotations: Vec<DeviceAnnotation>,
    pub(super) kernels: Vec<Kernel>,
    pub(super) launches: Vec<Launch>,
    /// `record_param_comms`, where it has arguments.
    pub(super) recorded_calls: Vec<HostCall>,
    /// `nccl:all_reduce` and the like.
    pub(super) annotations: Vec<HostCall>,
    pub(super) gloo_calls: Vec<HostCall>,
    /// When the program asked for each of the calls that are commonly under way several at a time.
    pub(super) requests: FxHashMap<Request, Vec<i64>>,
    /// When the host ran tensor operations, by thread. They are the compute of a job without a device.
    pub(super) host_work: FxHashMap<Lane, Vec<Span>>,
    pub(super) step_marks: Vec<(Span, u32)>,
    /// Events that matter, but whose time cannot be read.
    pub(super) untimed: u64,
    /// Whether any event has a category, as those of a profiler do.
    pub(super) has_categories: bool,
}

/// A kernel that communicates.
pub(super) struct Kernel {
    pub(super) entry: u64,
    pub(super) span: Span,
    pub(super) role: Arc<Role>,
    pub(super) stream: Lane,
    pub(super) correlation: Option<u64>,
    pub(super) call: Option<(Arc<Arguments>, Option<u32>)>,
}

#[derive(Clone, Copy)]
pub(super) struct Launch {
    pub(super) correlation: u64,
    pub(super) start: i64,
    pub(super) thread: Lane,
}

pub(super) struct HostCall {
    pub(super) entry: u64,
    pub(super) span: Span,
    pub(super) thread: Lane,
    pub(super) arguments: Arc<Arguments>,
    pub(super) sequence: Option<u32>,
    /// The `External id` of an annotation of NCCL.
    pub(super) id: Option<u64>,
}

impl Visitor for Events<'_> {
    fn event(&mut self, entry: u64, event: &Event<'_>) {
        let timed = match event.category {
            b"kernel" | b"Kernel" => self.kernel(entry, event),
            b"cuda_runtime" | b"cuda_driver" | b"Runtime" => self.launch(event),
            b"cpu_op" | b"user_annotation" | b"Operator" | b"" => self.host_event(entry, event),
            b"gpu_user_annotation" if event.name.starts_with(b"nccl:") => {
                self.device_annotation(entry, event);
                Some(())
            }
            _ => Some(()),
        };
        self.has_categories |= !event.category.is_empty();
        self.untimed += u64::from(timed.is_none());
    }

    fn property(&mut self, key: &[u8], value: &[u8]) {
        match key {
            b"distributedInfo" => self.info = DistributedInfo::read(value),
            b"host_name" => self.host = json::text(value),
            b"baseTimeNanoseconds" => self.base_time = json::number(value).unwrap_or(0),
            _ => {}
        }
    }
}

fn span(event: &Event<'_>) -> Option<Span> {
    Span::checked(micros::nanoseconds(event.start)?, micros::nanoseconds(event.duration)?)
}

/// A thread's number, or a hash of its name.
fn lane(text: &[u8]) -> Lane {
    json::number(text).unwrap_or_else(|| std::hash::BuildHasher::hash_one(&rustc_hash::FxBuildHasher, text))
}

fn correlation(event: &Event<'_>) -> Option<u64> {
    // ROCm wrote 0 where it had lost track.
    json::number(json::member(event.arguments, b"correlation")?).filter(|&correlation| correlation > 0)
}

fn external_id(event: &Event<'_>) -> Option<u64> {
    json::number(json::member(event.arguments, b"External id")?)
}

fn stream(event: &Event<'_>) -> Lane {
    lane(json::member(event.arguments, b"stream").unwrap_or(event.thread))
}

/// The one copy of `key`, which is made on first sight.
fn shared<K: Hash + Eq + Clone>(copies: &mut FxHashMap<K, Arc<K>>, key: K) -> Arc<K> {
    copies.entry(key).or_insert_with_key(|key| Arc::new(key.clone())).clone()
}

impl<'a> Events<'a> {
    /// `patterns` are parts of the names of further kernels that communicate.
    pub(super) fn new(patterns: &'a [String]) -> Self {
        Self { patterns, ..Self::default() }
    }

    fn kernel(&mut self, entry: u64, event: &Event<'_>) -> Option<()> {
        let (span, correlation) = (span(event)?, correlation(event));
        if !self.roles.contains_key(event.name) {
            let role = kernels::role(&String::from_utf8_lossy(event.name), self.patterns);
            self.roles.insert(event.name.into(), Arc::new(role));
        }
        let role = &self.roles[event.name];
        if **role == Role::Compute {
            if event.name.starts_with(b"__amd_rocclr_") {
                self.runtime_copies.push((span, correlation, stream(event)));
            } else {
                self.compute.push((span, correlation));
            }
            return Some(());
        }
        let stream = stream(event);
        let call = Arguments::of_call(event.arguments);
        let call = call.map(|(arguments, sequence)| (shared(&mut self.distinct_arguments, arguments), sequence));
        self.kernels.push(Kernel { entry, span, role: role.clone(), stream, correlation, call });
        Some(())
    }

    fn device_annotation(&mut self, entry: u64, event: &Event<'_>) {
        if let Some((span, id)) = span(event).zip(external_id(event)) {
            self.device_annotations.push(DeviceAnnotation { entry, span, stream: stream(event), id });
        }
    }

    fn launch(&mut self, event: &Event<'_>) -> Option<()> {
        if event.name.windows(6).any(|word| word == b"Launch")
            && let Some(correlation) = correlation(event)
        {
            self.launches.push(Launch { correlation, start: span(event)?.start, thread: lane(event.thread) });
        }
        Some(())
    }

    fn host_event(&mut self, entry: u64, event: &Event<'_>) -> Option<()> {
        if event.name.starts_with(b"aten::") {
            return self.tensor_operation(event);
        } else if let Some(number) = event.name.strip_prefix(b"ProfilerStep#") {
            self.step_marks.push((span(event)?, json::number(number)?));
            return Some(());
        } else if matches!(event.name, b"c10d::allreduce_" | b"c10d::broadcast_") {
            if let Some(request) = arguments::request(event.name, event.arguments) {
                self.requests.entry(request).or_default().push(span(event)?.start);
            }
            return Some(());
        }
        let (calls, (arguments, sequence)) = match event.name.split_at_checked(5) {
            Some((b"gloo:", name)) => (&mut self.gloo_calls, (Arguments::of_annotation(name, event.arguments), None)),
            Some((b"nccl:", name)) => (&mut self.annotations, (Arguments::of_annotation(name, event.arguments), None)),
            _ => match (event.name == b"record_param_comms").then(|| Arguments::of_call(event.arguments)).flatten() {
                Some(call) => (&mut self.recorded_calls, call),
                None => return Some(()),
            },
        };
        let arguments = shared(&mut self.distinct_arguments, arguments);
        let id = event.name.starts_with(b"nccl:").then(|| external_id(event)).flatten();
        calls.push(HostCall { entry, span: span(event)?, thread: lane(event.thread), arguments, sequence, id });
        Some(())
    }

    fn tensor_operation(&mut self, event: &Event<'_>) -> Option<()> {
        if self.info.uses_devices() || !self.launches.is_empty() {
            return Some(());
        }
        let (span, spans) = (span(event)?, self.host_work.entry(lane(event.thread)).or_default());
        // Most operations lie within the one before.
        if spans.last().is_none_or(|last| last.hull(span) != *last) {
            spans.push(span);
        }
        Some(())
    }
}
