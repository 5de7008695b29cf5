//! What `fit` promises of new patients.

use endolake_frames::{Dictionary, DictionaryBuilder, Scored};
use endolake_metrics::{Parts, Settings, fit_threshold};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{HEADER, eval, lesion_scores, patient, video};
use crate::support::{Scratch, assert_contains, words};

/// Each lesion is one frame, before a normal one.
fn validation(patients: &[Vec<f64>]) -> Parts {
    let (mut scored, mut videos, mut labels) = (Scored::default(), DictionaryBuilder::default(), Vec::new());
    for (number, lesions) in patients.iter().enumerate() {
        for (frame, (label, score)) in lesions.iter().flat_map(|score| [(1, *score), (0, 0.0)]).enumerate() {
            videos.push(Some(&format!("v{number:03}")));
            scored.frame_number.push(frame as i64);
            scored.p_lesion.push(score);
            labels.push(label);
        }
    }
    let labels = Dictionary::new(&[vec!["normal".to_owned()], vec!["lesion".to_owned()]], labels);
    let scored =
        Scored { video: videos.finish(), patient: Dictionary::absent(scored.len()), labels, ..scored };
    Parts::of(scored, Default::default()).unwrap()
}

#[test]
fn a_goal_on_the_low_end_holds_on_new_patients_where_a_bare_one_is_a_toss_up() {
    const TRIALS: u64 = 100;
    let patients = |seed, count| {
        let mut random = ChaCha8Rng::seed_from_u64(seed);
        Vec::from_iter((0..count).map(|_| lesion_scores(&mut random)))
    };
    let new = patients(TRIALS, 20_000);
    let peaks: Vec<f64> = new.iter().map(|lesions| lesions.iter().copied().fold(0.0, f64::max)).collect();
    for (goal, scores, expected) in [
        ("lesion_sensitivity.low>=0.8", new.concat(), 0.9..=1.0),
        ("patient_sensitivity.low>=0.8", peaks, 0.9..=1.0),
        ("lesion_sensitivity>=0.8", new.concat(), 0.3..=0.65),
    ] {
        let holds = |seed: &u64| {
            let threshold =
                fit_threshold(&validation(&patients(*seed, 40)), &Settings::default(), goal.parse().unwrap())
                    .unwrap();
            let found =
                scores.iter().filter(|score| **score >= threshold).count() as f64 / scores.len() as f64;
            assert!(found < 0.995, "`{goal}` is met by alerting on everything");
            found >= 0.8
        };
        let share = (0..TRIALS).into_par_iter().filter(holds).count() as f64 / TRIALS as f64;
        println!("{goal} holds in {share}");
        assert!(expected.contains(&share), "{goal}: {share}");
    }
}

fn cohort(patients: usize) -> String {
    let (random, mut csv) = (&mut ChaCha8Rng::seed_from_u64(0), HEADER.to_owned());
    (0..patients).for_each(|number| patient(&mut csv, &format!("v{number}"), &lesion_scores(random), 0));
    csv
}

#[test]
fn too_few_patients_are_refused_with_the_count_that_would_do() {
    let scratch = Scratch::new();
    // 0.025 to the power of 1/36 is the first above 0.9.
    for flag in ["--threshold", "--rule"] {
        let command = format!("fit p.csv --name f {flag} patient_sensitivity.low>=0.9");
        scratch.write("p.csv", cohort(35));
        assert_contains(
            &scratch.error(&words(&command)),
            &["at least 36 validation patients", "there are 35"],
        );
        scratch.write("p.csv", cohort(36));
        assert!(!scratch.ok(&words(&command)).stderr.contains("warning"));
    }
    scratch.write("p.csv", cohort(3));
    assert_contains(
        &scratch.error(&words("fit p.csv --name f --threshold lesion_sensitivity.low>=0.9")),
        &["at least 36"],
    );
    let bare = scratch.ok(&words("fit p.csv --name f --rule lesion_sensitivity>=0.9")).stderr;
    assert_contains(&bare, &["on new patients only about half of the time"]);
}

#[test]
fn the_fitted_threshold_is_the_highest_at_which_eval_meets_the_goal() {
    let (scratch, csv, goal) = (Scratch::new(), cohort(40), "lesion_sensitivity.low>=0.7");
    scratch.write("p.csv", &csv);
    let threshold = scratch.json(&words(&format!("fit p.csv --name f --threshold {goal}")))[0]["threshold"]
        .as_f64()
        .unwrap();
    let low = |threshold: f64| {
        eval(&scratch, &csv, &format!("--threshold {threshold}"))["intervals"]["lesion_sensitivity"][0]
            .as_f64()
            .unwrap()
    };
    assert!(low(threshold) >= 0.7 && low(threshold + 1e-9) < 0.7);
}

#[test]
fn a_budget_of_false_events_is_spent_on_lesions_for_each_finding() {
    let scratch = Scratch::new();
    // Lesions at 0.8, 0.5 and 0.3, and false events at 0.7 and 0.4.
    scratch.write("p.csv", HEADER.to_owned() + &video("a", "10001000100000", "80705040300000"));
    let fitted = |options: &str| scratch.json(&words(&format!("fit p.csv --name f {options}")))[0].clone();
    let budgets = [0, 1, 2]
        .map(|rate| fitted(&format!("--threshold false_events_per_video<={rate}"))["threshold"].clone());
    assert_eq!(budgets, [0.8, 0.5, 0.3]);

    let rows = [
        ("polyp", 8, 0),
        ("normal", 0, 0),
        ("normal", 7, 3),
        ("normal", 0, 0),
        ("polyp", 5, 0),
        ("normal", 0, 0),
        ("ulcer", 0, 4),
    ];
    let rows = rows
        .iter()
        .enumerate()
        .map(|(frame, (label, polyp, ulcer))| format!("a,{frame},{label},0.{polyp},0.{ulcer}\n"));
    scratch
        .write("p.csv", "video_id,frame_number,label,polyp,ulcer\n".to_owned() + &rows.collect::<String>());
    let thresholds = &fitted("--multi-label --threshold false_events_per_video<=0")["thresholds"];
    assert_eq!([&thresholds["polyp"], &thresholds["ulcer"]], [0.8, 0.4]);
}
