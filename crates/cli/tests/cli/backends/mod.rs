//! The commands that run on a back end.

mod bench;
#[path = "../../../../comm/tests/comm/launch.rs"]
mod launch;
mod probe;
#[path = "../../../../comm/tests/comm/real_parts.rs"]
mod real_parts;
mod replay;

use std::process::Command;

use serde_json::Value;

const PROGRAM: &str = env!("CARGO_BIN_EXE_ranklens");

fn alone() -> Command {
    Command::new(PROGRAM)
}

/// The program under each launcher that is installed.
fn launched(processes: usize) -> impl Iterator<Item = Command> {
    ["openmpi", "mpich"].into_iter().filter_map(move |launcher| launch::mpirun(launcher, processes, PROGRAM))
}

struct Printed {
    out: String,
    err: String,
}

impl Printed {
    /// A launcher may add words of its own after a failure.
    fn json(&self) -> Value {
        let objects: Vec<_> = self.out.lines().filter(|line| line.starts_with('{')).collect();
        assert_eq!(objects.len(), 1, "{}", self.out);
        serde_json::from_str(objects[0]).unwrap()
    }
}

/// Runs `command` from the repository's root with further `words`, and requires its exit status.
#[track_caller]
fn run(command: &mut Command, words: &str, status: i32) -> Printed {
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let output = command.args(words.split_whitespace()).current_dir(root).output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert_eq!(output.status.code(), Some(status), "{words}\n{out}\n{err}");
    Printed { out, err }
}

/// The rows of a CSV file, each as the values of its `columns`.
fn columns(path: &std::path::Path, columns: &[&str]) -> Vec<Vec<String>> {
    let mut reader = csv::Reader::from_path(path).unwrap();
    let header = reader.headers().unwrap().clone();
    let indices: Vec<_> =
        columns.iter().map(|column| header.iter().position(|name| name == *column).expect(column)).collect();
    reader.records().map(|row| indices.iter().map(|&index| row.as_ref().unwrap()[index].to_owned()).collect()).collect()
}
