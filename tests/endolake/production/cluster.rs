use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use serde_json::json;

use super::servers::{BUCKET, Process, S3, executor, free_address, point_at, scheduler, wait_until};
use super::{assert_usual_tables, project, tables};
use crate::evaluate::{assert_alike, synthetic_rows, write_parquet};
use crate::pipeline::{FRAMES, VIDEOS, videos_inferred};
use crate::support::{Scratch, assert_contains, words};

const INFER: &str = "infer --dataset d --model net";

#[test]
fn three_shards_do_all_the_inference_of_a_run() {
    let scratch = project();
    scratch.ok(&["run", "--until", "datasets"]);
    let shard = |index| {
        let line = format!("infer --dataset d --model net.safetensors --size 16 --shard {index}/3");
        scratch.json(&words(&line))[0]["inferred_frames"].clone()
    };
    let inferred = std::thread::scope(|scope| {
        [0, 1, 2].map(|index| scope.spawn(move || shard(index))).map(|shard| shard.join().unwrap())
    });
    assert_eq!(inferred, [2 * FRAMES, FRAMES, FRAMES]);
    assert_eq!(scratch.sql("SELECT * FROM predictions"), json!([]));

    assert!(!scratch.ok(&["run"]).stderr.contains("inferring"));
    assert_eq!(videos_inferred(&scratch), VIDEOS);
    assert_usual_tables(&tables(&scratch, &[]));
    assert_contains(&scratch.error(&words(&format!("{INFER} --shard 3/3"))), &["count from 0"]);
}

#[test]
fn two_executors_give_the_usual_tables() {
    let scratch = project();
    let (_scheduler, url) = scheduler(&scratch);
    let executors = [executor(&scratch, &url), executor(&scratch, &url)];
    scratch.ok(&["run", "--cluster", &url]);
    let tasks: usize =
        executors.iter().map(|executor| executor.messages().matches("inferring 8 frames").count()).sum();
    assert_eq!(tasks, VIDEOS);
    assert_usual_tables(&tables(&scratch, &["--cluster", &url]));
    assert_eq!(fs::read_dir(scratch.path(".endolake/jobs")).unwrap().count(), 0);

    let queries = [
        "SELECT f.split, count(*) AS n, max(p_lesion) AS p FROM frames f JOIN predictions_history USING (dataset, frame_key) GROUP BY 1 ORDER BY 1",
        "SELECT frame_key, lag(labels) OVER (PARTITION BY video_id ORDER BY frame_number) AS before FROM frames ORDER BY 1",
        "SELECT count(*) AS n FROM rejects",
        "DESCRIBE segments",
    ];
    for query in queries {
        assert_eq!(scratch.json(&["sql", query, "--cluster", &url]), scratch.sql(query), "{query}");
    }
    assert_contains(&scratch.error(&["sql", "DROP TABLE frames", "--cluster", &url]), &["read-only"]);
    scratch.write("p.csv", "video,frame,label,score\nv,1,0,0.6\nv,2,1,0.9\nv,3,1,0.2\nw,1,,0.2\n");
    assert_eq!(scratch.json(&["eval", "p.csv", "--cluster", &url]), scratch.json(&["eval", "p.csv"]));
    scratch.write("found.csv", "video,frame,x1,y1,x2,y2,conf\nv,1,0,0,0.5,0.5,0.6\nv,2,0,0,0.5,0.5,0.9\n");
    scratch.write(
        "truth.csv",
        "video,frame,label,x1,y1,x2,y2\nv,1,a,0,0,8,8\nv,2,a,8,8,16,16\nw,1,normal,,,,\n",
    );
    let of_detector = "eval found.csv --labels truth.csv --frame-size 16 --unscored missed";
    let metrics = &scratch.json(&words(&format!("{of_detector} --cluster {url}")))["metrics"];
    assert_eq!(["tp", "misplaced_frames", "tn"].map(|name| &metrics[name]), [1, 1, 1]);

    scratch.ok(&words("ingest images labels.csv --name d"));
    fs::remove_file(scratch.path("images/v2_3.png")).unwrap();
    let failure = scratch.error(&words(&format!("{INFER} --size 8 --cluster {url}")));
    assert_contains(&failure, &["an executor", "v2_3.png", "is gone"]);
}

#[test]
fn the_cases_of_sql_give_the_same_answers_on_a_cluster() {
    let scratch = Scratch::new();
    let (_scheduler, url) = scheduler(&scratch);
    let _executor = executor(&scratch, &url);
    crate::sql::run_cases(&scratch, &["--cluster", &url]);
}

#[test]
#[cfg(unix)]
fn the_video_of_a_killed_executor_goes_to_the_other() {
    let scratch = project();
    scratch.ok(&["run", "--until", "datasets"]);
    // Whoever reads this frame stops in the middle of its video.
    let (frame, kept) = (scratch.path("images/v1_3.png"), scratch.path("kept.png"));
    fs::rename(&frame, &kept).unwrap();
    scratch.pipe("images/v1_3.png");

    let (_scheduler, url) = scheduler(&scratch);
    let mut executors = [executor(&scratch, &url), executor(&scratch, &url)];
    let line = format!("infer --dataset d --model net.safetensors --size 16 --cluster {url}");
    let mut client = Process::start(&mut scratch.command(&words(&line)));
    let stuck = wait_until(
        || executors.iter().position(|executor| executor.messages().contains("`v1_0`")),
        || client.messages(),
    );
    executors[stuck].kill();
    fs::rename(&kept, &frame).unwrap();

    assert_eq!(client.exit_code(), Some(0), "{}", client.messages());
    executors[1 - stuck].wait_for("`v1_0`");
    assert!(!scratch.ok(&["run", "--cluster", &url]).stderr.contains("inferring"));
    let mut tables = tables(&scratch, &[]);
    for table in ["features", "predictions"] {
        tables.get_mut(table).unwrap().retain(|row| row["model"] == "m");
    }
    assert_usual_tables(&tables);
}

/// Synthetic predictions in `p.parquet`, which make about ten parts.
fn with_large_predictions(videos: usize, frames: usize) -> Scratch {
    let mut scratch = Scratch::new();
    write_parquet(&scratch, "p.parquet", &synthetic_rows(videos, frames, 0).1);
    scratch.set_variable("ENDOLAKE_PART_FRAMES", &(videos * frames / 10).to_string());
    scratch
}

#[test]
#[cfg(target_os = "linux")]
fn executors_read_the_frames_themselves_and_one_may_be_lost() {
    for line in ["eval p.parquet --bootstrap 50", "eval p.parquet --bootstrap 50 --name e"] {
        evaluate_and_lose_an_executor(line);
    }
}

#[cfg(target_os = "linux")]
fn evaluate_and_lose_an_executor(line: &str) {
    let scratch = with_large_predictions(20, 15_000);
    let local = scratch.json(&words(&format!("{line} --lake local")));
    let (_scheduler, url) = scheduler(&scratch);
    let mut executors = [executor(&scratch, &url), executor(&scratch, &url)];
    // A shell's count of bytes read includes those of the command that it has waited for.
    let mut shell = scratch.other_command("sh");
    shell.args(["-c", r#""$@" > result.json && cat /proc/$$/io >&2"#, "sh", env!("CARGO_BIN_EXE_endolake")]);
    let mut client = Process::start(shell.args(words(&format!("{line} --format json --cluster"))).arg(&url));
    let is_judging = |executor: &Process| executor.messages().contains("Measuring the videos");
    let doomed = wait_until(|| executors.iter().position(is_judging), || client.messages());
    executors[doomed].kill();

    assert_eq!(client.exit_code(), Some(0), "{}", client.messages());
    assert_alike(&serde_json::from_str(&scratch.read("result.json")).unwrap(), &local);
    let (read, input) = (client.wait_for("rchar: "), fs::metadata(scratch.path("p.parquet")).unwrap().len());
    assert!(20 * read.parse::<u64>().unwrap() < input, "{read} of {input}");
}

#[test]
#[ignore = "needs an S3 server"]
fn executors_read_a_buckets_parquet_and_store_the_evaluation_there() {
    let (mut scratch, s3) = (with_large_predictions(20, 3000), S3::start());
    let local = scratch.json(&words("eval p.parquet --bootstrap 50 --name e"));
    s3.upload(&scratch, "in");
    point_at(&mut scratch, &s3.address);
    let (_scheduler, url) = scheduler(&scratch);
    let executors = [executor(&scratch, &url), executor(&scratch, &url)];
    let line = format!(
        "eval s3://{BUCKET}/in/p.parquet --bootstrap 50 --name e --lake s3://{BUCKET}/lake --cluster {url}"
    );
    assert_alike(&scratch.json(&words(&line)), &local);
    assert!(executors.iter().any(|executor| executor.messages().contains("Reading the videos")));
    let query = "SELECT count(*) AS n, sum(p_lesion) AS p FROM evaluated_frames WHERE evaluation = 'e'";
    assert_alike(
        &scratch.json(&["sql", query, "--lake", &format!("s3://{BUCKET}/lake")]),
        &scratch.sql(query),
    );
}

#[test]
fn a_cluster_that_cannot_work_ends_in_an_error() {
    let mut scratch = Scratch::new();
    scratch.set_variable("ENDOLAKE_CLUSTER_WAIT", "1");
    scratch.write("p.csv", "video,frame,label,score\nv,1,0,0.6\nv,2,1,0.9\n");
    scratch.ok(&words("eval p.csv --name e"));
    scratch.ok(&words("cluster key"));
    let nowhere = free_address();
    for line in ["eval p.csv --cluster", "export metrics -o m.csv --cluster", "cluster executor --scheduler"]
    {
        assert_contains(
            &scratch.error(&words(&format!("{line} {nowhere}"))),
            &["cannot reach the scheduler", &nowhere],
        );
    }
    let (mut scheduler, url) = scheduler(&scratch);
    assert!(url.starts_with("https://127.0.0.1:"), "{url}");
    assert_contains(
        &scratch.error(&["sql", "SELECT * FROM metrics", "--cluster", &url]),
        &["has no executor"],
    );
    assert_contains(&scratch.error(&["eval", "p.csv", "--cluster", &url]), &["has no executor"]);

    scratch.set_variable("ENDOLAKE_CLUSTER_WAIT", "600");
    let mut waiting = Process::start(&mut scratch.command(&["eval", "p.csv", "--cluster", &url]));
    wait_until(
        || fs::read_dir(scratch.path(".endolake/jobs")).unwrap().nth(1).map(drop),
        || waiting.messages(),
    );
    scheduler.kill();
    assert_eq!(waiting.exit_code(), Some(2));
    waiting.wait_for("cannot reach the scheduler");
}

#[test]
fn a_result_outlasts_the_cluster_under_a_slow_reader() {
    let scratch = Scratch::new();
    let lines = (0..200_000).map(|frame| format!("v{},{frame},0.5\n", frame % 4));
    scratch.write("p.csv", "video,frame,score\n".to_owned() + &lines.collect::<String>());
    scratch.ok(&words("eval p.csv --name e"));
    let (scheduler, url) = scheduler(&scratch);
    let executor = executor(&scratch, &url);
    let query = "SELECT repeat(frame_key, 20), count(*) FROM evaluated_frames GROUP BY 1";
    let mut command = scratch.command(&["sql", query, "--cluster", &url, "--format", "csv"]);
    let mut client = command.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines();
    lines.nth(1).unwrap().unwrap();
    drop((scheduler, executor));
    assert_eq!((lines.count(), client.wait().unwrap().code()), (199_999, Some(0)));
}
