//! An input that changes while it is read gives one version or an error.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;

use super::{MISSED, in_namespaces, with_predictions};
use crate::input::video::ffmpeg;
use crate::production::servers::Process;
use crate::support::{PROGRAM, Scratch, assert_contains, finish, words};

const ROWS: usize = 20_000;

/// Every frame is a lesion with this score. Two such files have the same layout, so a mixture of them still parses.
fn parquet(score: f64) -> Vec<u8> {
    let columns: [(&str, ArrayRef); 2] = [
        ("label", Arc::new(Int64Array::from_value(1, ROWS))),
        ("score", Arc::new(Float64Array::from_value(score, ROWS))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let properties = WriterProperties::builder().set_max_row_group_row_count(Some(50)).build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

/// Evaluates `input` a few times, while `replace` keeps putting a good and a bad model there in turn.
fn assert_never_mixed(scratch: &Scratch, input: &str, rows: usize, replace: impl Fn(&[u8]) + Sync) {
    let (versions, is_over) = ([parquet(0.9), parquet(0.1)], AtomicBool::new(false));
    replace(&versions[0]);
    let line = format!("eval {input} --bootstrap 0 --format json");
    assert_eq!(scratch.ok(&words(&line)).json()["metrics"]["tp"], rows);
    let runs = std::thread::scope(|scope| {
        scope.spawn(|| {
            for version in versions.iter().cycle().take_while(|_| !is_over.load(Ordering::Relaxed)) {
                replace(version);
                std::thread::sleep(Duration::from_millis(10));
            }
        });
        let runs = [(); 5].map(|()| scratch.run(&words(&line)));
        is_over.store(true, Ordering::Relaxed);
        runs
    });
    for run in runs {
        match run.code {
            Some(0) => assert!(
                [0, rows as u64].contains(&run.json()["metrics"]["tp"].as_u64().unwrap()),
                "a mixture"
            ),
            _ => assert_contains(&run.expect_code(2).stderr, &["changed while"]),
        }
    }
}

#[test]
fn a_parquet_file_or_folder_never_gives_a_mixture_of_two_models() {
    let scratch = Scratch::new();
    assert_never_mixed(&scratch, "p.parquet", ROWS, |bytes| {
        fs::rename(scratch.write("new.parquet", bytes), scratch.path("p.parquet")).unwrap()
    });
    assert_never_mixed(&scratch, "p.parquet", ROWS, |bytes| {
        fs::File::options().write(true).open(scratch.path("p.parquet")).unwrap().write_all(bytes).unwrap()
    });
    assert_never_mixed(&scratch, "parts", 3 * ROWS, |bytes| {
        let folder = endolake_io::hash::sha256(bytes);
        if !scratch.path(&folder).exists() {
            (0..3).for_each(|part| _ = scratch.write(&format!("{folder}/part-{part}.parquet"), bytes));
        }
        std::os::unix::fs::symlink(folder, scratch.path("link")).unwrap();
        fs::rename(scratch.path("link"), scratch.path("parts")).unwrap();
    });
}

#[test]
fn a_file_that_is_replaced_before_the_next_is_read_is_an_error() {
    let scratch = with_predictions();
    let second = scratch.pipe("second.csv");
    let mut eval = Process::start(&mut scratch.command(&words("eval p.csv second.csv")));
    let mut pipe = fs::File::create(second).unwrap();
    fs::rename(scratch.write("new.csv", MISSED), scratch.path("p.csv")).unwrap();
    pipe.write_all(MISSED.replace("v,", "w,").as_bytes()).unwrap();
    drop(pipe);
    assert_eq!(eval.exit_code(), Some(2));
    eval.wait_for("p.csv: it changed while it was read");
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_video_that_is_replaced_after_it_was_hashed_leaves_nothing_in_the_lake() {
    let scratch = crate::production::project();
    for (colour, name) in [("red", "red.mkv"), ("blue", "blue.mkv")] {
        ffmpeg(&scratch, &format!("-f lavfi -i color={colour}:s=16x16 -frames:v 4 -c:v ffv1 {name}"));
    }
    // This ffmpeg swaps the video just before it decodes.
    let path = std::env::var("PATH").unwrap();
    let script = "#!/bin/sh\ncase \"$*\" in *image2pipe*) cp blue.mkv v.mkv;; esac\nPATH=${PATH#*:} exec ffmpeg \"$@\"\n";
    fs::set_permissions(scratch.write("bin/ffmpeg", script), fs::Permissions::from_mode(0o755)).unwrap();
    let swapping = format!("{}:{path}", scratch.path("bin").display());

    let restore = || fs::copy(scratch.path("red.mkv"), scratch.path("v.mkv")).unwrap();
    let infer = "infer --dataset v --model net.safetensors --size 16";
    for line in ["ingest v.mkv --name v --on-bad-frame skip", infer] {
        restore();
        let swapped = finish(scratch.command(&words(line)).env("PATH", &swapping));
        assert_contains(&swapped.expect_code(2).stderr, &["v.mkv", "changed while it was read"]);
        restore();
        scratch.ok(&words("ingest v.mkv --name v"));
    }
    assert_eq!(scratch.json(&words(infer))[0]["inferred_frames"], 4);
}

#[test]
#[ignore = "needs ffmpeg, and Linux with user namespaces to mount a small disk"]
fn a_cut_video_is_refused_when_the_temporary_folder_is_full() {
    let scratch = with_predictions();
    ffmpeg(&scratch, "-f lavfi -i testsrc=s=64x64 -frames:v 40 -c:v ffv1 v.mkv");
    let ingest = || {
        let full = "mount -t tmpfs -o size=4k none tmp && head -c 4096 /dev/zero >tmp/filler";
        finish(in_namespaces(&scratch, "--mount", full).arg(PROGRAM).args(words("ingest v.mkv --name d")))
    };
    ingest().expect_code(0);
    let whole = fs::read(scratch.path("v.mkv")).unwrap();
    scratch.write("v.mkv", &whole[..whole.len() / 2]);
    assert_contains(&ingest().expect_code(2).stderr, &["cut short"]);
}
