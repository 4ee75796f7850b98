//! A scratch folder in which the program runs.

use std::fs;
use std::path::Path;

use serde_json::Value;
use tempfile::TempDir;

pub(crate) const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// The text of a file under `examples`.
pub(crate) fn example(name: &str) -> String {
    fs::read_to_string(format!("{ROOT}/examples/{name}")).unwrap()
}

/// `@` in a command stands for the folder of examples.
pub(crate) struct Folder(TempDir);

impl Folder {
    pub(crate) fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        files.iter().for_each(|(name, text)| folder.write(name, text.as_bytes()));
        folder
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn write(&self, name: &str, bytes: &[u8]) {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> String {
        String::from_utf8_lossy(&fs::read(self.path().join(name)).unwrap()).into_owned()
    }

    pub(crate) fn command(&self, command: &str) -> assert_cmd::Command {
        let mut program = assert_cmd::cargo::cargo_bin_cmd!("ranklens");
        program
            .args(command.split(' ').map(|word| word.replace('@', &format!("{ROOT}/examples"))))
            .current_dir(self.path());
        program.env_remove("WAIT_TIME_RATIO");
        program
    }

    /// A shell's command line, with the program on its path.
    pub(crate) fn shell(&self, line: &str) -> std::process::Output {
        let programs = Path::new(env!("CARGO_BIN_EXE_ranklens")).parent().unwrap();
        let path = format!("{}:{}", programs.display(), std::env::var("PATH").unwrap_or_default());
        assert_cmd::Command::new("sh").args(["-c", line]).env("PATH", path).current_dir(self.path()).output().unwrap()
    }

    /// Standard output and standard error of a command that must end with `status`.
    #[track_caller]
    pub(crate) fn run(&self, command: &str, status: i32) -> [String; 2] {
        let done = self.command(command).assert().code(status);
        [&done.get_output().stdout, &done.get_output().stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned())
    }

    #[track_caller]
    pub(crate) fn json(&self, command: &str) -> Value {
        serde_json::from_str(&self.run(&format!("{command} --json"), 0)[0]).unwrap()
    }

    #[track_caller]
    pub(crate) fn refuses(&self, command: &str, expected: &str) {
        let [_, message] = self.run(command, 2);
        assert!(message.contains(expected), "{message}");
    }
}
