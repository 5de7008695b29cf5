//! Degenerate training sets and bad input.

use endolake_ood::{Fitter, Head, Kind, Matrix, Model, Samples, Settings};

use crate::support::{Case, assert_close, clusters, feature_kinds, matrix, message};

fn with_rows(rows: &[[f32; 3]], labels: &[u32]) -> Case {
    let weight = matrix(&[[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [1.0, 1.0, 0.0]]);
    Case::new(weight, &[0.0; 3], matrix(rows), labels)
}

/// The last unit is dead, and the last class has no sample.
fn flat() -> Case {
    let rows = [[1, 0], [2, 1], [3, 0], [0, 1], [1, 2], [0, 4]];
    with_rows(&rows.map(|[x, y]| [x as f32, y as f32, 0.0]), &[0, 0, 0, 1, 1, 1])
}

fn warnings(case: &Case, kind: Kind, fixed: &str) -> String {
    case.fit(kind, fixed).unwrap().warnings().join("\n")
}

#[test]
fn a_dead_unit_counts_heavily_in_mds_and_cancels_in_rmds() {
    let (calm, woken) = ([1.0, 1.0, 0.0], [1.0, 1.0, 1.0]);
    assert!(flat().score(Kind::Mds, "", woken) > 1e5 * flat().score(Kind::Mds, "", calm));
    let rmds = |query| [flat().score(Kind::Rmds, "", query)];
    assert_close(&rmds(woken), &rmds(calm), 1e-8);
}

#[test]
fn a_class_without_samples_is_left_out_with_a_warning() {
    for kind in [Kind::Mds, Kind::Rmds, Kind::MahalanobisPlusPlus, Kind::Ncdd] {
        assert!(warnings(&flat(), kind, "").contains("left out: 2"), "{kind}");
    }
    // A mean of zero for the absent class would score the origin 0.
    assert!(flat().score(Kind::Mds, "", [0.0; 3]) > 1.0);
}

#[test]
fn few_samples_are_regularised_and_a_lone_sample_is_its_class_mean() {
    let rows = [[0.0, 0.0, 0.0], [6.0, 0.0, 0.0], [5.0, 5.0, 5.0]];
    let case = with_rows(&rows, &[0, 0, 1]);
    assert!(warnings(&case, Kind::Mds, "").contains("too few"));
    // The trace is 6, so the ridge is 0.1 · 6/3.
    let scores = [5.0, 6.0].map(|z| case.score(Kind::Mds, "", [5.0, 5.0, z]));
    assert_close(&scores, &[0.0, 5.0], 1e-9);
    assert!(message(with_rows(&rows, &[0, 1, 2]).fit(Kind::Mds, "")).contains("every class has one"));
}

#[test]
fn identical_samples_get_the_smallest_ridge_and_no_residual() {
    let case = with_rows(&[[1.0; 3]; 8], &[0; 8]);
    assert_close(&[case.score(Kind::Mds, "", [1.0, 1.0, 2.0])], &[1e12], 1e-9);
    assert!(message(case.fit(Kind::Vim, "")).contains("rank 1"));
    assert!(message(case.fit(Kind::Ncdd, "")).contains("two classes"));
}

#[test]
fn vim_checks_d_and_kappa() {
    assert!(message(flat().fit(Kind::Vim, "vim.d=3")).contains("less than the feature width, 3"));
    assert!(warnings(&flat(), Kind::Vim, "vim.d=2").contains("d is 1 and not 2"));
    let rows = matrix(&[[1.0, 0.0], [0.0, 2.0]]);
    let negative = Case::new(matrix(&[[-1.0, -1.0]]), &[0.0], rows, &[0, 0]);
    assert!(message(negative.fit(Kind::Vim, "")).contains("not positive"));
    assert!(message(negative.fit(Kind::Fdbd, "")).contains("two classes"));
}

#[test]
fn knn_takes_every_sample_when_k_is_larger() {
    assert!(warnings(&flat(), Kind::Knn, "").contains("k is 6 and not 50"));
    assert_close(&[flat().score(Kind::Knn, "", [1.0, 0.0, 0.0])], &[2f64.sqrt()], 1e-9);
}

#[test]
fn knn_is_exact_among_neighbours_that_f32_products_cannot_order() {
    let units = |features: &Matrix| -> Vec<Vec<f64>> {
        let unit = |row: &[f32]| {
            let length = row.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>().sqrt();
            row.iter().map(|&x| f64::from(x) / length).collect()
        };
        features.rows().map(unit).collect()
    };
    for noise in [0.0, 1e-3, 1.0] {
        let (weight, bias) = crate::support::cluster_head(21);
        let case = Case::new(weight, &bias, clusters(700, 21, noise, 1), &[0; 700]);
        let (bank, queries) = (units(&case.train.features), case.set(clusters(9, 21, noise, 2)));
        for k in [1, 7, 300, 700] {
            let kth = |query: &Vec<f64>| {
                let squared = |row: &Vec<f64>| row.iter().zip(query).map(|(a, b)| (a - b).powi(2)).sum();
                let mut distances: Vec<f64> = bank.iter().map(squared).map(f64::sqrt).collect();
                distances.sort_by(f64::total_cmp);
                distances[k - 1]
            };
            let expected: Vec<f64> = units(&queries.features).iter().map(kth).collect();
            let knn = case.fit(Kind::Knn, &format!("knn.k={k}")).unwrap();
            assert_close(&knn.score(queries.samples()).unwrap(), &expected, 1e-7);
        }
    }
}

#[test]
fn negative_features_draw_a_warning_from_the_shaping_detectors() {
    let case = with_rows(&[[1.0, -1.0, 0.0]], &[0]);
    for kind in [Kind::React, Kind::Dice, Kind::Ash, Kind::Scale] {
        assert!(warnings(&case, kind, "").contains("negative"));
        assert_eq!(warnings(&flat(), kind, ""), "");
    }
}

#[test]
fn bad_samples_are_errors_and_never_scores() {
    assert!(message(Matrix::new(vec![0.0, 1.0, 2.0, f32::NAN], 2)).contains("row 2, value 2 is NaN"));
    assert!(message(Matrix::new(vec![f32::INFINITY], 1)).contains("inf"));
    assert!(message(Matrix::new(vec![0f32; 3], 2)).contains("width 2"));
    assert!(message(Head::new(&matrix(&[[1.0]]), Some(&[0.0; 2]))).contains("2 biases"));
    assert!(message(Head::from_safetensors(b"text")).contains("not a safetensors"));

    let case = Case::clusters(60, 6);
    let (narrow, none) = (Case::clusters(3, 5).train, case.set(matrix::<6>(&[])));
    for kind in feature_kinds() {
        let detector = case.fit(kind, "").unwrap();
        assert!(message(detector.score(narrow.samples())).contains("width 5"));
        assert!(message(detector.score(Samples::default())).contains("there are no"));
        assert_eq!(detector.score(none.samples()).unwrap(), [0.0; 0]);
    }
    let error = |samples, labels| message(Fitter::new(&case.model, samples, labels).map(drop));
    assert!(error(none.samples(), None).contains("no training samples"));
    assert!(error(narrow.samples(), None).contains("width 5"));
    assert!(error(case.train.samples(), Some(&[0])).contains("1 labels for 60"));
    assert!(error(case.train.samples(), Some(&[3; 60])).contains("label is 3"));
}

#[test]
fn a_detector_says_what_it_lacks() {
    let (model, features) = (Model::default(), clusters(9, 4, 1.0, 1));
    let fitter = Fitter::new(&model, Samples::of_features(&features), None).unwrap();
    for (kind, need) in [
        (Kind::Vim, "head"),
        (Kind::Msp, "logits"),
        (Kind::Mds, "labels"),
        (Kind::MdsEns, "images"),
        (Kind::GOdin, "trained with the G-ODIN head"),
        (Kind::ConfBranch, "trained with the ConfBranch head"),
    ] {
        assert!(message(fitter.fit(kind, &Settings::default())).contains(need), "{kind}");
    }
}

#[test]
fn bad_settings_name_the_valid_ones() {
    for (key, value, expected) in [
        ("vim.dim", "3", "ViM has vim.d"),
        ("d", "3", "knn.k"),
        ("msp.t", "3", "MSP has none"),
        ("vin.d", "3", "mahalanobis++"),
        ("knn.k", "0", "1 or more"),
        ("vim.d", "2.5", "whole number"),
        ("react.percentile", "101", "0 to 100"),
        ("ash.variant", "x", "b, p, s"),
        ("energy.temperature", "inf", "above 0"),
    ] {
        assert!(message(Settings::default().set(key, value)).contains(expected), "{key}");
    }
    assert_eq!(Kind::ALL.len(), 20);
    assert_eq!("godin".parse::<Kind>().unwrap(), Kind::GOdin);
    assert_eq!("Mahalanobis_PP".parse::<Kind>().unwrap(), Kind::MahalanobisPlusPlus);
}
