//! The metrics by patient, of the top frames and of the worst video, against a plain loop and reference values.

use std::collections::BTreeMap;
use std::fmt::Write;

use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{HEADER, eval, video};
use crate::support::{Scratch, assert_close, assert_contains, real_data, words};

const CLASSES: [&str; 2] = ["polyp", "ulcer"];
const CONTEXT: i64 = 2;

struct Frame {
    number: i64,
    /// `None` without a label.
    has: Option<[bool; 2]>,
    scores: [f64; 2],
}

struct Video {
    patient: usize,
    rate: f64,
    frames: Vec<Frame>,
}

/// With gaps, unlabelled frames, ties, patients who have several videos, and videos with no lesion or no alert.
fn random_videos(seed: u64) -> Vec<Video> {
    let random = &mut ChaCha8Rng::seed_from_u64(seed);
    let video = |_| {
        let onsets = [(); 2].map(|()| *[0.0, 0.0, 0.04].choose(random).unwrap());
        let loudest = [(); 2].map(|()| *[7, 7, 9, 16].choose(random).unwrap());
        let (mut number, mut has, length) = (0, [false; 2], *[30, 150, 700].choose(random).unwrap());
        let frame = |index: usize| {
            number += if random.random_bool(0.03) { random.random_range(2..6) } else { 1 };
            has = [0, 1].map(|class| random.random_bool(if has[class] { 0.8 } else { onsets[class] }));
            let scores = [0, 1].map(|class| f64::from(random.random_range(0..=loudest[class])) / 16.0);
            Frame { number, has: (index == 0 || random.random_bool(0.97)).then_some(has), scores }
        };
        let frames = (0..length).map(frame).collect();
        Video { patient: random.random_range(0..25), rate: f64::from(random.random_range(2..7)), frames }
    };
    (0..36).map(video).collect()
}

#[derive(Default)]
struct Patient {
    lesions: usize,
    found: usize,
    events: usize,
    top: f64,
}

/// For one class, or for any lesion.
fn plain_loop(
    videos: &[Video],
    class: Option<usize>,
    tolerance: i64,
) -> (BTreeMap<&'static str, f64>, BTreeMap<usize, Patient>) {
    let truth = |frame: &Frame| frame.has.map(|has| class.map_or(has[0] || has[1], |class| has[class]));
    let score =
        |frame: &Frame| class.map_or(frame.scores[0].max(frame.scores[1]), |class| frame.scores[class]);
    let alerts = |frame: &Frame| score(frame) >= 0.5;
    let (mut patients, mut sums) = (BTreeMap::<usize, Patient>::new(), BTreeMap::<&str, f64>::new());
    let (mut least_specificity, mut most_minutes) = (1_f64, 0_f64);
    for Video { patient, rate, frames } in videos {
        let mut add = |name, more: usize| *sums.entry(name).or_default() += more as f64;
        let labelled = frames.iter().filter(|frame| frame.has.is_some()).collect_vec();
        let runs = |holds: &dyn Fn(&Frame) -> bool| {
            labelled
                .chunk_by(|a, b| holds(a) == holds(b) && b.number == a.number + 1)
                .filter(|run| holds(run[0]))
                .collect_vec()
        };
        let (lesions, events) = (runs(&|frame| truth(frame) == Some(true)), runs(&alerts));
        let is_near = |frame: &Frame, run: &[&Frame]| {
            run.iter().any(|own| (own.number - frame.number).abs() <= tolerance)
        };
        let mut taken = Vec::<&Frame>::new();
        for frame in frames.iter().sorted_by(|a, b| score(b).total_cmp(&score(a))) {
            if taken.iter().all(|other| (other.number - frame.number).abs() > CONTEXT) {
                taken.push(frame);
            }
        }
        let own = patients.entry(*patient).or_default();
        for lesion in &lesions {
            for (name, count) in [("top_10", 10), ("top_50", 50), ("top_100", 100)] {
                add(name, usize::from(taken.iter().take(count).any(|frame| is_near(frame, lesion))));
            }
            if labelled.iter().any(|frame| alerts(frame) && is_near(frame, lesion)) {
                own.found += 1;
                add("pairs", lesion.len() - 1);
                add("changes", lesion.windows(2).filter(|pair| alerts(pair[0]) != alerts(pair[1])).count());
            }
        }
        (own.lesions, own.events) = (own.lesions + lesions.len(), own.events + events.len());
        own.top = labelled.iter().map(|frame| score(frame)).fold(own.top, f64::max);
        let is_false = |event: &&&[&Frame]| {
            !lesions.iter().any(|lesion| event.iter().any(|frame| is_near(frame, lesion)))
        };
        add("false", events.iter().filter(is_false).count());
        add("frames", labelled.len());
        add("lesions", lesions.len());
        *sums.entry("hours").or_default() += labelled.len() as f64 / rate / 3600.0;
        let normal = labelled.iter().filter(|frame| truth(frame) == Some(false)).collect_vec();
        least_specificity = least_specificity
            .min(normal.iter().filter(|frame| !alerts(frame)).count() as f64 / normal.len() as f64);
        let is_read = |frame: &&Frame| {
            frames.iter().any(|other| alerts(other) && (other.number - frame.number).abs() <= CONTEXT)
        };
        most_minutes = most_minutes.max(frames.iter().filter(is_read).count() as f64 / 600.0);
    }
    let count =
        |holds: &dyn Fn(&Patient) -> bool| patients.values().filter(|patient| holds(patient)).count() as f64;
    let (positive, negative) = (count(&|own| own.lesions > 0), count(&|own| own.lesions == 0));
    let pairs = patients
        .values()
        .cartesian_product(patients.values())
        .filter(|(a, b)| a.lesions > 0 && b.lesions == 0);
    let ordered: f64 = pairs.map(|(a, b)| f64::from(a.top > b.top) + 0.5 * f64::from(a.top == b.top)).sum();
    let quiet_negative = count(&|own| own.lesions + own.events == 0);
    let metrics = [
        ("patients", positive + negative),
        ("positive_patients", positive),
        ("patient_sensitivity", count(&|own| own.found > 0) / positive),
        ("patient_specificity", quiet_negative / negative),
        ("patient_npv", quiet_negative / count(&|own| own.events == 0)),
        ("patient_auroc", ordered / positive / negative),
        ("sensitivity_in_top_10", sums["top_10"] / sums["lesions"]),
        ("sensitivity_in_top_50", sums["top_50"] / sums["lesions"]),
        ("sensitivity_in_top_100", sums["top_100"] / sums["lesions"]),
        ("tji_pooled", 1000.0 * sums["changes"] / sums["pairs"]),
        ("false_events_per_1000", 1000.0 * sums["false"] / sums["frames"]),
        ("false_events_per_hour", sums["false"] / sums["hours"]),
        ("specificity_worst", least_specificity),
        ("reading_minutes_worst", most_minutes),
    ];
    (metrics.into(), patients)
}

#[test]
fn they_equal_a_plain_loop_in_one_part_and_in_many() {
    for (seed, tolerance, part_frames) in [(1, 0, "500000"), (2, 1, "600"), (3, 0, "600")] {
        let (mut scratch, videos) = (Scratch::new(), random_videos(seed));
        scratch.set_variable("ENDOLAKE_PART_FRAMES", part_frames);
        let (mut csv, mut table) = (
            "video_id,frame_number,label,polyp,ulcer\n".to_owned(),
            "video_id,patient_id,capture_rate\n".to_owned(),
        );
        for (index, Video { patient, rate, frames }) in videos.iter().enumerate() {
            writeln!(table, "v{index},p{patient:02},{rate}").unwrap();
            for Frame { number, has, scores: [polyp, ulcer] } in frames {
                let label = has.map_or("", |has| {
                    ["normal", "polyp", "ulcer", "polyp + ulcer"]
                        [usize::from(has[0]) + 2 * usize::from(has[1])]
                });
                writeln!(csv, "v{index},{number},{label},{polyp},{ulcer}").unwrap();
            }
        }
        scratch.write("videos.csv", table);
        let options = format!(
            "--labels videos.csv --multi-label --context {CONTEXT} --tolerance {tolerance} --accept partial-videos --bootstrap 0 --name e"
        );
        let result = eval(&scratch, &csv, &options);
        for (class, found) in
            [(None, &result), (Some(0), &result["findings"][0]), (Some(1), &result["findings"][1])]
        {
            let (metrics, patients) = plain_loop(&videos, class, tolerance);
            for (name, expected) in metrics {
                println!("seed {seed}, {class:?}, {name}");
                assert_close(&found["metrics"][name], expected, 1e-9 * expected.max(1.0));
            }
            let finding = class.map(|class| format!("finding={}", CLASSES[class]));
            let query = "SELECT lesions, lesions_found, events, top_score FROM patients ORDER BY patient_id";
            let command = ["sql", query, "--param", "evaluation=e"]
                .into_iter()
                .chain(finding.iter().flat_map(|own| ["--param", own]));
            let row = |own: &Patient| json!({"lesions": own.lesions, "lesions_found": own.found, "events": own.events, "top_score": own.top});
            assert_eq!(scratch.json(&command.collect_vec()), Value::from_iter(patients.values().map(row)));
        }
    }
}

#[test]
fn an_alert_elsewhere_finds_no_patient_and_the_screen_says_in_how_many_nothing_is_found() {
    let csv = HEADER.to_owned()
        + &video("a", "0110", "1991")
        + &video("b", "01000", "11191")
        + &video("c", "000", "111");
    let scratch = Scratch::new();
    let result = eval(&scratch, &csv, "");
    let names = ["patient_sensitivity", "patient_specificity", "patient_npv"];
    assert_eq!(names.map(|name| result["metrics"][name].as_f64().unwrap()), [0.5, 1.0, 1.0]);
    assert_contains(
        &scratch.ok(&words("eval p.csv")).stdout,
        &["Nothing found: in 1 of 2 patients with a lesion."],
    );
}

#[test]
fn two_lesions_that_sampling_makes_neighbours_share_no_pair() {
    let scratch = Scratch::new();
    let label = |frame: usize| format!("a,{frame},{}\n", u8::from((5..20).contains(&frame) && frame != 12));
    scratch.write(
        "labels.csv",
        "video_id,frame_number,label\n".to_owned() + &(0..30).map(label).collect::<String>(),
    );
    // The first lesion has the frames 5 and 10, which both alert. The second has 15, which does not.
    let scores =
        [1, 9, 9, 1, 1, 1].into_iter().enumerate().map(|(step, score)| format!("a,{},0.{score}\n", 5 * step));
    let result = eval(
        &scratch,
        &("video_id,frame_number,p_lesion\n".to_owned() + &scores.collect::<String>()),
        "--labels labels.csv --tolerance 5",
    );
    assert_eq!(
        [&result["metrics"]["lesions_found"], &result["metrics"]["tji_pooled"]],
        [&json!(2), &json!(0.0)]
    );
}

#[test]
fn a_rate_for_an_hour_needs_the_capture_rate_of_every_video() {
    let (scratch, csv) =
        (Scratch::new(), HEADER.to_owned() + &video("a", "0001", "9119") + &video("b", "0001", "9119"));
    scratch.write("videos.csv", "video_id,capture_rate\na,2\nb,\n");
    assert_eq!(
        eval(&scratch, &csv, "--labels videos.csv")["undefined"]["false_events_per_hour"],
        "capture_rate is not given for every video"
    );
    // Two events in two seconds and one second.
    assert_close(
        &eval(&scratch, &csv, "--labels videos.csv --capture-rate 4")["metrics"]["false_events_per_hour"],
        2400.0,
        1e-9,
    );
}

#[test]
#[ignore = "needs real data"]
fn they_meet_the_reference_values_on_kvasir_capsule() {
    let result = Scratch::new().json(&["eval", &real_data("kvasir-capsule-probabilities/eai.csv.gz")]);
    let names = [
        "positive_patients",
        "patient_sensitivity",
        "patient_specificity",
        "sensitivity_in_top_10",
        "sensitivity_in_top_50",
        "sensitivity_in_top_100",
    ];
    for (class, expected) in [
        ("Angioectasia", [6.0, 1.0, 0.885714, 0.492063, 0.682540, 0.968254]),
        ("Ulcer", [3.0, 1.0, 0.815789, 0.129630, 0.444444, 0.777778]),
    ] {
        let finding = result["findings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|finding| finding["group_value"] == class)
            .unwrap();
        assert_eq!(finding["metrics"]["patients"], 41);
        names
            .iter()
            .zip(expected)
            .for_each(|(name, expected)| assert_close(&finding["metrics"][name], expected, 1e-6));
    }
}
