//! Lesions and events of random multi-label videos, against a plain loop and against binary evaluations.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{HEADER, assert_metrics, assert_undefined, eval, group, words};
use crate::support::{Scratch, assert_close, assert_contains, project_file};

const CLASSES: [&str; 3] = ["blood", "polyp", "colon"];
const VIDEOS: usize = 6;

struct Frame {
    video: usize,
    number: i64,
    /// `None` without a label.
    truths: Option<[bool; 3]>,
    scores: [f64; 3],
    lesion_id: Option<u8>,
}

struct Case {
    frames: Vec<Frame>,
    thresholds: [f64; 3],
    max_gap: i64,
    lesion_gap: i64,
    tolerance: i64,
}

impl Case {
    fn random(seed: u64) -> Self {
        let (mut random, mut frames) = (ChaCha8Rng::seed_from_u64(seed), Vec::new());
        for video in 0..VIDEOS {
            let (mut number, mut truths, mut drift) = (0, [false; 3], [0.0; 3]);
            for index in 0..random.random_range(40..150) {
                number += if random.random_bool(0.06) { random.random_range(2..9) } else { 1 };
                for class in 0..3 {
                    truths[class] ^= video > 0 && random.random_bool(if truths[class] { 0.2 } else { 0.06 });
                    drift[class] = 0.6 * drift[class] + random.random_range(-0.25..0.25);
                }
                let score = |class: usize| {
                    ((0.3 + 0.3 * f64::from(truths[class]) + drift[class]).clamp(0.0, 1.0) * 20.0).round()
                        / 20.0
                };
                frames.push(Frame {
                    video,
                    number,
                    truths: (index == 0 || random.random_bool(0.95)).then_some(truths),
                    scores: [0, 1, 2].map(score),
                    lesion_id: (seed % 3 == 2 && index > 30).then_some((index / 25) as u8),
                });
            }
        }
        let mut pick = |choices: &[i64]| *choices.choose(&mut random).unwrap() * i64::from(seed > 0);
        let (max_gap, lesion_gap, tolerance) = (1 + pick(&[0, 3]), pick(&[0, 2, 10]), pick(&[0, 1, 4]));
        Self { frames, thresholds: [0.5, 0.65, 0.5], max_gap, lesion_gap, tolerance }
    }

    fn options(&self) -> String {
        let Self { max_gap, lesion_gap, tolerance, .. } = self;
        format!(
            "--max-gap {max_gap} --lesion-gap {lesion_gap} --tolerance {tolerance} --min-segment 3 --bootstrap 50 \
             --accept partial-videos"
        )
    }

    fn csv(&self, header: &str, cells: impl Fn(&Frame) -> Vec<String>) -> String {
        let rows = self.frames.iter().flat_map(|frame| {
            let id = frame.lesion_id.map_or(String::new(), |id| id.to_string());
            cells(frame)
                .into_iter()
                .map(move |cells| format!("v{},{},{id},{cells}\n", frame.video, frame.number))
        });
        format!("video_id,frame_number,lesion_id,{header}\n{}", rows.collect::<String>())
    }

    /// Stores it as `e`, and gives every finding.
    fn evaluate(&self, scratch: &Scratch) -> Value {
        let rows = |frame: &Frame| {
            let labels = match frame.truths {
                None => vec![""],
                Some([false, false, false]) => vec!["stomach"],
                Some(truths) => (0..3).filter(|&class| truths[class]).map(|class| CLASSES[class]).collect(),
            };
            let [blood, polyp, colon] = frame.scores;
            labels.iter().map(|label| format!("{label},{blood},{polyp},{colon}")).collect()
        };
        let options =
            "--multi-label --lesion blood --lesion polyp --threshold polyp=0.65 --by finding --name e";
        eval(scratch, &self.csv("label,blood,polyp,colon", rows), &format!("{options} {}", self.options()))
    }

    /// Maximal runs of labelled frames of which `holds`.
    fn runs(&self, holds: impl Fn(&Frame) -> bool) -> Vec<Vec<&Frame>> {
        let labelled: Vec<&Frame> = self.frames.iter().filter(|frame| frame.truths.is_some()).collect();
        let goes_on = |a: &&Frame, b: &&Frame| {
            a.video == b.video && b.number - a.number <= self.max_gap && holds(a) == holds(b)
        };
        labelled.chunk_by(goes_on).filter(|run| holds(run[0])).map(<[_]>::to_vec).collect()
    }

    fn lesions<'a>(&self, true_runs: &[Vec<&'a Frame>]) -> Vec<Vec<&'a Frame>> {
        let (mut lesions, mut by_id) = (Vec::<Vec<&Frame>>::new(), BTreeMap::<_, Vec<_>>::new());
        for piece in true_runs.iter().flat_map(|run| run.chunk_by(|a, b| a.lesion_id == b.lesion_id)) {
            let is_near = |last: &Frame| {
                last.video == piece[0].video && piece[0].number - last.number - 1 <= self.lesion_gap
            };
            match (piece[0].lesion_id, lesions.last_mut()) {
                (Some(id), _) => by_id.entry((piece[0].video, id)).or_default().extend(piece),
                (None, Some(lesion)) if is_near(lesion[lesion.len() - 1]) => lesion.extend(piece),
                (None, _) => lesions.push(piece.to_vec()),
            }
        }
        lesions.extend(by_id.into_values());
        lesions.sort_by_key(|lesion| (lesion[0].video, lesion[0].number));
        lesions
    }

    /// For each of `these`, whether a frame of it is within the tolerance of a frame of `those`.
    fn touch(&self, these: &[Vec<&Frame>], those: &[Vec<&Frame>]) -> Vec<bool> {
        let is_near = |a: &Frame| {
            those
                .iter()
                .flatten()
                .any(|b| a.video == b.video && (a.number - b.number).abs() <= self.tolerance)
        };
        these.iter().map(|frames| frames.iter().any(|frame| is_near(frame))).collect()
    }
}

fn count(flags: &[bool], wanted: bool) -> f64 {
    flags.iter().filter(|flag| **flag == wanted).count() as f64
}

/// The peak of each event and whether it matches, in the order in which they choose.
fn match_events(
    events: &[Vec<&Frame>],
    true_runs: &[Vec<&Frame>],
    class: usize,
    least_iou: f64,
) -> Vec<(f64, bool)> {
    let peak = |event: &Vec<&Frame>| event.iter().map(|frame| frame.scores[class]).fold(0.0, f64::max);
    let keys = |frames: &Vec<&Frame>| {
        frames.iter().map(|frame| (frame.video, frame.number)).collect::<BTreeSet<_>>()
    };
    let mut events = events.to_vec();
    events.sort_by(|a, b| peak(b).total_cmp(&peak(a)));
    let mut free: Vec<_> = true_runs.iter().map(keys).collect();
    let choose = |event: &Vec<&Frame>| {
        let own = keys(event);
        let ious =
            free.iter().map(|run| run.intersection(&own).count() as f64 / run.union(&own).count() as f64);
        let best = ious.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
        (peak(event), best.filter(|(_, iou)| *iou >= least_iou).map(|(run, _)| free.remove(run)).is_some())
    };
    events.iter().map(choose).collect()
}

fn plain_metrics(case: &Case, class: usize) -> Vec<(String, f64)> {
    let true_runs = case.runs(|frame| frame.truths.unwrap()[class]);
    let lesions = case.lesions(&true_runs);
    let events_at = |threshold: f64| case.runs(|frame| frame.scores[class] >= threshold);
    let events = events_at(case.thresholds[class]);
    let clean: BTreeSet<_> =
        (0..VIDEOS).filter(|&video| true_runs.iter().all(|run| run[0].video != video)).collect();
    let in_clean = events.iter().filter(|event| clean.contains(&event[0].video)).count();
    let labelled = || case.frames.iter().filter(|frame| frame.truths.is_some());
    let alerts = || case.frames.iter().filter(|frame| frame.scores[class] >= case.thresholds[class]);
    let is_read = |a: &&Frame| alerts().any(|b| a.video == b.video && (a.number - b.number).abs() <= 5);
    let mut metrics = Vec::from(
        [
            ("lesions", lesions.len() as f64),
            ("lesions_found", count(&case.touch(&lesions, &events), true)),
            ("events", events.len() as f64),
            ("false_events", count(&case.touch(&events, &true_runs), false)),
            ("false_events_per_clean_video", in_clean as f64 / clean.len() as f64),
            ("reading_minutes", case.frames.iter().filter(is_read).count() as f64 / 600.0 / VIDEOS as f64),
        ]
        .map(|(name, value)| (name.to_owned(), value)),
    );
    for percent in [10, 25, 50] {
        let matches = match_events(&events, &true_runs, class, f64::from(percent) / 100.0);
        let matches = matches.iter().filter(|(_, has_match)| *has_match).count();
        metrics.push((
            format!("event_f1_{percent}"),
            2.0 * matches as f64 / (events.len() + true_runs.len()) as f64,
        ));
    }
    for percent in [50, 75, 95] {
        let matches = match_events(&events, &true_runs, class, f64::from(percent) / 100.0);
        let precision = |peak: f64| {
            let above: Vec<bool> =
                matches.iter().filter(|other| other.0 >= peak).map(|other| other.1).collect();
            count(&above, true) / above.len() as f64
        };
        let summed: f64 =
            matches.iter().filter(|(_, has_match)| *has_match).map(|(peak, _)| precision(*peak)).sum();
        metrics.push((format!("event_ap_{percent}"), summed / true_runs.len() as f64));
    }
    let curve = (0..=21).map(|step| f64::from(step) / 20.0).filter_map(|threshold| {
        let normal = labelled().filter(|frame| !frame.truths.unwrap()[class]);
        let alerts: Vec<bool> = normal.map(|frame| frame.scores[class] >= threshold).collect();
        let events = events_at(threshold);
        let point =
            (count(&case.touch(&events, &true_runs), false), count(&case.touch(&lesions, &events), true));
        (count(&alerts, true) <= alerts.len() as f64 / 4.0).then_some(point)
    });
    let curve: Vec<_> = curve.collect();
    for rate in [1, 2, 4, 8, 16] {
        let allowed = curve.iter().filter(|(false_events, _)| *false_events <= (rate * VIDEOS) as f64);
        metrics.push((
            format!("sensitivity_at_{rate}"),
            allowed.map(|point| point.1).fold(0.0, f64::max) / lesions.len() as f64,
        ));
    }
    metrics
}

#[test]
fn each_finding_equals_a_plain_loop_and_a_binary_evaluation() {
    for seed in 0..6 {
        println!("seed {seed}");
        let (scratch, case) = (Scratch::new(), Case::random(seed));
        let result = case.evaluate(&scratch);
        for (class, name) in CLASSES.into_iter().enumerate() {
            let (finding, expected) = (group(&result, name), plain_metrics(&case, class));
            let expected: Vec<_> = expected.iter().map(|(name, value)| (name.as_str(), *value)).collect();
            assert_metrics(finding, &expected, 1e-12);

            let cells = |frame: &Frame| {
                let label = frame.truths.map_or(String::new(), |truths| u8::from(truths[class]).to_string());
                vec![format!("{label},{}", frame.scores[class])]
            };
            let options = format!("--threshold {} {}", case.thresholds[class], case.options());
            let alone = eval(&scratch, &case.csv("label,p_lesion", cells), &options);
            for (metric, value) in finding["metrics"].as_object().unwrap() {
                match alone["metrics"][metric]
                    .as_f64()
                    .filter(|_| !["unscored_frames", "unscored_videos"].contains(&&**metric))
                {
                    Some(alone) => assert_close(value, alone, 1e-9),
                    None => assert!(value.is_null(), "{metric}"),
                }
                if let Some(ends) = alone["intervals"][metric].as_array() {
                    (0..2).for_each(|end| {
                        assert_close(&finding["intervals"][metric][end], ends[end].as_f64().unwrap(), 1e-6)
                    });
                }
            }
        }
        let [blood, polyp] =
            ["blood", "polyp"].map(|name| group(&result, name)["metrics"]["event_f1_10"].as_f64().unwrap());
        let alerting = |frame: &Frame| (0..2).any(|class| frame.scores[class] >= case.thresholds[class]);
        assert_metrics(
            &result,
            &[("macro_event_f1_10", (blood + polyp) / 2.0), ("events", case.runs(alerting).len() as f64)],
            1e-12,
        );
    }
}

#[test]
fn the_files_of_sql_and_the_stored_tables_equal_a_plain_loop() {
    for seed in 0..6 {
        let (scratch, case) = (Scratch::new(), Case::random(seed));
        case.evaluate(&scratch);
        let true_runs = case.runs(|frame| frame.truths.unwrap()[1]);
        let (lesions, events) = (case.lesions(&true_runs), case.runs(|frame| frame.scores[1] >= 0.65));
        let are_false = case.touch(&events, &true_runs).into_iter().map(|touches| !touches).collect();
        for (table, flag, runs, flags) in [
            ("lesions", "found", &lesions, case.touch(&lesions, &events)),
            ("events", "is_false", &events, are_false),
        ] {
            let row = |(run, flag): (&Vec<&Frame>, bool)| {
                json!([
                    format!("v{}", run[0].video),
                    run[0].number,
                    run[run.len() - 1].number,
                    run.len(),
                    flag
                ])
            };
            let expected: Vec<Value> = runs.iter().zip(flags).map(row).collect();
            let file = project_file(&format!("sql/{table}.sql"));
            let stored =
                format!("SELECT * FROM {table} WHERE finding = 'polyp' ORDER BY video_id, first_frame");
            for rows in [
                scratch.json(&["sql", "-f", &file, "--param", "evaluation=e", "--param", "finding=Polyp"]),
                scratch.sql(&stored),
            ] {
                let row = |row: &Value| {
                    json!(
                        ["video_id", "first_frame", "last_frame", "n_frames", flag]
                            .map(|column| &row[column])
                    )
                };
                assert_eq!(
                    rows.as_array().unwrap().iter().map(row).collect::<Vec<_>>(),
                    expected,
                    "seed {seed}, {table}"
                );
            }
        }
    }
}

#[test]
fn the_stored_froc_curve_has_the_metrics_of_each_threshold_and_a_band() {
    let (scratch, case) = (Scratch::new(), Case::random(1));
    case.evaluate(&scratch);
    let true_runs = case.runs(|frame| frame.truths.unwrap()[0]);
    let lesions = case.lesions(&true_runs);
    let points = scratch.sql("SELECT * FROM froc WHERE finding = 'blood'");
    assert!(points.as_array().unwrap().len() > 5);
    for point in points.as_array().unwrap() {
        let number = |column: &str| point[column].as_f64().unwrap();
        let events = case.runs(|frame| frame.scores[0] >= number("threshold"));
        assert_close(
            &point["false_events_per_video"],
            count(&case.touch(&events, &true_runs), false) / VIDEOS as f64,
            1e-12,
        );
        assert_close(
            &point["lesion_sensitivity"],
            count(&case.touch(&lesions, &events), true) / lesions.len() as f64,
            1e-12,
        );
        assert!(number("low") < number("high") && number("lesion_sensitivity") <= number("high"), "{point}");
    }
}

#[test]
fn the_froc_curve_goes_on_past_many_false_events_where_they_merge_again() {
    // 400 peaks merge into one event at 0.5. Only then is the lesion found, with a fifth of the normal frames alerting.
    let score = |frame: usize| match frame {
        ..800 if frame.is_multiple_of(2) => 0.9 - frame as f64 / 1e4,
        ..800 => 0.5 + frame as f64 / 1e4,
        2000 => 0.4,
        _ => 0.1,
    };
    let rows: String =
        (0..4000).map(|frame| format!("v,{frame},{},{}\n", u8::from(frame == 2000), score(frame))).collect();
    assert_metrics(
        &eval(&Scratch::new(), &(HEADER.to_owned() + &rows), ""),
        &[("sensitivity_at_1", 1.0)],
        0.0,
    );
}

#[test]
fn an_ulcer_is_found_only_by_an_alert_for_ulcer() {
    let scratch = Scratch::new();
    scratch
        .write("truth.csv", "video_id,start_frame,end_frame,label\nv,0,9,colon\nv,2,3,ulcer\nv,6,7,blood\n");
    let intervals = "video_id,start_frame,end_frame,label\nv,0,9,colon\nv,2,7,blood\nv,9,9,hematin\n";
    let options = "--labels truth.csv --lesion ulcer --lesion blood --lesion hematin --by finding";
    let result = eval(&scratch, intervals, &format!("{options} --name e"));
    assert_metrics(
        &result,
        &[("lesions_found", 2.0), ("macro_lesion_sensitivity", 0.5), ("macro_f1", 0.25)],
        0.0,
    );
    assert_metrics(
        group(&result, "ulcer"),
        &[("lesions", 1.0), ("lesions_found", 0.0), ("event_ap_50", 0.0)],
        0.0,
    );
    assert_metrics(
        group(&result, "blood"),
        &[("event_f1_25", 1.0), ("event_f1_50", 0.0), ("false_events", 0.0)],
        0.0,
    );
    assert_metrics(group(&result, "hematin"), &[("lesions", 0.0), ("false_events", 1.0)], 0.0);
    assert_undefined(group(&result, "hematin"), "lesion_sensitivity", "no lesion");
    for metric in ["auroc", "ece", "sensitivity_at_4", "macro_auroc"] {
        assert_undefined(&result, metric, "hard labels");
    }
    assert_eq!(
        result["roles"],
        json!({"lesion": ["blood", "ulcer", "hematin"], "normal": result["roles"]["normal"], "context": ["colon"]})
    );
    // What is stored gives the same again.
    let comparison = scratch.json(&words("compare e e --by finding"));
    assert_eq!(super::compare::difference(group(&comparison, "blood"), "event_f1_25")["candidate"], 1.0);
    assert_eq!(super::compare::difference(&comparison, "auroc")["candidate"], Value::Null);
}

#[test]
fn classes_that_are_no_lesions_give_the_class_metrics_alone() {
    let rows = "aaabbbcc".chars().zip("abaabbbb".chars()).enumerate();
    let rows: String = rows
        .map(|(frame, (truth, predicted))| format!("v,{frame},phase {truth},phase {predicted}\n"))
        .collect();
    let result =
        eval(&Scratch::new(), &format!("video_id,frame_number,label,prediction\n{rows}"), "--lesion none");
    // The runs are a b c and a b a b. The classes have 3, 3 and 2 frames, and are given to 3, 5 and 0.
    let expected = [
        ("multiclass_accuracy", 0.5),
        ("macro_f1", (4.0 / 6.0 + 4.0 / 8.0 + 0.0) / 3.0),
        ("mcc", (4.0 * 8.0 - 24.0) / (42.0_f64 * 30.0).sqrt()),
        ("class_changes", 3.0),
        ("true_class_changes", 2.0),
        ("edit_score", 0.5),
    ];
    assert_metrics(&result, &expected, 1e-12);
    assert_undefined(&result, "false_events", "no class is a lesion");
}

#[test]
fn thresholds_and_lesions_that_name_no_class_are_refused() {
    let scratch = Scratch::new();
    scratch.write("classes.csv", "label,Normal,Polyp\nNormal,0.9,0.1\nPolyp,0.2,0.8\n");
    scratch.write("one.csv", HEADER.to_owned() + "v,0,Normal,0.1\nv,1,Polyp,0.9\n");
    let cases = [
        ("classes.csv --threshold Ployp=0.3", "Did you mean `Polyp`"),
        ("classes.csv --threshold Polyp=3", "from 0 to 1"),
        ("classes.csv --threshold Polyp=0.3 --threshold polyp=0.4", "two thresholds"),
        ("classes.csv --threshold Polyp", "CLASS=0.8"),
        ("classes.csv --lesion Ployp", "Did you mean `Polyp`"),
        ("one.csv --lesion Polyp --normal Polyp", "both"),
        ("one.csv --threshold Polyp=0.3", "no scores for the labels' classes"),
        ("one.csv --reading-rate 0", "`reading_rate`"),
    ];
    for (options, expected) in cases {
        assert_contains(&scratch.error(&words(&format!("eval {options}"))), &[expected]);
    }
}
