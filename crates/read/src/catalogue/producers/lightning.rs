//! Lightning and its Fabric. Source: Lightning-AI/pytorch-lightning, under `src/lightning`.

use ranklens_model::{Class, End, Stage};

use crate::catalogue::row::{About, Producer, Says::*, row};

const DISTRIBUTED: &str = "fabric/utilities/distributed.py";

#[rustfmt::skip]
pub(super) const PRODUCER: Producer = Producer { name: "Lightning", rows: &[
    // The member is the rank plus one. It does not count arrivals.
    row("GLOBAL_RANK: {rank}, MEMBER: {code}/{world}", Started(Stage::Process), DISTRIBUTED, "Initializing distributed: GLOBAL_RANK: 9, MEMBER: 10/16"),
    row("Child process with PID {pid} terminated with code {status}", Exited, "fabric/strategies/launchers/subprocess_script.py", "[rank: 2] Child process with PID 877 terminated with code -9. Forcefully terminating all other processes to avoid zombies").about(About::TaggedWorker),
    row(" in Lightning, but the number of ", Failed(Class::WorldSize), "fabric/plugins/environments/slurm.py", "ValueError: You set `devices=4` in Lightning, but the number of tasks per node configured in SLURM `--ntasks-per-node=1` does not match.").raised()
        .hint("Under Slurm, Lightning needs one task for each GPU: make --ntasks-per-node equal to `devices`, and --nodes equal to `num_nodes`."),
    row("Detected KeyboardInterrupt, attempting", Ended(End::Interrupt), "pytorch/trainer/call.py", "Detected KeyboardInterrupt, attempting graceful shutdown ...").about(About::Job),
    row("Handling auto-requeue signal", Ended(End::TimeLimit), "pytorch/trainer/connectors/signal_connector.py", "Handling auto-requeue signal: 10").about(About::Job),
    row("`Trainer.fit` stopped: `max_", Finished, "pytorch/loops/fit_loop.py", "`Trainer.fit` stopped: `max_epochs=30` reached.").about(About::Job),
    row("All distributed processes registered", Progress, DISTRIBUTED, "All distributed processes registered. Starting with 16 processes"),
] };
