//! What `probe` runs in a child process, apart from `bench`: a drill, or a start-up that overlaps other work.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::anyhow;
use ranklens_comm::{Rank, World, WorldOptions};
use ranklens_probe::{BLOCKED, Drill};
use ranklens_replay::Start;

use super::world::{BackendFlags, Init, fail, parse_timeout};
use crate::console::Console;
use crate::outcome::Outcome;

/// Internal to `probe`
#[derive(clap::Args)]
pub(crate) struct Args {
    /// The fault to plant
    #[arg(long, value_parser = parse_drill)]
    drill: Option<Drill>,
    /// The ranks of all processes together
    #[arg(long)]
    ranks: usize,
    /// The time-out of a drill, or else how long the other work takes
    #[arg(long, value_parser = parse_timeout)]
    wait: Duration,
    #[command(flatten)]
    backend: BackendFlags,
}

fn parse_drill(name: &str) -> anyhow::Result<Drill> {
    Drill::ALL.into_iter().find(|drill| drill.name() == name).ok_or_else(|| anyhow!("there is no such drill"))
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let each = self.ranks / World::launched_processes().unwrap_or(1).max(1);
        let options = WorldOptions::from_env(self.backend.backend())?.ranks_per_process(each);
        // Sharing a GPU is one of the faults, and lets the other drills run on a host that has only one.
        let world = World::open(if self.drill.is_some() { options.devices(vec![0; each.min(2)]) } else { options })?;
        let start = self.backend.start(Init::Lazy, Duration::from_secs(60));
        let play = |rank: &Rank| match self.drill {
            Some(Drill::MissingRank) if rank.index() + 1 == rank.world_size() => Ok(()),
            Some(_) => Ok(rank.world_group(start.options(rank).start_timeout(self.wait))?.barrier()?),
            None => console.print(&format!("{BLOCKED}{:.6} s\n", self.blocked(rank, start)?.as_secs_f64())),
        };
        world.run(play).map_or_else(|error| fail(&world, &error), |_| Ok(Outcome::Fine))
    }

    /// The time in making a group and in waiting until it is ready, with other work in between.
    fn blocked(&self, rank: &Rank, start: Start) -> ranklens_comm::Result<Duration> {
        let began = Instant::now();
        let group = rank.world_group(start.options(rank))?;
        let in_making = began.elapsed();
        thread::sleep(self.wait);
        let resumed = Instant::now();
        group.wait_until_ready()?;
        let blocked = in_making + resumed.elapsed();
        group.barrier().map(|()| blocked)
    }
}
