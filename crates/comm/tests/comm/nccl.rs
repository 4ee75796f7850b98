//! The NCCL back end: on the stand-in, on NVIDIA's library without a GPU, and on real GPUs where there are some.

use std::env;
use std::time::Duration;

use ranklens_comm::{Backend, Error, Rank, World};

use crate::child::{self, options};
use crate::conformance::{self, eager, lazy};
use crate::launch::{self, StandIn};
use crate::{life_cycle, real_parts};

fn world(ranks: usize) -> World {
    World::open(options(Backend::Nccl, ranks)).unwrap()
}

/// In a child, plays `body`. In the test itself, builds the stand-in for the children.
fn stand_in(runtime: &str, body: impl FnOnce()) -> Option<StandIn> {
    if child::plays(body) { None } else { StandIn::build(runtime) }
}

#[test]
fn real_gpus_conform() {
    let Some(gpus) = real_parts::find("gpu", env::var("RANKLENS_TEST_GPUS").ok()) else { return };
    let gpus = gpus.parse().ok().filter(|&gpus| gpus >= 2).expect("RANKLENS_TEST_GPUS is a number from 2");
    conformance::run(&world(gpus));
}

#[test]
fn the_stand_in_conforms() {
    let Some(stand_in) = stand_in("CUDA", || conformance::run(&world(3))) else { return };
    child::expect(stand_in.serve(&mut child::alone()), 0);
}

#[test]
fn the_stand_in_conforms_as_rccl_across_processes() {
    let suite = || {
        assert_eq!(Backend::detect(), Backend::Nccl);
        let world = world(2);
        assert!(world.library().starts_with("RCCL 2."));
        assert_eq!(world.places().iter().map(|place| place.device).collect::<Vec<_>>(), [0, 1, 2, 3]);
        conformance::run(&world);
    };
    let Some((stand_in, mut command)) = stand_in("HIP", suite).zip(child::under("openmpi", 2)) else { return };
    child::expect(stand_in.serve(&mut command), 0);
}

#[test]
fn waits_end_in_typed_errors() {
    let suite = || {
        let world = World::open(options(Backend::Nccl, 3).start_timeout(life_cycle::START_TIMEOUT)).unwrap();
        assert!(life_cycle::deadlines(&world).is_empty());
    };
    let Some(stand_in) = stand_in("CUDA", suite) else { return };
    child::expect(stand_in.serve(&mut child::alone()), 0);
}

#[test]
fn the_version_decides_the_mode_and_outsiders_have_no_colour() {
    let subgroup = || {
        let play = |rank: &Rank| {
            let parent = rank.world_group(eager(rank))?;
            parent.subgroup(&[1], eager(rank).nonblocking(true))?.map_or(Ok(()), |child| child.barrier())
        };
        world(2).run(play).unwrap();
    };
    let Some(stand_in) = stand_in("CUDA", subgroup) else { return };
    let too_old = "off (the library is too old for it)";
    for (version, parent, child, splits) in [
        ("22703", "on (the default for an eager start)", "on (set explicitly)", true),
        ("22602", "off (NCCL 2.26 can hang in it)", "on (set explicitly)", true),
        ("21701", "on (the default for an eager start)", "on (set explicitly)", false),
        ("21304", too_old, too_old, false),
        ("2708", too_old, too_old, false),
    ] {
        let log = child::expect(
            stand_in.serve(&mut child::alone()).env("STAND_IN_VERSION", version).env("NCCL_DEBUG", "INFO"),
            0,
        );
        let start = if splits { "eager start by a split" } else { "eager start" };
        assert!(log.contains(&format!("group world: eager start, non-blocking {parent}")), "{version}\n{log}");
        assert!(log.contains(&format!("group [1]: {start}, non-blocking {child}")), "{version}\n{log}");
        assert_eq!(log.matches("split with colour -1").count(), usize::from(splits), "{version}");
        assert_eq!(log.contains("stand-in: blocking 1"), parent.starts_with("off"), "{version}");
        assert_eq!(log.matches("stand-in: destroyed").count(), 3, "{version}");
    }
}

#[test]
fn the_watchdog_ends_a_blocking_start_and_names_the_absent() {
    let hang = || {
        let world = World::open(options(Backend::Nccl, 3).start_timeout(Duration::from_secs(1))).unwrap();
        world.run(|rank| if rank.index() == 1 { Ok(()) } else { rank.world_group(lazy())?.barrier() }).unwrap();
    };
    let Some(stand_in) = stand_in("CUDA", hang) else { return };
    let text = child::expect(stand_in.serve(&mut child::alone()), 1);
    assert!(
        text.contains("error: timed out after 1 s waiting for the start-up of group world; rank 1 never came"),
        "{text}"
    );
}

#[test]
fn too_few_gpus_and_a_shared_one_are_errors() {
    let open = || {
        assert!(
            World::open(options(Backend::Nccl, 9)).err().unwrap().to_string().contains("needs a GPU, and it sees 8")
        );
        let world = World::open(options(Backend::Nccl, 2).devices(vec![3, 3])).unwrap();
        let error = world.run(|rank| rank.world_group(eager(rank))?.barrier()).unwrap_err();
        assert!(
            matches!(&error, Error::Library { code: 5, message, .. } if message.contains("Duplicate GPU")),
            "{error}"
        );
    };
    let Some(stand_in) = stand_in("CUDA", open) else { return };
    child::expect(stand_in.serve(&mut child::alone()), 0);
}

/// The runtime is the stand-in, so the real library gets as far as its own first call into CUDA.
#[test]
fn the_real_library_loads_makes_an_id_and_reports_its_errors() {
    let start = || {
        let world = world(1);
        let outcome = world.run(|rank| rank.world_group(eager(rank))?.wait_until_ready());
        println!("{}: {}", world.library(), outcome.map_or_else(|error| error.to_string(), |_| "started".to_owned()));
    };
    let Some(stand_in) = stand_in("CUDA", start) else { return };
    let run = |variable: &str, value: &str| {
        let library = launch::nccl_wheel().unwrap().join("lib/libnccl.so.2");
        let mut command = child::alone();
        stand_in.serve(&mut command).env("RANKLENS_NCCL_LIBRARY", library).env("CUDA_VISIBLE_DEVICES", "");
        child::expect(command.env(variable, value), 0)
    };
    let text = run("NCCL_DEBUG", "WARN");
    assert!(
        text.contains("NCCL 2.") && text.contains("ncclCommInitRankConfig failed with code 1: unhandled cuda error"),
        "{text}"
    );
    let text = run("NCCL_COMM_ID", ":1");
    assert!(text.contains("ncclGetUniqueId failed with code 4") && text.contains("Invalid NCCL_COMM_ID"), "{text}");
    let text = run("NCCL_SOCKET_IFNAME", "=no-such-interface");
    assert!(text.contains("ncclGetUniqueId failed") && text.contains("no socket interface found"), "{text}");
}
