//! No lookup or connection that the user did not ask for.

use std::process::Command;

use super::{files_in, in_namespaces};
use crate::models::peers::prepare;
use crate::support::{PROGRAM, Scratch, finish, words};

/// The exit status, and each system call on an internet socket, in a network that has only the loopback address.
fn traced(scratch: &Scratch, arguments: &str) -> (Option<i32>, Vec<String>) {
    let mut command = in_namespaces(scratch, "--net", "ip link set lo up");
    command.args(words("strace --follow-forks --seccomp-bpf --trace=%network --output=calls.txt"));
    // The program must set ONNX Runtime's switch itself.
    command
        .arg(PROGRAM)
        .args(words(arguments))
        .env("ORT_DISABLE_TELEMETRY", "")
        .env("HOME", scratch.path("home"));
    let finished = finish(command.env_remove("XDG_CACHE_HOME").env("NO_PROXY", "127.0.0.1"));
    assert!(scratch.path("calls.txt").exists(), "{}", finished.stderr);
    (
        finished.code,
        scratch
            .read("calls.txt")
            .lines()
            .filter(|call| call.contains("AF_INET"))
            .map(str::to_owned)
            .collect(),
    )
}

#[test]
#[ignore = "needs Python, strace and Linux with user namespaces"]
fn the_demo_an_onnx_model_and_a_report_touch_no_network() {
    if finish(Command::new("unshare").args(words("--map-root-user --net true"))).code != Some(0) {
        assert!(std::env::var_os("ENDOLAKE_CI").is_none(), "CI needs network namespaces");
        return eprintln!("skipped: this machine has no network namespaces");
    }
    let (mut scratch, _) = prepare("onnx");
    let with_tools = [scratch.variable("PATH"), std::env::var("PATH").unwrap()].join(":");
    scratch.set_variable("PATH", &with_tools);
    std::fs::create_dir(scratch.path("home")).unwrap();

    let image = files_in(&scratch, "jpg")[0].file_name().unwrap().to_str().unwrap().to_owned();
    scratch.write("scores.csv", format!("path,label,score\n{image},1,0.2\n"));

    let (_, asked_for) = traced(&scratch, "eval http://127.0.0.1:9/p.csv");
    assert!(asked_for.iter().any(|call| call.contains("connect")), "the trace shows nothing: {asked_for:?}");
    for line in [
        "demo --lake demo-lake",
        "infer --dataset d --model softmax.onnx",
        "eval scores.csv --images jpg --stills --report r.html",
    ] {
        assert_eq!(traced(&scratch, line), (Some(0), Vec::new()), "{line}");
    }
    assert_eq!(files_in(&scratch, "home"), [""; 0].map(std::path::PathBuf::from), "a device id was stored");
}
