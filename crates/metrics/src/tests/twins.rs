//! Holds the Rust that stands in for SQL to that SQL, on random videos.

use endolake_frames::{Dictionary, DictionaryBuilder, Scored};
use endolake_lake::to_rows;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::stored;
use crate::judged::JudgedFrames;
use crate::measure::Measurements;
use crate::rules::try_rules;
use crate::settings::TjiDenominator;
use crate::sql::{Catalog, FILES};
use crate::{Abstain, AlertRule, Engine, MaxGap, Settings, evaluate};

/// Videos with gaps, unlabelled frames, frames of several classes and ties, and then some stills.
fn random_frames(random: &mut ChaCha8Rng) -> Scored {
    let labels = [
        &["Normal"][..],
        &["Normal fold"],
        &["Polyp"],
        &["Ulcer"],
        &["Normal cap", "Ulcer"],
        &["Polyp", "Ulcer"],
        &[],
    ]
    .map(|classes| classes.iter().map(|class| class.to_string()).collect::<Vec<_>>());
    let (mut video, mut label, mut site) =
        (DictionaryBuilder::default(), DictionaryBuilder::default(), DictionaryBuilder::default());
    let mut scored = Scored::default();
    for name in [Some("a"), Some("b'c"), Some("d"), None] {
        let (mut number, step, mut classes) =
            (random.random_range(0..50), random.random_range(1..4), &labels[0]);
        for index in 0..random.random_range(1..if name.is_some() { 200 } else { 5 }) {
            number += if random.random_bool(0.05) { random.random_range(1..9) } else { step };
            if index > 0 && random.random_bool(0.15) {
                classes = labels.choose(random).unwrap();
            }
            video.push(name);
            label.push(Some(classes).filter(|classes| !classes.is_empty()));
            site.push(*[None, None, Some("north"), Some("south")].choose(random).unwrap());
            scored.frame_number.push(if name.is_some() { number } else { 0 });
            scored.still_keys.extend(name.is_none().then(|| format!("still {index}")));
            scored.p_lesion.push(f64::from(random.random_range(0..=10)) / 10.0);
            scored.is_ood.get_or_insert_default().push(random.random_bool(0.1));
        }
    }
    let (site, patient) = (site.finish(), Dictionary::absent(scored.len()));
    let shouted = site.map(|name: &String| (name == "north").then(|| name.to_uppercase()));
    let attributes = vec![("site".to_owned(), site), ("area".to_owned(), shouted)];
    Scored { video: video.finish(), labels: label.finish(), patient, attributes, ..scored }
}

fn random_rule(random: &mut ChaCha8Rng) -> (AlertRule, Option<Abstain>) {
    let threshold = f64::from(random.random_range(0..=10)) / 10.0;
    let rule = AlertRule {
        threshold,
        off_threshold: threshold * [1.0, 0.5].choose(random).unwrap(),
        window: *[1, 1, 3].choose(random).unwrap(),
        min_run: *[1, 1, 2, 4].choose(random).unwrap(),
        median: *[1, 1, 5].choose(random).unwrap(),
        close_gaps: *[0, 0, 2].choose(random).unwrap(),
        min_event: *[1, 1, 3].choose(random).unwrap(),
    };
    (rule, *[None, Some(Abstain::Suppress), Some(Abstain::Review)].choose(random).unwrap())
}

fn random_settings(random: &mut ChaCha8Rng) -> Settings {
    Settings {
        min_segment: random.random_range(0..6),
        max_gap: *[MaxGap::Auto, MaxGap::Unlimited, MaxGap::Frames(4)].choose(random).unwrap(),
        tji_denominator: *[TjiDenominator::Pairs, TjiDenominator::Frames].choose(random).unwrap(),
        capture_rate: Some(3.0).filter(|_| random.random()),
        lesion_gap: *[0, 0, 6].choose(random).unwrap(),
        tolerance: *[0, 0, 3].choose(random).unwrap(),
        accepts_partial_videos: true,
        bootstrap: 0,
        ..Settings::default()
    }
}

#[test]
fn the_sweep_gives_each_rule_the_metrics_that_the_sql_gives_it() {
    const METRICS: &str = "videos tp fp tn fn lesion_sensitivity false_alarms false_alarms_min_2 false_alarms_min_8 \
                           false_alarms_per_hour missed_segments tji_mean fdl_mean vrbi_mean";
    for seed in 0..10 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (scored, settings) = (random_frames(random), random_settings(random));
        let frames = JudgedFrames::new(&scored, &settings).unwrap();
        let rules: Vec<_> = (0..5).map(|_| random_rule(random)).collect();
        let trials = try_rules(&frames, &Measurements::new(&frames, &Engine::Local).unwrap(), &rules);
        for (trial, (rule, abstain)) in trials.iter().zip(rules) {
            let settings = Settings { abstain, ..settings.clone() }.or_rule(&rule);
            let summary = evaluate(&scored, &settings, &Engine::Local).unwrap();
            for name in METRICS.split(' ') {
                let (twin, sql) = (trial.metric(name), summary.metric(name).unwrap().value);
                let is_close = twin.zip(sql).is_some_and(|(twin, sql)| (twin - sql).abs() <= 1e-12 * sql);
                assert!(
                    twin == sql || is_close,
                    "seed {seed}, {rule}: {name} is {twin:?}, and {sql:?} in SQL"
                );
            }
        }
    }
}

#[test]
fn the_stored_tables_and_recut_equal_the_files_of_sql_on_the_lake() {
    for seed in 0..6 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (rule, abstain) = random_rule(random);
        let settings = Settings { abstain, ..random_settings(random) }.or_rule(&rule);
        let (_folder, lake, _) = stored(&random_frames(random), &settings);
        let rows = |query: &str| {
            let mut catalog = Catalog::new(&lake, None);
            if !query.starts_with("SELECT") {
                catalog.set_parameter("evaluation", "e").unwrap();
            }
            let batches = catalog
                .query(query)
                .unwrap()
                .batches
                .map(Result::unwrap)
                .filter(|batch| batch.num_rows() > 0);
            let mut rows: Vec<Value> = batches.flat_map(|batch| to_rows(&batch).unwrap()).collect();
            rows.iter_mut().for_each(|row| _ = row.as_object_mut().unwrap().shift_remove("evaluation"));
            serde_json::to_string_pretty(&rows).unwrap()
        };
        let of_file = |name| rows(FILES.iter().find(|(file, _)| *file == name).unwrap().1);
        let in_order = |table: &str| rows(&format!("SELECT * FROM {table} ORDER BY video_id, first_frame"));

        let segments = of_file("segments");
        assert!(segments.contains("north") && segments.contains("Ulcer"), "seed {seed}");
        assert_eq!(in_order("segments"), segments, "seed {seed}");
        assert_eq!(
            in_order(&format!("recut('e', {}, {})", rule.threshold, settings.min_segment)),
            segments,
            "seed {seed}"
        );
        assert_eq!(in_order("alert_events"), of_file("alert_events"), "seed {seed}");
    }
}
