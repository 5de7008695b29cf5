//! Holds the sweep, and the inputs that an evaluation makes from memory, to the files of `sql/` on random videos.

use endolake_lake::to_rows;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::random::{random_frames, random_rule, random_settings};
use super::{parts_of, stored, video};
use crate::evaluation::summarise;
use crate::judged::for_each_part;
use crate::measure::{Measurements, parameters, with_inputs};
use crate::rules::try_rules;
use crate::sql::{Catalog, FILES};
use crate::study::{Study, Wanted};
use crate::{Settings, evaluate};

#[test]
fn the_sweep_gives_each_rule_the_metrics_that_the_sql_gives_it() {
    const METRICS: &str = "videos tp fp tn fn lesion_sensitivity false_alarms false_alarms_min_2 false_alarms_min_8 \
                           false_alarms_per_hour missed_segments tji_mean fdl_mean vrbi_mean";
    for seed in 0..10 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (parts, settings) = (parts_of(random_frames(random)), random_settings(random));
        let rules: Vec<_> = (0..5).map(|_| random_rule(random)).collect();
        let study = Study::new(&parts.overview, &settings, Wanted::Summary).unwrap();
        let trials = for_each_part(&parts, &study, |frames| {
            let Measurements { segments, lesions, .. } =
                Measurements::new(frames, &mut with_inputs(frames, &parameters(frames)?)?)?;
            Ok(try_rules(frames, &segments, &lesions, &rules))
        });
        let trials = trials.unwrap().remove(0);
        for (trial, (rule, abstain)) in trials.iter().zip(rules) {
            let settings = Settings { abstain, ..settings.clone() }.or_rule(&rule);
            let summary = evaluate(&parts, &settings).unwrap();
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
        let (_folder, lake, _) = stored(&parts_of(random_frames(random)), &settings);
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
        for (table, columns) in
            [("lesions", "lesion_id, n_frames, found"), ("events", "n_frames, peak, is_false")]
        {
            let columns = format!("video_id, first_frame, last_frame, {columns}");
            let stored = in_order(&format!("(SELECT {columns} FROM {table})"));
            assert_eq!(
                stored,
                rows(&format!(
                    "WITH file AS (SELECT * FROM \"{table}.sql\") SELECT {columns} FROM file ORDER BY 1, 2"
                )),
                "seed {seed}"
            );
        }
    }
}

#[test]
fn another_rule_in_lesions_sql_moves_the_headline() {
    // The three lesions have one alert, three and none.
    let parts = parts_of(video("0111 0111 0111", "1911 1999 1111"));
    let found_under = |rule: &str| {
        let edit = |&(name, text): &(&'static str, &str)| {
            (name, &*text.replace("sum(near_frames) > 0", rule).leak())
        };
        let mut study = Study::new(&parts.overview, &Settings::default(), Wanted::Summary).unwrap();
        study.files = Vec::from_iter(FILES.iter().map(edit)).leak();
        summarise(&parts, study, None).unwrap().metric("lesions_found").unwrap().value
    };
    assert_eq!(found_under("sum(near_frames) > 0"), Some(2.0));
    assert_eq!(found_under("sum(near_frames) >= 2"), Some(1.0));
}
