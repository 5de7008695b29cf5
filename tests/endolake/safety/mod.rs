//! What the defaults promise on a machine that many share: no traffic, nothing for others to read, nothing stale.
#![cfg(target_os = "linux")]

mod changing_inputs;
mod damaged_lake;
mod outdated_reports;
mod privacy;
mod temporary;
mod traffic;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::production::servers::{Process, wait_until};
use crate::support::{Scratch, words};

/// One lesion, which is found.
const FOUND: &str = "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.9\n";
const MISSED: &str = "video,frame,label,score\nv,1,0,0.1\nv,2,1,0.2\n";

/// Runs the shell's `setup` in new namespaces, and then the command's further arguments.
pub fn in_namespaces(scratch: &Scratch, namespaces: &str, setup: &str) -> Command {
    let mut command = scratch.other_command("unshare");
    command.args(["--map-root-user", namespaces, "sh", "-c", &format!("{setup} && exec \"$@\""), "sh"]);
    command
}

/// With `p.csv`, and the folder `tmp` for temporary files.
fn with_predictions() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.write("p.csv", FOUND);
    fs::create_dir(scratch.path("tmp")).unwrap();
    scratch.set_variable("TMPDIR", scratch.path("tmp").to_str().unwrap());
    scratch
}

fn files_in(scratch: &Scratch, folder: &str) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(scratch.path(folder)).min_depth(1).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

/// An `eval --report` that has filled its temporary lake, and waits for a reader of its report.
fn waiting_eval(scratch: &Scratch, wrapper: &str) -> Process {
    if !scratch.path("pipe").exists() {
        scratch.pipe("pipe");
    }
    let manifests = || {
        let is_manifest = |file: &&PathBuf| {
            file.parent().unwrap().ends_with("manifests") && file.extension().unwrap() == "json"
        };
        files_in(scratch, "tmp").iter().filter(is_manifest).cloned().collect::<Vec<_>>()
    };
    let earlier = manifests();
    // A background job starts with SIGINT ignored.
    let mut command = scratch.other_command("env");
    command.arg("--default-signal").args(words(wrapper)).arg(crate::support::PROGRAM);
    let eval = Process::start(command.args(words("eval p.csv --report pipe")));
    wait_until(|| manifests().into_iter().find(|file| !earlier.contains(file)), || eval.messages());
    eval
}
