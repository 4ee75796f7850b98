//! The life cycle and the deadlines, which are the same on every back end.

use std::time::Duration;

use ranklens_comm::{Collective, DataType, Error, Rank, Reason, Result, World};

use crate::conformance::{eager, lazy};

pub(crate) fn on_every_back_end(rank: &Rank) -> Result<()> {
    a_device_makes_the_start_eager(rank)?;
    a_nonblocking_start_returns_before_the_others_come(rank)?;
    only_an_eager_child_of_an_eager_parent_is_split(rank)?;
    use_after_the_end_is_a_typed_error(rank)
}

fn a_device_makes_the_start_eager(rank: &Rank) -> Result<()> {
    let (bound, unbound) = (rank.world_group(eager(rank))?, rank.world_group(lazy())?);
    assert!(bound.mode().eager && bound.is_started());
    assert!(!unbound.mode().eager && !unbound.is_started());
    bound.barrier()?;
    unbound.barrier()?;
    assert!(unbound.is_started());
    Ok(())
}

/// Rank 0 passes a barrier in the middle of its start, and the others begin theirs only after that barrier.
fn a_nonblocking_start_returns_before_the_others_come(rank: &Rank) -> Result<()> {
    let side = rank.world_group(lazy())?;
    side.barrier()?;
    let start = || rank.world_group(eager(rank).nonblocking(true));
    let group = match rank.index() {
        0 => start().and_then(|group| side.barrier().map(|()| group))?,
        _ => side.barrier().and_then(|()| start())?,
    };
    let mut one = rank.buffer_from(&[1u32])?;
    group.in_place(Collective::AllReduce, &mut one).run()?;
    assert_eq!(one.to_vec::<u32>()?, [rank.world_size() as u32]);
    Ok(())
}

fn only_an_eager_child_of_an_eager_parent_is_split(rank: &Rank) -> Result<()> {
    let pick = |is_eager| if is_eager { eager(rank) } else { lazy() };
    for (parent_is_eager, child_is_eager) in [(true, true), (true, false), (false, true), (false, false)] {
        let parent = rank.world_group(pick(parent_is_eager).nonblocking(true))?;
        let child = parent.subgroup(&[1], pick(child_is_eager).nonblocking(false))?;
        assert_eq!(child.is_some(), rank.index() == 1);
        if let Some(child) = child {
            let mode = child.mode();
            assert_eq!((mode.split, child.is_started()), (parent_is_eager && child_is_eager, child_is_eager));
            assert_eq!((mode.nonblocking, mode.reason), (false, Reason::Explicit));
            child.barrier()?;
        }
        assert_eq!((parent.is_started(), parent.mode().nonblocking), (parent_is_eager, true));
    }
    Ok(())
}

fn use_after_the_end_is_a_typed_error(rank: &Rank) -> Result<()> {
    let (destroyed, aborted) = (rank.world_group(eager(rank).name("one"))?, rank.world_group(lazy().name("two"))?);
    destroyed.destroy()?;
    aborted.wait_until_ready()?;
    aborted.abort();
    for (group, error) in [(destroyed, Error::Destroyed("one".into())), (aborted, Error::Aborted("two".into()))] {
        assert_eq!(group.barrier(), Err(error.clone()));
        assert_eq!(group.subgroup(&[0], lazy()).err(), Some(error.clone()));
        assert_eq!(group.destroy(), Err(error));
    }
    Ok(())
}

pub(crate) const START_TIMEOUT: Duration = Duration::from_secs(3);

fn timeout(outcome: Result<()>) -> (String, Vec<usize>) {
    match outcome {
        Err(Error::Timeout { awaited, missing, .. }) => (awaited, missing),
        other => panic!("not a time-out: {other:?}"),
    }
}

/// In a world of three with [`START_TIMEOUT`], rank 2 stays away from one thing after another.
/// Returns, for rank 0, who was known to be missing from the calls.
pub(crate) fn deadlines(world: &World) -> Vec<usize> {
    let play = |rank: &Rank| {
        let short = || eager(rank).nonblocking(true).timeout(Duration::from_millis(300));
        let (side, reduced, messaged, parent) = (
            rank.world_group(lazy())?,
            rank.world_group(short())?,
            rank.world_group(short())?,
            rank.world_group(short())?,
        );
        [&reduced, &messaged, &parent, &side].iter().try_for_each(|group| group.wait_until_ready())?;
        let mut known = Vec::new();
        if rank.index() != 2 {
            let late = rank.world_group(short().name("late"))?;
            let child = parent.subgroup(&[0, 1], short())?.unwrap();

            let mut buffer = rank.buffer(DataType::Float32, 4)?;
            let awaited;
            (awaited, known) = timeout(reduced.in_place(Collective::AllReduce, &mut buffer).run());
            assert_eq!(awaited, "all_reduce of 4 float32 (sum) on group world");
            assert_eq!(buffer.to_vec::<f32>(), Err(Error::BufferLost));
            assert_eq!(reduced.barrier(), Err(Error::Aborted("world".into())));

            let outcome = messaged.recv(&mut rank.buffer(DataType::Int8, 1)?, 2).run();
            assert_eq!(timeout(outcome), ("recv of 1 int8 from rank 2 on group world".to_owned(), known.clone()));

            for (group, what) in
                [(late, "the start-up of group late"), (child, "the split of group [0,1] from group world")]
            {
                let (awaited, missing) = timeout(group.barrier());
                assert_eq!(awaited, what);
                assert!(missing == [2] || (rank.index() > 0 && missing.is_empty()), "{missing:?}");
            }
        }
        side.barrier().map(|()| known)
    };
    world.run(play).unwrap().swap_remove(0)
}
