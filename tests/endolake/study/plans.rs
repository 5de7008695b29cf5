//! `plan`, against studies of new patients that go through `eval` and `compare`.

use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::{HEADER, eval, false_events, lesion_scores, patient, video};
use crate::support::{Scratch, assert_close, assert_contains, words};

/// Stores `old` and `new`, which loses a few lesions. The column `study` has `patients` videos for each value.
fn store(scratch: &Scratch, studies: usize, patients: usize, options: &str) -> Value {
    let random = &mut ChaCha8Rng::seed_from_u64(studies as u64);
    let (mut old, mut new, mut table) = (HEADER.to_owned(), HEADER.to_owned(), "video_id,study\n".to_owned());
    for number in 0..studies * patients {
        let (name, scores, false_events) =
            (format!("v{number}"), lesion_scores(random), false_events(random));
        let kept: Vec<_> =
            scores.iter().map(|score| if random.random_bool(0.03) { 0.0 } else { *score }).collect();
        patient(&mut old, &name, &scores, false_events);
        patient(&mut new, &name, &kept, false_events);
        table += &format!("{name},s{}\n", number / patients);
    }
    scratch.write("studies.csv", table);
    eval(scratch, &old, "--name old --labels studies.csv --attribute study --bootstrap 0");
    eval(scratch, &new, &format!("--name new --labels studies.csv --attribute study {options}"))
}

#[test]
fn the_chance_of_passing_is_that_of_studies_of_new_patients() {
    const STUDIES: usize = 200;
    const PATIENTS: usize = 30;
    let (pilot, real) = (Scratch::new(), Scratch::new());
    store(&pilot, 1, 1500, "--bootstrap 0");
    let gates = "--gate lesion_sensitivity.low>=0.82 --gate false_events_per_video.high<=2.4 --gate delta.lesion_sensitivity.low>=-0.08";
    let plan = pilot.json(&words(&format!("plan new --baseline old --patients {PATIENTS} {gates}")));

    let own = store(&real, STUDIES, PATIENTS, "--by study --bins 1");
    let compared = real.json(&words("compare old new --by study"));
    let passes = |study: usize| {
        let end = |metric: &str, end: usize| own["groups"][study]["intervals"][metric][end].as_f64().unwrap();
        let differences = compared["groups"][study]["metrics"].as_array().unwrap();
        let loss = differences.iter().find(|row| row["metric"] == "lesion_sensitivity").unwrap()["low"]
            .as_f64()
            .unwrap();
        [end("lesion_sensitivity", 0) >= 0.82, end("false_events_per_video", 1) <= 2.4, loss >= -0.08]
    };
    let share = |holds: &dyn Fn([bool; 3]) -> bool| {
        (0..STUDIES).filter(|study| holds(passes(*study))).count() as f64 / STUDIES as f64
    };
    let chances = &plan["sizes"][0];
    for gate in 0..3 {
        let simulated = share(&|passed| passed[gate]);
        println!("gate {gate}: planned {}, simulated {simulated}", chances["by_gate"][gate]);
        assert!((0.15..0.85).contains(&simulated), "the gate is too clear a case to test anything");
        assert_close(&chances["by_gate"][gate], simulated, 0.1);
    }
    assert_close(&chances["chance"], share(&|passed| passed == [true; 3]), 0.1);
}

#[test]
fn the_size_for_the_power_is_the_one_that_the_exact_interval_needs() {
    let scratch = Scratch::new();
    eval(
        &scratch,
        &(HEADER.to_owned()
            + &(0..8).map(|number| video(&format!("v{number}"), "01", "19")).collect::<String>()),
        "--name pilot",
    );
    // No patient is ever missed, and 0.025 to the power of 1/36 is the first above 0.9.
    let screen = scratch
        .ok(&words("plan pilot --gate patient_sensitivity.low>=0.9 --gate specificity_worst>=0.9"))
        .stdout;
    assert_contains(
        &screen,
        &["A study of 36 patients passes with a chance of 80% or more", "pilot's 8 patients"],
    );
    for (gate, refusal) in [
        ("fn<=3", "total"),
        ("delta.recall>=0", "no baseline"),
        ("patient_specificity>=0.5", "every patient has a lesion"),
    ] {
        assert_contains(&scratch.error(&["plan", "pilot", "--gate", gate]), &[refusal]);
    }
}

#[test]
fn a_study_that_lacks_a_rare_class_passes_and_a_worst_case_gets_harder() {
    let rows = (0..40).map(|number| {
        let (class, false_score) = if number == 0 { ("Ulcer", 0.9) } else { ("Polyp", 0.1) };
        format!("v{number},0,Normal,{false_score}\nv{number},1,{class},0.9\n")
    });
    let scratch = Scratch::new();
    eval(&scratch, &(HEADER.to_owned() + &rows.collect::<String>()), "--name pilot");
    let plan = scratch.json(&words("plan pilot --gate lesion_sensitivity[finding=*]>=0.7 --patients 10"));
    assert_eq!(plan["sizes"][0]["chance"], 1.0);
    let screen = scratch.ok(&words("plan pilot --gate specificity_worst>=0.9 --patients 5,100")).stdout;
    assert_contains(&screen, &["Some larger studies are less sure to pass", "with 95% intervals"]);
}
