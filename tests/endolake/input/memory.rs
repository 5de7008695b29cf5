//! Work that cannot fit into memory ends in an error that gives a size, under `ulimit` and under a container's limit.
#![cfg(target_os = "linux")]

use super::files::zip;
use crate::safety::in_namespaces;
use crate::support::{PROGRAM, Scratch, assert_contains, finish, words};

/// No reader can tell in advance that this takes 8 GB.
const GREEDY_QUERY: &str = "SELECT array_agg(repeat('x', 8000 + value % 2)) FROM range(1000000)";

fn with_a_long_interval() -> Scratch {
    let mut scratch = Scratch::new();
    scratch.write("long.csv", "video_id,start_frame,end_frame,label\na,0,99999998,Polyp\n");
    scratch.write("labels.csv", "video_id,start_frame,end_frame,label\na,0,9,Normal\na,10,20,Polyp\n");
    // Each thread's stack counts as memory.
    ["TOKIO_WORKER_THREADS", "RAYON_NUM_THREADS"]
        .into_iter()
        .for_each(|name| scratch.set_variable(name, "2"));
    scratch.ok(&words("eval labels.csv --labels labels.csv --name e"));
    scratch
}

fn npy(kind: &str, shape: &str, values: Vec<u8>) -> Vec<u8> {
    let header = format!("{{'descr': '{kind}', 'fortran_order': False, 'shape': {shape}, }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:<117}\n").as_bytes(), &values].concat()
}

#[test]
fn a_long_text_beside_the_arrays_is_not_repeated_for_each_row() {
    let scratch = with_a_long_interval();
    let text = |length: usize| npy(&format!("<U{length}"), "()", b"x\0\0\0".repeat(length));
    let arrays = [
        (
            "score.npy",
            npy("<f4", "(200000,)", [0.25_f32, 0.75].map(f32::to_le_bytes).concat().repeat(100_000)),
        ),
        ("label.npy", npy("|i1", "(200000,)", [0, 1].repeat(100_000))),
        ("config.npy", text(40_000)),
        ("site.npy", text(1000)),
    ];
    scratch.write("p.npz", zip(&arrays));
    let done =
        scratch.run_under("ulimit -d 500000", &words("eval p.npz --by site --bootstrap 0 --format json"));
    let result = done.expect_code(0).json();
    assert_eq!(result["metrics"]["tp"], 100_000);
    assert_contains(&result["checks"].to_string(), &["`config` is one long text"]);
}

#[test]
fn a_long_interval_is_refused_at_once_with_its_size() {
    let scratch = with_a_long_interval();
    for limit in ["-d", "-v"] {
        let limits = format!("ulimit {limit} 4000000 && ulimit -t 2");
        let refused = scratch.run_under(&limits, &words("eval long.csv --labels labels.csv"));
        assert_contains(&refused.expect_code(2).stderr, &["99,999,999 frames", "needs at least", "GiB"]);
    }
}

#[test]
fn an_allocation_that_fails_is_an_error_and_no_abort() {
    let scratch = with_a_long_interval();
    let stopped = scratch.run_under("ulimit -d 500000", &["sql", GREEDY_QUERY, "--log", "json"]);
    let event: serde_json::Value = serde_json::from_str(&stopped.expect_code(2).stderr).unwrap();
    assert_contains(event["message"].as_str().unwrap(), &["does not fit into memory", "MiB in use"]);
}

#[test]
fn under_any_limit_the_work_ends_well_or_with_a_size_and_leaves_nothing_behind() {
    let mut scratch = with_a_long_interval();
    let rows = (0..50_000).map(|frame| format!("v,{frame},{},0.5\n", frame / 100 % 2));
    scratch.write("p.csv", "video,frame,label,score\n".to_owned() + &rows.collect::<String>());
    std::fs::create_dir(scratch.path("tmp")).unwrap();
    scratch.set_variable("TMPDIR", "tmp");
    let mut refusals = 0;
    for limit in (30_000..200_000).step_by(12_000) {
        let run = scratch.run_under(&format!("ulimit -d {limit}"), &words("eval p.csv --report r.html"));
        if run.code != Some(0) {
            assert_contains(&run.expect_code(2).stderr, &["does not fit into memory", "MiB"]);
            refusals += 1;
        }
        assert_eq!(std::fs::read_dir(scratch.path("tmp")).unwrap().count(), 0, "{limit}");
    }
    assert!(refusals >= 5, "{refusals}");
}

#[test]
#[ignore = "needs Linux with user namespaces, to show the program a container's limit"]
fn a_containers_limit_counts() {
    let scratch = with_a_long_interval();
    // The files by which a container tells its limit and its use are made up. No real limit is set.
    let in_container = |limit_mib: u64, used_mib: u64, arguments: &[&str]| {
        let [limit, used] = [limit_mib << 20, used_mib << 20];
        let setup = format!(
            "mount -t tmpfs none /sys/fs/cgroup && (cd /sys/fs/cgroup && echo {limit} >memory.max && \
            echo {limit} >memory.current && echo 'anon {used}' >memory.stat)"
        );
        finish(in_namespaces(&scratch, "--mount", &setup).arg(PROGRAM).args(arguments))
    };
    let refused = in_container(4096, 100, &words("eval long.csv --labels labels.csv"));
    assert_contains(
        &refused.expect_code(2).stderr,
        &["needs at least", "the container has 3.90 GiB free of 4.00 GiB"],
    );
    let stopped = in_container(600, 599, &["sql", GREEDY_QUERY]);
    assert_contains(&stopped.expect_code(2).stderr, &["needs more than", "the container has 600.00 MiB"]);
    // Here another process fills the container, and the kernel would not choose this one.
    in_container(4096, 4095, &words("eval labels.csv --labels labels.csv")).expect_code(0);
}
