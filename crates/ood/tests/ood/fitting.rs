//! What holds for every detector: tuning, thresholds, independence of the batch, and storage.

use endolake_ood::{Detector, Kind, Matrix, Separation};

use crate::support::{Case, clusters, feature_kinds, message, settings};

#[test]
fn a_score_does_not_depend_on_its_batch() {
    let case = Case::clusters(90, 13);
    let all = case.set(clusters(401, 13, 2.0, 2));
    for kind in feature_kinds() {
        let detector = case.fit(kind, "").unwrap();
        let together = detector.score(all.samples()).unwrap();
        for row in [0, 7, 191, 192, 400] {
            let alone = case.set(Matrix::new(all.features.row(row).to_vec(), 13).unwrap());
            assert_eq!(detector.score(alone.samples()).unwrap(), [together[row]], "{kind}");
        }
    }
}

#[test]
fn the_threshold_accepts_95_percent_of_validation() {
    let case = Case::clusters(90, 12);
    let id = case.set(clusters(50, 12, 1.0, 2));
    let fitter = case.fitter().with_validation(id.samples(), None).unwrap();
    for kind in feature_kinds() {
        let detector = fitter.fit(kind, &settings("dice.percentile=50")).unwrap();
        let (scores, threshold) = (detector.score(id.samples()).unwrap(), detector.threshold());
        let rejected = scores.iter().filter(|&&score| score > threshold.unwrap());
        assert_eq!(rejected.count(), 2, "{kind}");
        assert!(detector.tuned().is_empty());
        assert_eq!(case.fit(kind, "").unwrap().threshold(), None);
    }
}

#[test]
fn tuning_takes_the_first_grid_value_with_the_best_validation_auroc() {
    let case = Case::clusters(300, 16);
    let [id, ood] = [(1.0, 2), (1.5, 3)].map(|(noise, seed)| case.set(clusters(60, 16, noise, seed)));
    let fitter = case.fitter().with_validation(id.samples(), Some(ood.samples())).unwrap();
    let grids: [(Kind, &str, &str, &[f64]); 5] = [
        (Kind::Vim, "d", "", &[2.0, 4.0, 8.0, 12.0]),
        (Kind::Knn, "k", "", &[50.0, 100.0, 200.0, 300.0]),
        (Kind::React, "percentile", "", &[85.0, 90.0, 95.0, 99.0]),
        (Kind::Gen, "gamma", "", &[0.01, 0.1, 0.5, 1.0, 2.0, 5.0, 10.0]),
        (Kind::Ncdd, "a1", "ncdd.a2=3", &[-2.0, -1.0, 0.0, 1.0, 2.0, 3.0, 4.0]),
    ];
    for (kind, name, fixed, grid) in grids {
        let auroc = |value: f64| {
            let detector = case.fit(kind, &format!("{fixed} {}.{name}={value}", kind.name()));
            let [id, ood] = [&id, &ood].map(|set| detector.as_ref().unwrap().score(set.samples()));
            Separation::of(&id.unwrap(), &ood.unwrap()).unwrap().auroc
        };
        let best = grid.iter().copied().reduce(|a, b| if auroc(b) > auroc(a) { b } else { a });
        let detector = fitter.fit(kind, &settings(fixed)).unwrap();
        assert_eq!(detector.settings()[name].as_f64(), best, "{kind}");
        assert_eq!(detector.tuned(), [name]);
    }
    let tied = case.fitter().with_validation(id.samples(), Some(id.samples())).unwrap();
    assert_eq!(tied.fit(Kind::Vim, &settings("")).unwrap().settings()["d"], 2);
}

#[test]
fn a_loaded_detector_scores_as_the_saved_one() {
    let case = Case::clusters(40, 12);
    let [id, ood] = [(1.0, 2), (2.0, 3)].map(|(noise, seed)| case.set(clusters(20, 12, noise, seed)));
    let fitter = case.fitter().with_validation(id.samples(), Some(ood.samples())).unwrap();
    for kind in feature_kinds() {
        let detector = fitter.fit(kind, &settings("")).unwrap();
        let saved = detector.save().unwrap();
        let loaded = Detector::load(&saved.json, &saved.safetensors).unwrap();
        assert_eq!(loaded.score(ood.samples()).unwrap(), detector.score(ood.samples()).unwrap());
        assert_eq!(loaded.threshold(), detector.threshold());
        assert_eq!(loaded.save().unwrap(), saved);
    }
}

#[test]
fn the_first_format_stays_readable_and_damage_is_an_error() {
    let json = r#"{"format_version": 1, "detector": "knn", "feature_width": 2, "classes": null,
        "settings": {"k": 1}, "tuned": [], "threshold": 0.5, "warnings": []}"#;
    let header = br#"{"unit_features":{"dtype":"F32","shape":[1,2],"data_offsets":[0,8]}}"#;
    let length = (header.len() as u64).to_le_bytes();
    let arrays = [&length[..], header, &1f32.to_le_bytes(), &[0; 4]].concat();
    let query = crate::support::matrix(&[[-2.0, 0.0]]);
    let score = |json: &str, arrays: &[u8]| {
        Detector::load(json.as_bytes(), arrays)?.score(endolake_ood::Samples::of_features(&query))
    };
    assert_eq!(score(json, &arrays).unwrap(), [2.0]);

    assert!(message(score(json, &arrays[..arrays.len() - 1])).contains("damaged"));
    for (from, to, expected) in [
        ("version\": 1", "version\": 2", "upgrade"),
        ("\"k\": 1", "\"k\": 0", "damaged"),
        ("\"k\": 1", "\"k\": 2", "stored features"),
        ("knn", "mds", "no f64 array"),
        ("{", "", "damaged"),
    ] {
        assert!(message(score(&json.replace(from, to), &arrays)).contains(expected), "{to}");
    }
}
