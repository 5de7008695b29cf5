//! A scratch folder in which to run the program, and the things that tests need from outside.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use endolake_image::{Rgb, encode_png};
use serde_json::Value;
use tempfile::TempDir;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_endolake");

pub struct Scratch {
    folder: TempDir,
    variables: Vec<(String, String)>,
}

impl Scratch {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), variables: Vec::new() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes a square PNG from a function of x and y.
    pub fn write_png(&self, name: &str, side: usize, colour: impl Fn(usize, usize) -> [u8; 3]) -> PathBuf {
        let pixels = (0..side * side).flat_map(|at| colour(at % side, at / side)).collect();
        self.write(name, encode_png(&Rgb { width: side, height: side, pixels }).unwrap())
    }

    /// A named pipe. Whoever opens it waits for the other end.
    pub fn pipe(&self, name: &str) -> PathBuf {
        finish(self.other_command("mkfifo").arg(name)).expect_code(0);
        self.path(name)
    }

    /// Gives every later command this variable.
    pub fn set_variable(&mut self, name: &str, value: &str) {
        self.variables.push((name.to_owned(), value.to_owned()));
    }

    /// As [`Self::set_variable`] last set it.
    pub fn variable(&self, name: &str) -> String {
        self.variables.iter().rfind(|(other, _)| other == name).unwrap().1.clone()
    }

    pub fn command(&self, args: &[impl AsRef<OsStr>]) -> Command {
        let mut command = self.other_command(PROGRAM);
        command.args(args);
        command
    }

    /// A program in this folder, with the default lake, a cache and a cluster key of its own, and none of the user's AWS settings.
    pub fn other_command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("AWS_")) {
            command.env_remove(name);
        }
        command.env("AWS_CONFIG_FILE", self.path("aws/config"));
        command.env("AWS_SHARED_CREDENTIALS_FILE", self.path("aws/credentials"));
        command
            .env_remove("ENDOLAKE_LAKE")
            .env_remove("ENDOLAKE_SHARE")
            .env("AWS_EC2_METADATA_DISABLED", "true")
            .env("ENDOLAKE_CLUSTER_KEY", self.path(".config/cluster.pem"))
            .env("ORT_DISABLE_TELEMETRY", "1")
            .env("ENDOLAKE_CACHE", self.path(".cache"))
            .env("RUST_BACKTRACE", "0")
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn run(&self, args: &[impl AsRef<OsStr>]) -> Finished {
        finish(&mut self.command(args))
    }

    /// Runs a command after the shell's `setup`, such as `ulimit` or `umask`.
    pub fn run_under(&self, setup: &str, args: &[&str]) -> Finished {
        let script = format!("{setup} && exec \"$0\" \"$@\"");
        finish(self.other_command("sh").args(["-c", &script, PROGRAM]).args(args))
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok(&self, args: &[impl AsRef<OsStr>]) -> Finished {
        self.run(args).expect_code(0)
    }

    /// Runs a command that must be refused, and returns its message.
    #[track_caller]
    pub fn error(&self, args: &[impl AsRef<OsStr>]) -> String {
        self.run(args).expect_code(2).stderr
    }

    /// Runs a command that must succeed, with `--format json`.
    #[track_caller]
    pub fn json(&self, args: &[impl AsRef<OsStr>]) -> Value {
        finish(self.command(args).args(["--format", "json"])).expect_code(0).json()
    }

    /// The rows of a query, as an array of objects.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Value {
        self.json(&["sql", query])
    }
}

pub struct Finished {
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn finish(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    Finished {
        code: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Finished {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error} in:\n{}", self.stdout))
    }
}

/// A command line without quotes.
pub fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// The values of one column of some rows.
pub fn column(rows: &Value, name: &str) -> Vec<Value> {
    rows.as_array().unwrap().iter().map(|row| row[name].clone()).collect()
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn assert_close(actual: &Value, expected: f64, tolerance: f64) {
    let is_close = actual.as_f64().is_some_and(|actual| (actual - expected).abs() <= tolerance);
    assert!(is_close, "{actual} is not within {tolerance} of {expected}");
}

/// The absolute path of a file or folder of the real data.
pub fn real_data(name: &str) -> String {
    let root =
        std::env::var_os("ENDOLAKE_TEST_DATA").expect("ENDOLAKE_TEST_DATA names the folder of real data");
    let path = fs::canonicalize(Path::new(&root).join(name));
    path.unwrap_or_else(|error| panic!("real data lacks {name}: {error}")).display().to_string()
}

/// A file of this repository.
pub fn project_file(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// The Python that has the peers installed.
pub fn python() -> Command {
    let python =
        std::env::var_os("ENDOLAKE_TEST_PYTHON").expect("ENDOLAKE_TEST_PYTHON names a Python with the peers");
    let mut command = Command::new(python);
    command.env("ORT_DISABLE_TELEMETRY", "1");
    command
}
