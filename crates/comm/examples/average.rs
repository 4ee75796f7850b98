//! Averages a gradient over all ranks, and passes a token round a ring.
//!
//! Run it by itself for four threads, or under `mpirun` for a rank in each process.

use ranklens_comm::{Backend, Batch, Collective, DataType, Error, GroupOptions, Rank, ReduceOp, World, WorldOptions};

fn main() -> Result<(), Error> {
    let backend = Backend::detect();
    let ranks_per_process = if backend == Backend::Local { 4 } else { 1 };
    let world = World::open(WorldOptions::from_env(backend)?.ranks_per_process(ranks_per_process))?;
    if let Err(error) = world.run(train) {
        eprintln!("error: {error}");
        world.abort(1);
    }
    Ok(())
}

fn train(rank: &Rank) -> Result<(), Error> {
    // Bound to a device, the group starts now, in the background, while the buffers are made.
    let group = rank.world_group(GroupOptions::new().device(rank.device()))?;
    let mut gradient = rank.buffer_from(&[rank.index() as f32; 3])?;
    let token = rank.buffer_from(&[rank.index() as u32])?;
    let mut received = rank.buffer(DataType::Uint32, 1)?;

    group.in_place(Collective::AllReduce, &mut gradient).reduction(ReduceOp::Avg).run()?;

    let (position, size) = (group.position(), group.size());
    let (next, previous) = ((position + 1) % size, (position + size - 1) % size);
    Batch::new([group.send(&token, next), group.recv(&mut received, previous)])?.run()?;

    println!("rank {position}: mean {:?}, token {:?}", gradient.to_vec::<f32>()?, received.to_vec::<u32>()?);
    group.destroy()
}
