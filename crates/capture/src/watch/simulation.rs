//! Made-up jobs on many nodes. Heartbeats, orders and the judge are the real ones, in a real folder; ranks and time are not.

use std::time::Duration;

use super::events::Kind;
use super::judge::VerdictSource;
use super::member::Member;
use super::messages::{Condition, Identity, NodeState, RankState};
use crate::folder::{Folder, OPERATIONS};
use crate::policy::{Limits, SAMPLE_AFTER_S, STALL_S};
use crate::verdict::Verdict;

const HANG_AFTER_S: f64 = 25.0;

/// What a rank does while the job stands still.
#[derive(Clone, Copy, PartialEq)]
enum Doing {
    Waits,
    Works,
    Blocks,
    IsStopped,
}

struct Job {
    nodes: u32,
    node_size: u32,
    seconds: u32,
    is_still: fn(u32) -> bool,
    doing: fn(u32) -> Doing,
    waiting_percent: fn(u32) -> u8,
    /// Whether a node's watcher runs in this second.
    is_up: fn(u32, u32) -> bool,
    /// How fast a node's clock goes.
    clock_rate: fn(u32) -> f64,
    /// The verdict's ranks.
    blamed: Vec<u32>,
    cannot_match: bool,
    stop_after_s: Option<u64>,
}

impl Default for Job {
    fn default() -> Self {
        Self {
            nodes: 3,
            node_size: 2,
            seconds: 90,
            is_still: |second| second >= 10,
            doing: |_| Doing::Waits,
            waiting_percent: |_| 50,
            is_up: |_, _| true,
            clock_rate: |_| 1.0,
            blamed: Vec::new(),
            cannot_match: false,
            stop_after_s: None,
        }
    }
}

#[derive(Default)]
struct Outcome {
    events: Vec<(u32, Kind, Vec<u32>)>,
    /// For each second, the files that all nodes and that the busiest one read or wrote.
    operations: Vec<(usize, usize)>,
    diagnoses: usize,
    /// When the last node had heard the order to stop.
    stopped_at: Option<u32>,
}

impl Outcome {
    fn kinds(&self) -> Vec<(Kind, &[u32])> {
        self.events.iter().map(|(_, kind, ranks)| (*kind, &ranks[..])).collect()
    }
}

struct Fixed(Verdict, usize);

impl VerdictSource for Fixed {
    fn ask(&mut self, _: bool) {
        self.1 += 1;
    }

    fn answer(&mut self) -> Option<Verdict> {
        Some(self.0.clone())
    }
}

impl Job {
    fn node(&self, node: u32, issued: u64, still_s: f64, stall: Option<u64>) -> NodeState {
        let rank = |rank: u32| {
            let doing = if still_s > SAMPLE_AFTER_S { (self.doing)(rank) } else { Doing::Works };
            let condition = match doing {
                Doing::IsStopped => Condition::Stopped,
                Doing::Waits | Doing::Blocks if still_s >= SAMPLE_AFTER_S + HANG_AFTER_S => Condition::Overdue,
                _ => Condition::Active,
            };
            let waiting_percents = vec![(self.waiting_percent)(rank); 3];
            RankState { rank, joined: true, issued, condition, waits: doing == Doing::Waits, waiting_percents }
        };
        let ranks = (node * self.node_size..(node + 1) * self.node_size).map(rank).collect();
        let looked = if still_s >= STALL_S { stall } else { None };
        NodeState { world_size: self.nodes * self.node_size, attempt: 0, still_s, looked, ranks }
    }

    fn run(self) -> Outcome {
        let scratch = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap();
        let limits = Limits {
            hang_after: Duration::from_secs_f64(HANG_AFTER_S),
            stop_after: self.stop_after_s.map(Duration::from_secs),
        };
        let identity = Identity::own(None);
        let join = |node| {
            let folder = Folder::new(scratch.path(), &format!("{node:04}"));
            (Member::join(&folder, identity.clone(), limits), folder)
        };
        let mut members: Vec<_> = (0..self.nodes).map(join).collect();
        let mut verdicts =
            Fixed(Verdict { ranks: self.blamed.clone(), cannot_match: self.cannot_match, ..Verdict::default() }, 0);
        let (mut outcome, mut issued, mut moved_at) = (Outcome::default(), 0, 0);
        for second in 1..=self.seconds {
            if !(self.is_still)(second) {
                (issued, moved_at) = (issued + 1, second);
            }
            let (mut total, mut most) = (0, 0);
            for (node, (member, folder)) in (0..).zip(&mut members).filter(|(node, _)| (self.is_up)(*node, second)) {
                OPERATIONS.set(0);
                let [now, still_s] =
                    [second, second - moved_at].map(|seconds| f64::from(seconds) * (self.clock_rate)(node));
                member.listen(folder, now);
                let stall = member.record().stall.as_ref().map(|stall| stall.id);
                member.report(folder, now, self.node(node, issued, still_s, stall));
                let events = member.judge(folder, now, &mut verdicts, false);
                outcome.events.extend(events.into_iter().map(|event| (second, event.kind, event.ranks)));
                (total, most) = (total + OPERATIONS.get(), most.max(OPERATIONS.get()));
            }
            outcome.operations.push((total, most));
            if members.iter().all(|(member, _)| member.record().stop) {
                outcome.stopped_at.get_or_insert(second);
            }
        }
        Outcome { diagnoses: verdicts.1, ..outcome }
    }
}

fn rank_3(doing: Doing) -> impl Fn(u32) -> Doing {
    move |rank| if rank == 3 { doing } else { Doing::Waits }
}

#[test]
fn a_blocked_rank_is_waited_for_and_then_hangs_and_the_job_is_stopped_after_the_grace() {
    let outcome =
        Job { doing: |rank| rank_3(Doing::Blocks)(rank), blamed: vec![3], stop_after_s: Some(20), ..Job::default() }
            .run();
    assert_eq!(outcome.kinds(), [(Kind::Waiting, &[3][..]), (Kind::Hang, &[3])]);
    let (waiting_at, hang_at) = (outcome.events[0].0, outcome.events[1].0);
    assert!((16..=20).contains(&waiting_at) && (35..=40).contains(&hang_at), "{:?}", outcome.events);
    assert!(outcome.stopped_at.is_some_and(|second| (20..=22).contains(&(second - hang_at))));
}

#[test]
fn a_stopped_rank_and_a_mismatch_are_hangs_at_once() {
    let stopped = Job { doing: |rank| rank_3(Doing::IsStopped)(rank), ..Job::default() };
    for outcome in [stopped.run(), Job { blamed: vec![3], cannot_match: true, ..Job::default() }.run()] {
        assert_eq!(outcome.kinds(), [(Kind::Hang, &[3][..])]);
        assert!(outcome.events[0].0 <= 20);
    }
}

#[test]
fn a_checkpoint_is_never_a_hang_whatever_the_verdict_says() {
    for (blamed, cannot_match) in [(vec![3], false), (vec![3], true), (vec![], false), (vec![], true), (vec![1], false)]
    {
        let is_still = |second| (10..80).contains(&second);
        let job = Job { is_still, doing: |rank| rank_3(Doing::Works)(rank), stop_after_s: Some(0), ..Job::default() };
        let outcome = Job { blamed, cannot_match, ..job }.run();
        assert_eq!(Vec::from_iter(outcome.events.iter().map(|event| event.1)), [Kind::Waiting, Kind::Resumed]);
        assert_eq!(outcome.stopped_at, None);
    }
}

#[test]
fn an_idle_rank_makes_no_hang_while_another_is_at_work() {
    let doing = |rank| if rank == 0 { Doing::Works } else { rank_3(Doing::Blocks)(rank) };
    assert_eq!(Job { doing, blamed: vec![3], ..Job::default() }.run().kinds(), [(Kind::Waiting, &[3][..])]);
}

#[test]
fn nothing_is_said_of_a_pause_of_all_ranks_or_of_cuda_graphs() {
    for doing in [|_| Doing::Blocks, |_| Doing::Works, |_| Doing::IsStopped] as [fn(u32) -> Doing; 3] {
        let outcome = Job { doing, ..Job::default() }.run();
        assert!(outcome.events.is_empty() && outcome.diagnoses == 0);
    }
}

#[test]
fn ranks_that_all_wait_in_one_call_hang_with_nobody_named() {
    assert_eq!(Job::default().run().kinds(), [(Kind::Waiting, &[][..]), (Kind::Hang, &[])]);
}

#[test]
fn a_job_whose_every_step_is_long_is_soon_left_in_peace() {
    let job = Job { seconds: 300, is_still: |second| second % 15 != 0, blamed: vec![3], ..Job::default() };
    let outcome = Job { doing: |rank| rank_3(Doing::Works)(rank), ..job }.run();
    assert!(outcome.events.iter().all(|(second, ..)| *second < 35) && outcome.diagnoses <= 2, "{:?}", outcome.events);
}

#[test]
fn a_successor_of_the_judge_says_nothing_twice() {
    let job = Job { doing: |rank| rank_3(Doing::Blocks)(rank), blamed: vec![3], ..Job::default() };
    let outcome = Job { is_up: |node, second| node != 0 || second < 25, ..job }.run();
    assert_eq!(outcome.kinds(), [(Kind::Waiting, &[3][..]), (Kind::Hang, &[3])]);
}

#[test]
fn a_node_without_a_watcher_is_named_and_never_makes_a_hang() {
    for is_up in
        [|node, second| node != 0 || second < 5, |node, second| node != 2 || second < 5] as [fn(u32, u32) -> bool; 2]
    {
        let outcome = Job { is_up, stop_after_s: Some(0), ..Job::default() }.run();
        let unseen = if is_up(0, 5) { [4, 5] } else { [0, 1] };
        assert_eq!((outcome.kinds(), outcome.stopped_at), (vec![(Kind::Waiting, &unseen[..])], None));
    }
}

#[test]
fn clocks_that_differ_name_no_slow_rank_and_hide_none() {
    let job =
        || Job { nodes: 8, is_still: |_| false, clock_rate: |node| 0.9 + 0.03 * f64::from(node), ..Job::default() };
    assert!(Job { waiting_percent: |rank| 42 + (rank * 7 % 16) as u8, ..job() }.run().events.is_empty());
    let slow = Job { waiting_percent: |rank| if rank == 11 { 20 } else { 50 }, ..job() };
    assert_eq!(slow.run().kinds(), [(Kind::SlowRank, &[11][..])]);
    let long_stage = Job { waiting_percent: |rank| if rank >= 12 { 20 } else { 50 }, ..job() };
    assert!(long_stage.run().events.is_empty());
}

#[test]
fn a_thousand_nodes_swamp_neither_the_folder_nor_the_judge() {
    let doing = |rank| if rank == 7777 { Doing::Blocks } else { Doing::Waits };
    let job = Job { nodes: 1000, node_size: 8, seconds: 80, is_still: |second| second > 42, doing, ..Job::default() };
    let outcome = Job { blamed: vec![7777], ..job }.run();
    assert_eq!(outcome.kinds(), [(Kind::Waiting, &[7777][..]), (Kind::Hang, &[7777])]);
    let mean = |seconds: std::ops::Range<usize>| {
        outcome.operations[seconds.clone()].iter().map(|it| it.0).sum::<usize>() / seconds.len()
    };
    let (advancing, stalled) = (mean(2..42), mean(42..80));
    let busiest = outcome.operations.iter().map(|it| it.1).max().unwrap();
    let [waiting_s, hang_s] = [0, 1].map(|index| outcome.events[index].0 - 42);
    println!("files a second: {advancing} advancing, {stalled} stalled, {busiest} on one node");
    println!("waiting after {waiting_s} s, hang after {hang_s} s, {} diagnoses", outcome.diagnoses);
    assert!(advancing < 200 && stalled < 700 && busiest < 260 && outcome.diagnoses == 2);
    assert!(waiting_s <= 15 && hang_s <= 35);
}
