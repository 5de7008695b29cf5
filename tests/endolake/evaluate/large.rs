//! Inputs that are read and judged a few videos at a time. `ENDOLAKE_PART_FRAMES` makes small ones count as large.

use std::fs::File;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use crate::support::{Scratch, assert_close, assert_contains, words};

const HEADER: &str = "video_id,frame_number,label,patient_id,Normal,Polyp,Ulcer\n";

/// Rows under [`HEADER`]. The first videos have no ulcer, and the last spells `polyp` in its own way.
pub fn synthetic_rows(videos: usize, frames: usize, seed: u64) -> (&'static str, Vec<String>) {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let row = |(video, frame): (usize, usize)| {
        let class = match (frame + 37 * video) % 500 {
            0..30 => 1,
            200..215 if video > 5 => 2,
            _ => 0,
        };
        let odds =
            [0, 1, 2].map(|own| (3.0 * random.random::<f64>() + if own == class { 3.3 } else { 0.0 }).exp());
        let scores = odds.iter().map(|own| own / odds.iter().sum::<f64>()).join(",");
        let label = ["Normal", if video + 1 == videos { "polyp" } else { "Polyp" }, "Ulcer"][class];
        format!("v{video},{frame},{label},p{},{scores}\n", video % 7)
    };
    (HEADER, (0..videos).cartesian_product(0..frames).map(row).collect())
}

pub fn write_parquet(scratch: &Scratch, name: &str, rows: &[String]) {
    let column = |(index, header): (usize, &'static str)| {
        let cells = StringArray::from_iter_values(
            rows.iter().map(|row| row.trim_end().split(',').nth(index).unwrap()),
        );
        let kinds = [DataType::Utf8, DataType::Int64, DataType::Utf8, DataType::Utf8];
        (header, cast(&cells, kinds.get(index).unwrap_or(&DataType::Float64)).unwrap())
    };
    let batch = RecordBatch::try_from_iter(HEADER.trim_end().split(',').enumerate().map(column)).unwrap();
    let mut writer =
        ArrowWriter::try_new(File::create(scratch.path(name)).unwrap(), batch.schema(), None).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
}

#[track_caller]
pub fn assert_alike(actual: &Value, expected: &Value) {
    match (actual, expected) {
        (Value::Object(actual), Value::Object(expected)) => {
            assert_eq!(actual.keys().collect_vec(), expected.keys().collect_vec());
            actual
                .values()
                .zip(expected.values())
                .for_each(|(actual, expected)| assert_alike(actual, expected));
        }
        (Value::Array(actual), Value::Array(expected)) => {
            actual.iter().zip_eq(expected).for_each(|(actual, expected)| assert_alike(actual, expected));
        }
        (_, Value::Number(number)) => assert_close(actual, number.as_f64().unwrap(), 1e-9),
        _ => assert_eq!(actual, expected),
    }
}

/// One that reads its files whole, and one that reads about 600 frames at a time.
fn whole_and_parted() -> [Scratch; 2] {
    let mut parted = Scratch::new();
    parted.set_variable("ENDOLAKE_PART_FRAMES", "600");
    [Scratch::new(), parted]
}

fn columns(row: &str, kept: &[usize]) -> String {
    let cells = row.trim_end().split(',').collect_vec();
    kept.iter().map(|column| cells[*column]).join(",") + "\n"
}

fn write_inputs(scratch: &Scratch) {
    let (header, mut rows) = synthetic_rows(12, 300, 0);
    let table = |rows: &[String], kept: &[usize]| {
        columns(header, kept) + &rows.iter().map(|row| columns(row, kept)).join("")
    };
    scratch.write("sorted.csv", header.to_owned() + &rows.concat());
    write_parquet(scratch, "sorted.parquet", &rows);
    for (video, rows) in rows.chunks(300).enumerate() {
        scratch.write(&format!("by_video/v{video}.csv"), table(rows, &[1, 2, 3, 4, 5, 6]));
    }
    scratch.write("scores.csv", table(&rows[..3300], &[0, 1, 4, 5, 6]));
    rows.shuffle(&mut ChaCha8Rng::seed_from_u64(1));
    scratch.write("shuffled.csv", header.to_owned() + &rows.concat());
    scratch.write("labels.csv", table(&rows, &[0, 1, 2, 3]));
    write_parquet(scratch, "shuffled.parquet", &rows);
}

#[test]
fn files_in_any_order_give_in_shards_what_they_give_whole() {
    let scratches = whole_and_parted();
    scratches.iter().for_each(write_inputs);
    for input in [
        "sorted.csv",
        "shuffled.csv",
        "sorted.parquet",
        "shuffled.parquet",
        "by_video",
        "scores.csv --labels labels.csv",
    ] {
        let line = format!("eval {input} --by patient_id --bootstrap 50 --format json");
        let [whole, parted] = scratches.each_ref().map(|scratch| scratch.ok(&words(&line)));
        assert!(
            parted.stderr.contains("groups of whole videos") && !whole.stderr.contains("groups of"),
            "{input}"
        );
        // Each group of videos notes that its files are named after them.
        let parted = parted.stdout.replace(" (the first of 6 such cases)", "");
        assert_alike(&serde_json::from_str(&parted).unwrap(), &whole.json());
    }
}

#[test]
fn storing_fitting_comparing_and_recutting_give_in_parts_what_they_give_whole() {
    let results = whole_and_parted().map(|scratch| {
        for (name, seed) in [("old", 1), ("new", 2)] {
            let (header, rows) = synthetic_rows(12, 300, seed);
            scratch.write(&format!("{name}.csv"), header.to_owned() + &rows.concat());
            scratch.ok(&words(&format!("eval {name}.csv --name {name} --bootstrap 50")));
        }
        let mut results = vec![scratch.json(&words("compare old new --bootstrap 50"))["metrics"].clone()];
        scratch.ok(&words("fit old.csv --name rule --temperature --smooth --threshold f1"));
        for table in
            ["fits", "recut('new', 0.7, 5)", "lesions", "events", "froc", "sweep", "evaluated_frames"]
        {
            let mut rows = scratch.sql(&format!("SELECT * FROM {table}")).as_array().unwrap().clone();
            rows.sort_by_cached_key(|row| {
                ["evaluation", "finding", "video_id", "first_frame", "frame_number"]
                    .map(|key| row[key].to_string())
            });
            assert!(!rows.is_empty(), "{table}");
            results.push(rows.into());
        }
        Value::from(results)
    });
    assert_alike(&results[1], &results[0]);
}

#[test]
fn a_dataset_is_the_same_in_shards_as_whole() {
    let [whole, parted] = whole_and_parted().map(|scratch| {
        write_inputs(&scratch);
        scratch.write(
            "sites.csv",
            "video_id,site\n".to_owned()
                + &(0..12).map(|video| format!("v{video},{}\n", ["north", "south"][video % 2])).join(""),
        );
        scratch.write("mend.csv", "video_id,frame_number,label\nv0,250,ulcer\nv9,1,Blood\n");
        let stored = scratch.ok(&words("ingest labels.csv sites.csv --corrections mend.csv --name d"));
        let files = scratch.json(&words("tables frames --files"));
        let files = files.as_array().unwrap().iter().filter(|file| file["name"] == "d").count();
        (files, stored.stdout, scratch.sql("SELECT * FROM frames WHERE dataset = 'd' ORDER BY frame_key"))
    });
    assert_eq!([whole.0, parted.0], [1, 6]);
    assert_eq!((parted.1, parted.2), (whole.1, whole.2));
}

#[test]
fn patients_that_no_one_shard_shows_are_still_noticed() {
    let [_, scratch] = whole_and_parted();
    let (header, rows) = synthetic_rows(14, 300, 0);
    scratch.write("p.csv", header.replace("patient_id", "pid") + &rows.concat());
    scratch.write(
        "l.csv",
        "video_id,frame_number,label,pid\n".to_owned()
            + &rows.iter().map(|row| columns(row, &[0, 1, 2, 3])).join(""),
    );
    for line in ["eval p.csv", "ingest l.csv --name d"] {
        assert_contains(&scratch.error(&words(line)), &["videos that share a `pid`"]);
    }
}

#[test]
fn a_doubt_about_the_whole_file_is_settled_on_the_whole_file() {
    type Cells = fn(usize, usize) -> (&'static str, f64);
    let cases: [(&str, Cells, Option<&str>); 5] = [
        // One video in thirty has lost its labels, and in the next case five have none.
        (
            "p_lesion",
            |video, frame| {
                (if video == 3 { "" } else { ["Polyp", "Normal"][frame.min(1)] }, 0.9 / (frame + 1) as f64)
            },
            Some("(200 in all)"),
        ),
        (
            "p_lesion",
            |video, frame| {
                (
                    if video < 5 || frame == 9 { "" } else { ["Polyp", "Normal"][frame.min(1)] },
                    0.9 / (frame + 1) as f64,
                )
            },
            None,
        ),
        // No group of videos has both kinds of frame.
        (
            "logit",
            |video, frame| {
                (["Polyp", "Normal"][video / 15], 90.0 - 3.0 * video as f64 + frame as f64 / 100.0)
            },
            Some("one sign"),
        ),
        (
            "score",
            |video, frame| (["Polyp", "Ulcer", "Normal"][video / 10], if frame == 0 { 0.35 } else { 0.9 }),
            Some("below 1/3"),
        ),
        // Only the first videos never score below a half.
        (
            "score",
            |video, frame| {
                (
                    ["Polyp", "Normal"][frame.min(1)],
                    if video < 4 { 0.99 - frame as f64 / 1e3 } else { 0.99 / (frame + 1) as f64 },
                )
            },
            None,
        ),
    ];
    for (column, cells, seen) in cases {
        let row = |(video, frame)| {
            format!("v{video},{frame},{},{}\n", cells(video, frame).0, cells(video, frame).1)
        };
        let rows = (0..30).cartesian_product(0..200).map(row).join("");
        let [whole, parted] = whole_and_parted().map(|scratch| {
            scratch.write("p.csv", format!("video_id,frame_number,label,{column}\n{rows}"));
            let result = scratch.ok(&words("eval p.csv --bootstrap 0 --format json"));
            (result.stderr.contains("groups of whole videos"), result.json()["checks"].clone())
        });
        assert_eq!(parted, (true, whole.1.clone()), "{seen:?}");
        assert!(seen.is_none_or(|seen| whole.1.to_string().contains(seen)), "{}", whole.1);
    }
}

#[test]
fn a_gate_on_each_video_leaves_the_manifests_small() {
    let scratch = Scratch::new();
    let (header, rows) = synthetic_rows(300, 4, 0);
    scratch.write("p.csv", header.to_owned() + &rows.concat());
    scratch.ok(&words("eval p.csv --name e --gate reading_minutes[video_id=*]<=1"));
    let files = walkdir::WalkDir::new(scratch.path(".endolake")).into_iter().map(Result::unwrap);
    let manifests = files.filter(|file| file.path().extension() == Some("json".as_ref()));
    // With its metrics, a video takes about 20 KB.
    assert!(manifests.map(|file| file.metadata().unwrap().len()).max().unwrap() < 300_000);
    assert_eq!(
        scratch.json(&words("eval p.csv --name e --by video_id"))["groups"].as_array().unwrap().len(),
        300
    );
}

#[test]
#[cfg(unix)]
fn overlapping_intervals_take_the_memory_of_their_frames() {
    let scratch = Scratch::new();
    // Pair by pair, these would hold 1.2 billion frames.
    let nested = |last: &dyn Fn(usize) -> String| {
        (0..20_000).map(|index| format!("v,{index},{},{}\n", 79_999 - index, last(index))).join("")
    };
    scratch.write(
        "p.csv",
        "video_id,start_frame,end_frame,score\n".to_owned()
            + &nested(&|index| (index as f64 / 20_000.0).to_string()),
    );
    scratch.write(
        "l.csv",
        "video_id,start_frame,end_frame,label\nv,80000,80009,Normal\n".to_owned()
            + &nested(&|_| "Polyp".to_owned()),
    );
    let result = scratch.run_under(
        "ulimit -d 2097152",
        &words("eval p.csv --labels l.csv --tolerance 1000000 --format json"),
    );
    // The interval from 10,000 to 69,999 is the widest with a score of 0.5.
    let metrics = &result.expect_code(0).json()["metrics"];
    assert_eq!(json!([metrics["tp"], metrics["fn"], metrics["tn"]]), json!([60_000, 20_000, 10]));
}
