//! No way of losing predictions turns a model that fails into one that passes.

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::{Scratch, words};

const VIDEOS: usize = 6;
const FRAMES: usize = 60;
/// The model fails each, by what it does in the hard videos.
const GATES: [&str; 6] = [
    "lesion_sensitivity>=0.9",
    "recall>=0.9",
    "specificity>=0.99",
    "false_events_per_video<=0.5",
    "reading_minutes<=0.055",
    "auroc>=0.99",
];

#[derive(Clone)]
struct Row {
    video: usize,
    name: String,
    frame: usize,
}

impl Row {
    fn is_lesion(&self) -> bool {
        matches!(self.frame, 10..20 | 41..44)
    }

    fn is_in_hard_video(&self) -> bool {
        self.video < VIDEOS / 2
    }

    /// In a hard video, it misses the short lesion and raises four false alarms.
    fn is_error(&self) -> bool {
        self.is_in_hard_video() && matches!(self.frame, 41..44 | 2 | 27 | 33 | 56)
    }
}

/// Each loss is aimed at the model's errors, or nothing could make it look better.
fn lose(rows: &mut Vec<Row>, random: &mut ChaCha8Rng) {
    let video = random.random_range(0..VIDEOS);
    match random.random_range(0..7) {
        0 => rows.retain(|row| !row.is_error()),
        1 => rows.retain(|row| !row.is_error() && random.random_bool(0.8)),
        2 => rows.retain(|row| !row.is_in_hard_video()),
        3 => rows.retain(|row| !row.is_in_hard_video() || (5..25).contains(&row.frame)),
        4 => rows.retain(|row| row.video != video),
        5 => rows.retain(|row| !row.is_in_hard_video() || row.frame == 12),
        _ => {
            let rename = [
                |name: &str| format!("{name}.mp4x"),
                |name: &str| name.replace('v', "v0"),
                |name: &str| format!("copy of {name}"),
            ]
            .choose(random)
            .unwrap();
            rows.iter_mut().filter(|row| row.is_in_hard_video()).for_each(|row| row.name = rename(&row.name));
        }
    }
}

/// Writes a file for each video that has a row left, and gives their names.
fn write_files(scratch: &Scratch, folder: &str, rows: &[Row]) -> String {
    let write = |rows: &[Row]| {
        let line = |row: &Row| {
            format!(
                "{},{},{}\n",
                row.name,
                row.frame,
                if row.is_lesion() != row.is_error() { 0.9 } else { 0.1 }
            )
        };
        let file = format!("{folder}/{}.csv", rows[0].video);
        scratch.write(
            &file,
            "video_id,frame_number,p_lesion\n".to_owned() + &rows.iter().map(line).collect::<String>(),
        );
        file + " "
    };
    rows.chunk_by(|a, b| a.video == b.video).map(write).collect()
}

#[test]
fn removing_rows_videos_or_files_or_renaming_videos_never_gives_a_pass() {
    let scratch = Scratch::new();
    let all: Vec<Row> = (0..VIDEOS)
        .flat_map(|video| (0..FRAMES).map(move |frame| Row { video, name: format!("v{video}"), frame }))
        .collect();
    let label = |row: &Row| {
        format!("{},{},{}\n", row.name, row.frame, if row.is_lesion() { "Polyp" } else { "Normal" })
    };
    scratch.write(
        "labels.csv",
        "video_id,frame_number,label\n".to_owned() + &all.iter().map(label).collect::<String>(),
    );
    let eval = |files: &str, gates: &str| {
        scratch.run(&words(&format!(
            "eval {files} --labels labels.csv --bootstrap 0 --format json --gate {gates}"
        )))
    };
    let whole = eval(&write_files(&scratch, "whole", &all), &GATES.join(" --gate ")).json();
    assert!(
        whole["gates"]
            .as_array()
            .unwrap()
            .iter()
            .all(|gate| gate["judged"] == true && gate["passed"] == false),
        "{}",
        whole["gates"]
    );

    let mut stopped_by_a_check = 0;
    for seed in 0..60 {
        let (random, mut rows) = (&mut ChaCha8Rng::seed_from_u64(seed), all.clone());
        (0..random.random_range(1..=3)).for_each(|_| lose(&mut rows, random));
        let gate = GATES[seed as usize % GATES.len()];
        let finished = eval(&write_files(&scratch, &seed.to_string(), &rows), gate);
        assert!(
            matches!(finished.code, Some(1 | 2)),
            "seed {seed}, {gate}: {}{}",
            finished.stdout,
            finished.stderr
        );
        stopped_by_a_check +=
            usize::from(finished.code == Some(1) && finished.json()["gates"][0]["passed"] == true);
    }
    // Otherwise the losses would be too mild to show anything.
    assert!(stopped_by_a_check >= 15, "{stopped_by_a_check}");
}
