//! The recommended gates: one set wherever it stands, which tells synthetic models apart on Galar's real labels.

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Int64Array, RecordBatch, StringArray};
use flate2::read::GzDecoder;
use itertools::Itertools;
use parquet::arrow::ArrowWriter;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use crate::evaluate::GALAR_FINDINGS as FINDINGS;
use crate::support::{Scratch, project_file, real_data};

/// The first list of gates after `start`.
fn gates_in(file: &str, start: &str) -> Vec<String> {
    let text = std::fs::read_to_string(project_file(file)).unwrap();
    let list = text.split_once(start).unwrap().1.split_once("\n]").unwrap().0;
    list.split('"').skip(1).step_by(2).map(str::to_owned).collect()
}

fn recommended() -> Vec<String> {
    gates_in("pipelines/template.toml", "\ngates = [")
}

#[test]
fn one_set_serves_init_the_nightly_pipeline_and_the_manual() {
    assert_eq!(gates_in("docs/tutorial.md", "GATES = ["), recommended());
    let nightly = [recommended(), gates_in("docs/tutorial.md", "NON_INFERIORITY = [")].concat();
    assert_eq!(gates_in("pipelines/nightly.toml", "gates = ["), nightly);
    assert_eq!(gates_in("docs/releases.md", "gates = ["), nightly);
    let manual = std::fs::read_to_string(project_file("docs/study.md")).unwrap();
    nightly.iter().for_each(|gate| assert!(manual.contains(&format!("`{gate}`")), "{gate}"));
}

/// For each finding, whether each frame has it, or alerts for it.
type Tracks = [Vec<bool>; FINDINGS.len()];

fn galar() -> Vec<(String, i64, Tracks)> {
    let truth: Value = serde_json::from_reader(std::io::BufReader::new(GzDecoder::new(
        File::open(real_data("galar/truth.json.gz")).unwrap(),
    )))
    .unwrap();
    let video = |video: &Value| {
        let (events, frame) =
            (video["events"].as_array().unwrap(), |event: &Value, end: &str| event[end].as_i64().unwrap());
        let track = |finding: &str| {
            let has = |event: &Value| event["label"].as_array().unwrap().iter().any(|label| label == finding);
            events
                .iter()
                .map(|event| vec![has(event); (frame(event, "end") - frame(event, "start") + 1) as usize])
                .concat()
        };
        (video["video_id"].to_string().replace('"', ""), frame(&events[0], "start"), FINDINGS.map(track))
    };
    truth["videos"].as_array().unwrap().iter().map(video).collect()
}

fn any(tracks: &Tracks) -> Vec<bool> {
    let mut any = tracks[0].clone();
    tracks.iter().for_each(|track| track.iter().positions(|has| *has).for_each(|frame| any[frame] = true));
    any
}

/// Gives `change` each run of frames that have something.
fn each_run(track: &mut [bool], mut change: impl FnMut(&mut [bool])) {
    track.chunk_by_mut(|a, b| a == b).filter(|run| run[0]).for_each(&mut change);
}

/// It misses one lesion in twenty, drops one frame in fifty, and has twenty false events in a video of usual length.
fn good(truth: &Tracks, random: &mut ChaCha8Rng) -> Tracks {
    let mut alerts = truth.clone();
    for track in &mut alerts {
        each_run(track, |run| {
            let is_found = random.random_bool(0.95);
            run.iter_mut().for_each(|alert| *alert = is_found && random.random_bool(0.98));
        });
    }
    let frames = truth[0].len();
    for _ in 0..frames / 2200 {
        alerts[random.random_range(0..FINDINGS.len())][random.random_range(0..frames - 3)..][..3].fill(true);
    }
    alerts
}

/// Takes a video's place among all by its count of lesions, and changes its alerts.
type Fault<'a> = &'a dyn Fn(usize, &mut Tracks);

#[test]
#[ignore = "needs real data"]
fn they_pass_a_good_model_on_galar_and_reject_each_bad_one() {
    let every =
        |step: usize, alerts: &mut Tracks| alerts[3].iter_mut().step_by(step).for_each(|alert| *alert = true);
    // Each has the gate that must catch it, and whether it has a score for each finding.
    let models: [(&str, Option<&str>, bool, Fault); 13] = [
        ("good", None, false, &|_, _| {}),
        ("good by finding", None, true, &|_, _| {}),
        ("blind in a third", Some("patient_sensitivity"), false, &|place, alerts| {
            alerts.iter_mut().filter(|_| place < 27).for_each(|track| track.fill(false))
        }),
        ("never finds polyps", Some("lesion_sensitivity[finding"), false, &|_, alerts| alerts[7].fill(false)),
        ("never finds polyps, by finding", Some("lesion_sensitivity[finding"), true, &|_, alerts| {
            alerts[7].fill(false)
        }),
        ("swaps two", Some("lesion_sensitivity[finding"), true, &|_, alerts| alerts.swap(7, 8)),
        ("always on in one", Some("specificity_worst"), false, &|place, alerts| {
            alerts.iter_mut().filter(|_| place == 40).for_each(|track| track.fill(true))
        }),
        ("blinks on short lesions", Some("tji_pooled"), false, &|_, _| {}),
        ("every sixth frame", Some("false_events"), false, &|_, alerts| every(6, alerts)),
        ("every hundredth frame", Some("false_events"), false, &|_, alerts| every(100, alerts)),
        ("always", Some("specificity_worst"), false, &|_, alerts| alerts[0].fill(true)),
        ("never", Some("lesion_sensitivity"), false, &|_, alerts| {
            alerts.iter_mut().for_each(|track| track.fill(false))
        }),
        ("random", Some("false_events"), false, &|place, alerts| {
            let mut random = ChaCha8Rng::seed_from_u64(place as u64);
            alerts.iter_mut().for_each(|track| track.fill(false));
            alerts[0].fill_with(|| random.random());
        }),
    ];
    let (scratch, random) = (Scratch::new(), &mut ChaCha8Rng::seed_from_u64(0));
    let videos =
        galar().into_iter().map(|(name, first, truth)| (name, first, any(&truth), good(&truth, random)));
    let videos = videos
        .sorted_by_cached_key(|(_, _, truth, _)| truth.iter().dedup().filter(|has| **has).count())
        .collect_vec();
    for (model, caught_by, is_by_finding, fault) in models {
        let batches = videos.iter().enumerate().map(|(place, (name, first, truth, alerts))| {
            let mut alerts = alerts.clone();
            fault(place, &mut alerts);
            if model.starts_with("blinks") {
                let mut is_dark = truth.clone();
                each_run(&mut is_dark, |run| {
                    (0..run.len()).for_each(|frame| run[frame] = run.len() < 30 && frame % 2 == 1)
                });
                is_dark
                    .iter()
                    .positions(|is_dark| *is_dark)
                    .for_each(|frame| alerts.iter_mut().for_each(|track| track[frame] = false));
            }
            let scores = |track: &Vec<bool>| {
                Arc::new(Float32Array::from_iter_values(
                    track.iter().map(|alert| if *alert { 0.75 } else { 0.25 }),
                )) as ArrayRef
            };
            let keys: [(&str, ArrayRef); 2] = [
                ("video_id", Arc::new(StringArray::from(vec![name.as_str(); truth.len()]))),
                ("frame_number", Arc::new(Int64Array::from_iter_values(*first..first + truth.len() as i64))),
            ];
            let columns = if is_by_finding {
                FINDINGS.into_iter().zip(alerts.iter().map(scores)).collect()
            } else {
                vec![("p_lesion", scores(&any(&alerts)))]
            };
            RecordBatch::try_from_iter(keys.into_iter().chain(columns)).unwrap()
        });
        let mut batches = batches.peekable();
        let mut writer = ArrowWriter::try_new(
            File::create(scratch.path("p.parquet")).unwrap(),
            batches.peek().unwrap().schema(),
            None,
        )
        .unwrap();
        batches.for_each(|batch| writer.write(&batch).unwrap());
        writer.close().unwrap();

        let (labels, gates) = (real_data("galar/truth.json.gz"), recommended());
        let mut command = vec!["eval", "p.parquet", "--labels", &labels, "--format", "json"];
        command.extend(
            FINDINGS
                .iter()
                .flat_map(|finding| ["--lesion", finding])
                .chain(gates.iter().flat_map(|gate| ["--gate", gate])),
        );
        command.extend(is_by_finding.then_some("--multi-label"));
        let result = scratch.run(&command).json();
        let failed = result["gates"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|gate| gate["judged"] == true && gate["passed"] == false);
        let failed = failed.map(|gate| gate["gate"].as_str().unwrap()).collect_vec();
        println!("{model}: {}, {failed:?}", result["verdict"]);
        match caught_by {
            None => {
                assert_eq!(result["verdict"], "pass", "{model}: {} {}", result["gates"], result["checks"])
            }
            Some(gate) => {
                assert!(failed.iter().any(|failed| failed.starts_with(gate)), "{model}: {}", result["gates"])
            }
        }
    }
}
