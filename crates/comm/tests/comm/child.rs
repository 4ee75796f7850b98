//! Tests that need processes of their own: this program runs the same test again, and plays the other half.

use std::process::Command;
use std::{env, thread};

use ranklens_comm::{Backend, WorldOptions};

use crate::launch;

const MARK: &str = "RANKLENS_TEST_IS_CHILD";

/// In a child, runs `body` and returns true.
pub(crate) fn plays(body: impl FnOnce()) -> bool {
    env::var_os(MARK).map(|_| body()).is_some()
}

pub(crate) fn alone() -> Command {
    Command::new(env::current_exe().unwrap())
}

pub(crate) fn under(launcher: &str, processes: usize) -> Option<Command> {
    launch::mpirun(launcher, processes, env::current_exe().unwrap())
}

/// Runs the current test through `command`, and returns what it printed.
pub(crate) fn expect(command: &mut Command, status: i32) -> String {
    let test = thread::current().name().unwrap().to_owned();
    let output = command.args(["--exact", &test, "--nocapture"]).env(MARK, "1").output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.code() == Some(status) && text.contains("running 1 test"), "{}\n{text}", output.status);
    text
}

pub(crate) fn options(backend: Backend, ranks_per_process: usize) -> WorldOptions {
    WorldOptions::from_env(backend).unwrap().ranks_per_process(ranks_per_process)
}
