//! Bootstrap intervals: what is resampled, when there is none, and how often they cover the truth.

use std::fmt::Write;

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::{Beta, Binomial};
use serde_json::{Value, json};

use super::{HEADER, eval, video};
use crate::support::{Scratch, assert_close, assert_contains};

fn interval(result: &Value, metric: &str) -> [f64; 2] {
    serde_json::from_value(result["intervals"][metric].clone()).unwrap()
}

/// Each video has its own rates of alerts, which is what makes its frames correlated.
/// The trials are far-apart stretches of the same 50 videos, so one run gives each its own intervals.
#[test]
fn intervals_cover_the_truth_where_resampling_frames_does_not() {
    const TRIALS: usize = 300;
    let (recalls, false_rates) = (Beta::new(1.05, 0.45).unwrap(), Beta::new(0.3, 1.2).unwrap());
    let truths = [("recall", 0.7, 1.0), ("fp_per_1000_mean", 0.2, 1000.0)];

    let mut csv = "video_id,frame_number,label,p_lesion,trial\n".to_owned();
    let mut covered_by_frames = [0; 2];
    for trial in 0..TRIALS {
        let mut random = ChaCha8Rng::seed_from_u64(trial as u64);
        let mut totals = [(0, 0); 2];
        for video in 0..50 {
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
            let below = (0..200)
                .filter(|_| (random.sample(resampled) as f64) < truths[kind].1 * frames as f64)
                .count();
            covered_by_frames[kind] += usize::from((5..=195).contains(&below));
        }
    }

    let result = eval(&Scratch::new(), &csv, "--by trial --min-segment 1 --bins 1");
    let trials = result["groups"].as_array().unwrap();
    assert_eq!(trials.len(), TRIALS);
    for ((metric, truth, scale), by_frames) in truths.into_iter().zip(covered_by_frames) {
        let covers = |trial: &&Value| matches!(interval(trial, metric), [low, high] if (low..=high).contains(&(truth * scale)));
        let coverage = trials.iter().filter(covers).count() as f64 / TRIALS as f64;
        let by_frames = by_frames as f64 / TRIALS as f64;
        println!("{metric}: {coverage:.3} by videos, {by_frames:.3} by frames");
        assert!((0.88..=0.99).contains(&coverage), "{metric}: {coverage}");
        assert!(by_frames < 0.88, "{metric}: {by_frames}");
    }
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
    // Each patient has one lesion found and one missed, so no draw of patients moves the recall.
    let by_patient = eval(&scratch, &half_found(40, |video| format!("p{}", video / 2)), "");
    assert_close(&by_patient["intervals"]["brier"][0], 0.375, 1e-12);
    assert_close(&by_patient["intervals"]["brier"][1], 0.375, 1e-12);
    // A share's interval is still no narrower than Clopper and Pearson's for its 20 of 40 frames.
    assert_close(&by_patient["intervals"]["recall"][0], 0.338018, 1e-6);

    // A binomial with 40 trials at one half has its 2.5% and 97.5% points at 14 and 26.
    let by_video = eval(&scratch, &half_found(40, |_| String::new()), "--bootstrap 5000");
    for metric in ["recall", "auroc", "lesion_sensitivity"] {
        assert_close(&by_video["intervals"][metric][0], 0.35, 0.025);
        assert_close(&by_video["intervals"][metric][1], 0.65, 0.025);
    }
}

#[test]
fn many_stills_get_the_interval_of_independent_images() {
    let rows: String = (0..10_000).map(|row| format!("1,{}\n", u8::from(row >= 2_000))).collect();
    let result = eval(&Scratch::new(), &format!("label,score\n{rows}"), "");
    let half_width = 1.96 * (0.8_f64 * 0.2 / 10_000.0).sqrt();
    assert_close(&result["intervals"]["recall"][0], 0.8 - half_width, 1e-3);
    assert_close(&result["intervals"]["recall"][1], 0.8 + half_width, 1e-3);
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
fn draws_without_a_lesion_are_dropped_and_counted() {
    let videos = (0..60).map(|index| video(&format!("v{index}"), if index < 5 { "1" } else { "0" }, "1"));
    let result =
        eval(&Scratch::new(), &(HEADER.to_owned() + &videos.collect::<String>()), "--bootstrap 5000");
    assert_close(&result["intervals"]["recall"][0], 0.025_f64.powf(1.0 / 5.0), 1e-9);
    // (55/60)^60 of the draws, 27 in 5,000, miss all five.
    assert_close(&result["dropped_draws"]["recall"], 27.0, 16.0);
}
