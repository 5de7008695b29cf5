//! Intervals: what is resampled, when there is none, and how often they cover the truth.

use std::fmt::Write;

use itertools::Itertools;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Binomial};
use serde_json::{Value, json};

use super::compare::difference;
use super::{HEADER, eval, video};
use crate::support::{Scratch, assert_close, assert_contains, words};

fn interval(result: &Value, metric: &str) -> [f64; 2] {
    serde_json::from_value(result["intervals"][metric].clone()).unwrap()
}

/// The quick part of `just bench-intervals`, with its limits for 30 patients.
///
/// Each video has its own rates of alerts, which is what makes its frames correlated.
/// The trials are far-apart stretches of the same videos, so one run gives each its own intervals.
#[test]
fn intervals_seldom_flatter_and_are_not_too_wide_where_resampling_frames_fails() {
    const TRIALS: usize = 300;
    let (recalls, false_rates) = (Beta::new(1.05, 0.45).unwrap(), Beta::new(0.3, 1.2).unwrap());
    let mut csv = "video_id,frame_number,label,p_lesion,trial\n".to_owned();
    let mut covered_by_frames = [0; 2];
    for trial in 0..TRIALS {
        let mut random = ChaCha8Rng::seed_from_u64(trial as u64);
        let mut totals = [(0, 0); 2];
        for video in 0..30 {
            let mut frame = 100 * trial;
            for (kind, rates) in [recalls, false_rates].into_iter().enumerate() {
                let rate = random.sample(rates);
                for _ in 0..random.random_range(4..=8) {
                    let alert = u64::from(random.random_bool(rate));
                    writeln!(csv, "{video},{frame},{},{alert},{trial}", 1 - kind).unwrap();
                    totals[kind] = (totals[kind].0 + alert, totals[kind].1 + 1);
                    frame += 1;
                }
            }
        }
        for (kind, (alerts, frames)) in totals.into_iter().enumerate() {
            // Resampling frames draws the count of alerts from this distribution.
            let resampled = Binomial::new(frames, alerts as f64 / frames as f64).unwrap();
            let truth = [0.7, 0.2][kind] * frames as f64;
            let below = (0..200).filter(|_| (random.sample(resampled) as f64) < truth).count();
            covered_by_frames[kind] += usize::from((5..=195).contains(&below));
        }
    }
    assert!(covered_by_frames.iter().all(|covered| (*covered as f64) < 0.88 * TRIALS as f64));

    let result = eval(&Scratch::new(), &csv, "--by trial --min-segment 1 --bins 1");
    let trials = result["groups"].as_array().unwrap();
    assert_eq!(trials.len(), TRIALS);
    // With scores of 0 and 1, AUROC is the mean of recall and specificity, and the Brier score is the share of errors.
    let truths = [
        ("recall", 0.7),
        ("specificity", 0.8),
        ("fp_per_1000_mean", 200.0),
        ("auroc", 0.75),
        ("brier", 0.25),
    ];
    for (metric, truth) in truths {
        let ends = trials.iter().map(|trial| interval(trial, metric)).collect_vec();
        let above = ends.iter().filter(|[low, _]| *low > truth).count();
        let below = ends.iter().filter(|[_, high]| *high < truth).count();
        let values = trials.iter().map(|trial| trial["metrics"][metric].as_f64().unwrap());
        let values = values.sorted_by(f64::total_cmp).collect_vec();
        let widths = ends.iter().map(|[low, high]| high - low).sorted_by(f64::total_cmp).collect_vec();
        let width = widths[TRIALS / 2] / (values[TRIALS - 1 - TRIALS / 40] - values[TRIALS / 40]);
        println!("{metric}: {above} above the truth, {below} below, {width:.2} times as wide");
        assert!(above.max(below) as f64 <= 0.08 * TRIALS as f64 && width <= 1.5, "{metric}");
        let coverage = 1.0 - (above + below) as f64 / TRIALS as f64;
        assert!((0.88..=0.99).contains(&coverage), "{metric}: {coverage}");
    }
}

/// A video of lesions that are one frame long, each before a normal frame: whether each of the two alerts.
fn pairs(name: usize, alerts: &[[bool; 2]]) -> String {
    let alerts: String = alerts
        .iter()
        .flat_map(|pair| [pair[0], false, pair[1], false])
        .map(|on| if on { '1' } else { '0' })
        .collect();
    video(&format!("v{name}"), &"1000".repeat(alerts.len() / 4), &alerts)
}

#[test]
fn fewer_errors_never_give_a_worse_end() {
    let scratch = Scratch::new();
    for seed in 0..4 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let video = |_| {
            let lesions = 1 << random.random_range(0..6);
            (0..lesions).map(|_| [random.random_bool(0.9), random.random_bool(0.1)]).collect_vec()
        };
        let mut videos = (0..5 + 3 * seed).map(video).collect_vec();
        let mut before: Option<Value> = None;
        loop {
            let rows: String = videos.iter().enumerate().map(|(name, alerts)| pairs(name, alerts)).collect();
            let result = eval(&scratch, &format!("{HEADER}{rows}"), "");
            let better =
                ["lesion_sensitivity", "patient_sensitivity", "specificity"].map(|metric| (metric, 1.0));
            for (metric, sign) in better.into_iter().chain([("false_events_per_1000", -1.0), ("fp", -1.0)]) {
                let (new, old) =
                    (interval(&result, metric), interval(before.as_ref().unwrap_or(&result), metric));
                assert!(
                    (0..2).all(|end| sign * (new[end] - old[end]) >= -1e-6),
                    "{metric}: {old:?}, then {new:?}"
                );
            }
            before = Some(result);
            let mut errors = videos.iter_mut().flatten().filter(|pair| **pair != [true, false]).collect_vec();
            if errors.is_empty() {
                break;
            }
            let mended = random.random_range(0..errors.len());
            *errors[mended] = [true, false];
        }
    }
}

#[test]
fn a_comparison_settles_a_narrow_margin_and_a_clear_loss() {
    let scratch = Scratch::new();
    let store = |name: &str, videos: usize, is_found: &dyn Fn(usize, usize) -> bool| {
        let lesions = |video| (0..50).map(|lesion| [is_found(video, lesion), false]).collect_vec();
        let rows: String = (0..videos).map(|video| pairs(video, &lesions(video))).collect();
        eval(&scratch, &format!("{HEADER}{rows}"), &format!("--name {name}"));
    };
    store("same", 40, &|video, lesion| lesion >= video % 9);
    scratch.ok(&words("compare same same --gate delta.lesion_sensitivity.low>=-0.02"));

    let (lost, gained) = ([15, 12, 10, 9, 8, 6, 5, 3, 2, 1], [0, 1, 0, 2, 0, 0, 1, 0, 0, 2]);
    store("old", 10, &|video, lesion| lesion >= gained[video]);
    store("new", 10, &|video, lesion| lesion < 50 - lost[video]);
    let compared = scratch.json(&words("compare old new"));
    let change = difference(&compared, "lesion_sensitivity");
    assert_close(&change["delta"], (6.0 - 71.0) / 500.0, 1e-12);
    assert_eq!(change["change"], "worse");
}

/// Videos with one lesion frame and one normal frame. Every other lesion is found.
fn half_found(videos: usize, patient: impl Fn(usize) -> String) -> String {
    let rows = |video| {
        format!(
            "v{video},0,1,{},{patient}\nv{video},1,0,0.5,{patient}\n",
            video % 2,
            patient = patient(video)
        )
    };
    "video_id,frame_number,label,p_lesion,patient_id\n".to_owned()
        + &(0..videos).map(rows).collect::<String>()
}

#[test]
fn patients_are_resampled_where_they_are_known() {
    let scratch = Scratch::new();
    // Each patient has one lesion found and one missed, so only the added patient moves the AUROC. That one has half
    // the others' lesions, and at the tail of 0.018 has 0.18 of the weight: the quantile of Beta(1, 20).
    let by_patient = eval(&scratch, &half_found(40, |video| format!("p{}", video / 2)), "--bootstrap 5000");
    assert_close(&by_patient["intervals"]["auroc"][0], 0.5 - 0.5 * 0.18 / (2.0 - 0.18), 0.005);
    // Calibration has no single error to add, so nothing moves it.
    assert_close(&by_patient["intervals"]["brier"][0], 0.375, 1e-12);
    assert_close(&by_patient["intervals"]["brier"][1], 0.375, 1e-12);
    // Recall also allows for a whole patient in whom nothing is found.
    assert_close(&by_patient["intervals"]["recall"][0], 0.5 * 0.025_f64.powf(1.0 / 20.0), 0.005);

    // With one trial a video, the method comes to Clopper and Pearson's for 20 of 40, which is 0.338 to 0.662.
    let by_video = eval(&scratch, &half_found(40, |_| String::new()), "--bootstrap 5000");
    for metric in ["recall", "auroc", "lesion_sensitivity", "patient_sensitivity"] {
        assert_close(&by_video["intervals"][metric][0], 0.338, 0.01);
        assert_close(&by_video["intervals"][metric][1], 0.662, 0.01);
    }
}

/// The expected ends are `scipy.stats.beta.ppf`.
#[test]
fn shares_of_independent_stills_get_the_exact_interval_at_the_chosen_level() {
    let rows: String = (0..10_000).map(|row| format!("1,{}\n", u8::from(row >= 2_000))).collect();
    for (options, expected) in [("", [0.7920233, 0.8078016]), ("--confidence 0.8", [0.7947807, 0.8051327])] {
        let result = eval(&Scratch::new(), &format!("label,score\n{rows}"), options);
        (0..2).for_each(|end| assert_close(&result["intervals"]["recall"][end], expected[end], 1e-6));
    }
}

/// From all 56 pairs in NumPy, DeLong's variance is 0.0171093.
#[test]
fn the_auroc_of_independent_stills_gets_delongs_interval() {
    let lesions = [9, 8, 8, 6, 55, 4, 3].map(|score| format!("1,0.{score}\n"));
    let others = [8, 7, 5, 4, 4, 2, 1, 1].map(|score| format!("0,0.{score}\n"));
    let result = eval(&Scratch::new(), &format!("label,score\n{}{}", lesions.concat(), others.concat()), "");
    assert_close(&result["intervals"]["auroc"][0], 0.43323, 1e-5);
    assert_close(&result["intervals"]["auroc"][1], 0.92172, 1e-5);
}

#[test]
fn an_interval_needs_five_clusters_that_contribute_and_a_worst_case_has_none() {
    let scratch = Scratch::new();
    let videos = (0..8).map(|index| {
        video(&format!("v{index}"), if index < 4 { "1100" } else { "0000" }, &format!("{index:04b}"))
    });
    let csv = HEADER.to_owned() + &videos.collect::<String>();
    let result = eval(&scratch, &csv, "--min-segment 1");
    let has_interval = |metric: &str| result["intervals"].get(metric).is_some();
    assert_eq!(["specificity", "vrbi_mean", "vrbi_p95"].map(has_interval), [true; 3]);
    assert_eq!(["recall", "auroc", "tji_mean", "vrbi_worst"].map(has_interval), [false; 4]);
    assert_contains(&result["limits"].to_string(), &["Lesions come from fewer than 5"]);

    assert_eq!(eval(&scratch, &csv, "--min-segment 1"), result);
    assert_ne!(
        eval(&scratch, &csv, "--min-segment 1 --seed 1 --bootstrap 999")["intervals"],
        result["intervals"]
    );
    assert_eq!(eval(&scratch, &csv, "--bootstrap 0")["intervals"], json!({}));
}

#[test]
fn patients_without_a_lesion_neither_narrow_a_sensitivity_nor_drop_a_draw() {
    let videos = (0..60).map(|index| video(&format!("v{index}"), if index < 5 { "1" } else { "0" }, "1"));
    let result =
        eval(&Scratch::new(), &(HEADER.to_owned() + &videos.collect::<String>()), "--bootstrap 5000");
    let exact = 0.025_f64.powf(1.0 / 5.0);
    assert_close(&result["intervals"]["patient_sensitivity"][0], exact, 1e-9);
    assert!(interval(&result, "recall")[0] <= exact);
    assert_eq!(result["dropped_draws"], json!({}));
}
