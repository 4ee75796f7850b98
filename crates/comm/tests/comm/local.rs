//! The local back end, and the rules that need no library.

use std::sync::{Arc, Mutex};

use ranklens_comm::{Backend, Collective, DataType, Error, Rank, World, WorldOptions};

use crate::child::{self, options};
use crate::conformance::{self, eager, lazy};
use crate::life_cycle;

fn world(ranks: usize) -> World {
    World::open(options(Backend::Local, ranks)).unwrap()
}

#[test]
fn conforms() {
    [2, 3, 4].into_iter().for_each(|ranks| conformance::run(&world(ranks)));
}

#[test]
fn deadlines_name_the_ranks_that_never_came() {
    let world = World::open(options(Backend::Local, 3).start_timeout(life_cycle::START_TIMEOUT)).unwrap();
    assert_eq!(life_cycle::deadlines(&world), [2]);
}

#[test]
fn the_mode_is_chosen_by_priority_and_logged() {
    let print_modes = || {
        let make = |rank: &Rank| {
            rank.world_group(eager(rank).name("eager"))?;
            rank.world_group(lazy().name("lazy"))?;
            rank.world_group(eager(rank).nonblocking(false).name("off"))?;
            rank.world_group(lazy().nonblocking(true).name("on")).map(drop)
        };
        world(1).run(make).unwrap();
    };
    if child::plays(print_modes) {
        return;
    }
    let by_variable = |state| format!("{state} (set by TORCH_NCCL_USE_COMM_NONBLOCKING)");
    let defaults = ["on (the default for an eager start)", "off (the default for a lazy start)"].map(String::from);
    for (variable, [eager, lazy]) in
        [("", defaults), ("0", ["off"; 2].map(by_variable)), ("1", ["on"; 2].map(by_variable))]
    {
        let log =
            child::expect(child::alone().env("NCCL_DEBUG", "INFO").env("TORCH_NCCL_USE_COMM_NONBLOCKING", variable), 0);
        let choices: Vec<_> = log.lines().filter_map(|line| Some(line.split_once("ranklens: group ")?.1)).collect();
        let expected = [
            &format!("eager: eager start, non-blocking {eager}"),
            &format!("lazy: lazy start, non-blocking {lazy}"),
            "off: eager start, non-blocking off (set explicitly)",
            "on: lazy start, non-blocking on (set explicitly)",
        ];
        assert_eq!(choices, expected);
    }
}

#[test]
fn the_start_up_deadline_comes_from_the_environment() {
    let wait_in_vain = || match WorldOptions::from_env(Backend::Local) {
        Err(error) => println!("{error}"),
        Ok(options) => {
            let start = |rank: &Rank| if rank.index() == 0 { rank.world_group(lazy())?.barrier() } else { Ok(()) };
            println!("{}", World::open(options.ranks_per_process(4)).unwrap().run(start).unwrap_err());
        }
    };
    if child::plays(wait_in_vain) {
        return;
    }
    let with = |value| child::expect(child::alone().env("TORCH_NCCL_NONBLOCKING_TIMEOUT", value), 0);
    assert!(
        with("0.1").contains("timed out after 100 ms waiting for the start-up of group world; ranks 1-3 never came")
    );
    assert!(with("soon").contains("TORCH_NCCL_NONBLOCKING_TIMEOUT is \"soon\"; it must be a positive number"));
}

#[test]
fn a_start_can_be_aborted_midway() {
    let abort = |rank: &Rank| {
        let group = (rank.index() == 0).then(|| rank.world_group(eager(rank).nonblocking(true))).transpose()?;
        Ok::<_, Error>(group.inspect(|group| group.abort()).map(|group| group.barrier()))
    };
    assert_eq!(world(2).run(abort), Ok(vec![Some(Err(Error::Aborted("world".into()))), None]));
}

#[test]
fn ranks_that_disagree_are_told_how() {
    let disagree = |rank: &Rank| {
        rank.world_group(lazy())?
            .in_place(Collective::AllReduce, &mut rank.buffer(DataType::Int8, 1 + rank.index())?)
            .run()
    };
    let message = world(2).run(disagree).unwrap_err().to_string();
    assert!(
        message.contains("rank 0 called all_reduce of 1 int8") && message.contains("rank 1 called all_reduce of 2")
    );
}

#[test]
fn the_first_failure_ends_the_waits_of_the_others() {
    let seen = Arc::new(Mutex::new(None));
    let fail = |rank: &Rank| {
        let group = rank.world_group(lazy())?;
        group.barrier()?;
        match rank.index() {
            1 => Err(Error::Unavailable("no disk".into())),
            _ => group.barrier().inspect_err(|error| *seen.lock().unwrap() = Some(error.clone())),
        }
    };
    assert_eq!(world(2).run(fail), Err(Error::Unavailable("no disk".into())));
    assert!(matches!(*seen.lock().unwrap(), Some(Error::PeerFailed { rank: 1, .. })));
}
