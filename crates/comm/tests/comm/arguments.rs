//! Wrong arguments are refused before anything is issued.

use ranklens_comm::{Backend, Batch, Collective, DataType, Error, Result, World};

use crate::child::options;
use crate::conformance::lazy;

fn refused<T>(outcome: Result<T>, words: &str) {
    match outcome.err() {
        Some(Error::InvalidArgument(message)) => assert!(message.contains(words), "{message}"),
        other => panic!("{words}: {other:?}"),
    }
}

#[test]
fn a_refused_call_leaves_its_group_usable() {
    let world = World::open(options(Backend::Local, 2)).unwrap();
    let play = |rank: &ranklens_comm::Rank| {
        let (group, polled) = (rank.world_group(lazy())?, rank.world_group(lazy().nonblocking(true))?);
        let (three, mut four) = (rank.buffer(DataType::Int32, 3)?, rank.buffer(DataType::Int32, 4)?);
        refused(group.collective(Collective::AllGather, &three, &mut four).run(), "not 3 elements into 4");
        refused(group.collective(Collective::AllReduce, &rank.buffer_from(&[0f32; 4])?, &mut four).run(), "float32");
        refused(group.in_place(Collective::AllToAll, &mut four).run(), "in place");
        refused(group.in_place(Collective::AllGather, &mut rank.buffer(DataType::Int8, 3)?).run(), "equal blocks");
        refused(group.in_place(Collective::Broadcast, &mut four).root(2).run(), "root 2");
        refused(group.send(&three, usize::MAX).run(), "peer");
        refused(group.all_to_all_uneven(&three, &[usize::MAX, 4], &mut four, &[2, 2]).run(), "add up");
        refused(Batch::new([group.send(&three, 0), polled.send(&three, 0)]), "non-blocking");
        refused(group.subgroup(&[1, 1], lazy()), "different positions");
        refused(four.reshape(DataType::Float64, 3), "do not fit");
        refused(four.write_bytes(usize::MAX, &[0; 2]), "outside");
        refused(four.to_vec::<u32>(), "uint32");
        assert!(matches!(rank.buffer(DataType::Int64, usize::MAX / 9), Err(Error::OutOfMemory(_))));
        assert!(!group.is_started());
        group.barrier()
    };
    world.run(play).unwrap();
}

#[test]
fn a_world_has_a_sensible_size() {
    refused(World::open(options(Backend::Local, 0)), "1 to 8192");
    refused(World::open(options(Backend::Mpi, 129)), "128 ranks at most");
}
