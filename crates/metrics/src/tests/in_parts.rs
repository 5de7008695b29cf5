//! An evaluation must not depend on how its videos fall into parts, on their order, or on whether they spill.

use endolake_frames::{MissingLabels, Scored};
use endolake_lake::Lake;
use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde_json::Value;

use super::random::{random_frames, random_rule, random_settings};
use super::{parts_of, stored};
use crate::parts::NewPart;
use crate::{Engine, Parts, Settings, TABLES, content_hash};

/// A part for each video, and one for the stills, in a random order.
fn one_by_one(scored: &Scored, random: &mut ChaCha8Rng) -> Parts {
    let workspace = Engine::Local.workspace().unwrap();
    let mut ranges = scored
        .videos()
        .map(|(_, rows)| rows)
        .chain(std::iter::once(scored.video_frames()..scored.len()))
        .collect_vec();
    ranges.shuffle(random);
    let part = |rows: std::ops::Range<usize>| {
        NewPart::new((scored.clone().take(&rows.collect_vec()), MissingLabels::default()), &workspace.scratch)
            .unwrap()
    };
    Parts::new(workspace.clone(), ranges.into_iter().map(part).collect_vec())
}

fn are_close(a: &Value, b: &Value) -> bool {
    match (a, b) {
        (Value::Number(a), Value::Number(b)) => (a.as_f64().unwrap() - b.as_f64().unwrap()).abs() < 1e-9,
        (Value::Object(a), Value::Object(b)) => {
            a.len() == b.len() && a.iter().all(|(key, a)| are_close(a, &b[key]))
        }
        (Value::Array(a), Value::Array(b)) => {
            a.len() == b.len() && a.iter().zip(b).all(|(a, b)| are_close(a, b))
        }
        _ => a == b,
    }
}

#[test]
fn every_table_is_the_same_in_one_part_and_in_many() {
    for seed in 0..4 {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (scored, (rule, abstain)) = (random_frames(random), random_rule(random));
        let by = ["site", "area", "is_ood"].map(String::from).to_vec();
        let settings = Settings { abstain, by, bootstrap: 50, ..random_settings(random) }.or_rule(&rule);
        let sides = [parts_of(scored.clone()), one_by_one(&scored, random)];
        assert_eq!(content_hash(&sides[0]).unwrap(), content_hash(&sides[1]).unwrap());
        let [(_folder, lake, whole), (_other_folder, other_lake, cut)] =
            sides.map(|parts| stored(&parts, &settings));
        assert!(are_close(&whole.details, &cut.details), "seed {seed}:\n{}\n{}", whole.details, cut.details);
        for name in whole.files.iter().chain(&cut.files).map(|file| &file.name).unique() {
            let key = |row: &Value| {
                TABLES.get(name).unwrap().key.iter().map(|column| row[column].to_string()).collect_vec()
            };
            let rows = |lake: &Lake, artifact| {
                lake.read_rows::<Value>(artifact, name).unwrap().into_iter().sorted_by_key(key)
            };
            for (a, b) in rows(&lake, &whole).zip_eq(rows(&other_lake, &cut)) {
                assert!(are_close(&a, &b), "seed {seed}, {name}:\n{a}\n{b}");
            }
        }
    }
}
