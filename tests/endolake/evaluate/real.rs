//! Submissions to the Capsule Vision 2024 Challenge, against its published figures and an independent implementation.

use serde_json::{Value, json};

use super::compare::{assert_no_difference, difference};
use super::{assert_metrics, words};
use crate::support::{Scratch, assert_close, assert_contains, real_data};

const EAI_TRAINING: (&str, &str) = ("eAI_predicted_train_dataset", "training_data");
const EAI_VALIDATION: (&str, &str) = ("eAI_predicted_val_dataset", "validation_data");
const PUPPYOPS_VALIDATION: (&str, &str) = ("PuppyOps_predicted_val_dataset", "validation_data");

fn eval(scratch: &Scratch, workbooks: &[(&str, &str)], options: &str) -> Value {
    let mut args: Vec<String> = words(&format!("eval {options}")).into_iter().map(str::to_owned).collect();
    for (predictions, truth) in workbooks {
        args.push(real_data(&format!("capsule-vision-2024/predictions/{predictions}.xlsx")));
        args.extend(["--labels".to_owned(), real_data(&format!("capsule-vision-2024/truth/{truth}.xlsx"))]);
    }
    scratch.json(&args)
}

#[test]
#[ignore = "needs real data"]
fn eai_gives_the_reference_values() {
    let result = eval(&Scratch::new(), &[EAI_TRAINING, EAI_VALIDATION], "");
    #[rustfmt::skip]
    let expected = [
        ("frames", 53739.0), ("tp", 12569.0), ("fp", 1978.0), ("tn", 38972.0), ("fn", 220.0),
        ("auroc", 0.994121), ("auprc", 0.980080), ("f1", 0.919593),
        ("ece", 0.044641), ("brier", 0.032090), ("nll", 0.121199), ("uec", 0.409225), ("uwds", 0.981724),
        ("lesion_segments", 28.0), ("normal_segments", 139.0), ("missed_segments", 0.0),
        ("tji_mean", 8.428298), ("tji_p95", 66.235632), ("tji_worst", 104.477612),
        ("tdp_mean", 0.969440), ("tdp_p10", 0.971081), ("tdp_worst", 0.513514),
        ("fdl_mean", 0.035714), ("fdl_p95", 0.0), ("fdl_worst", 1.0),
        ("fp_per_1000_mean", 6.470852), ("fp_per_1000_p95", 33.487124), ("fp_per_1000_worst", 81.967213),
        ("fpd_mean", 0.519613), ("fpd_p95", 1.5), ("fpd_worst", 2.5),
        ("vrbi_mean", 8.622699), ("vrbi_p95", 45.427734), ("vrbi_worst", 163.934426),
    ];
    assert_metrics(&result, &expected, 1e-6);
    assert_eq!(result["counts"]["stills"], 14826);
    let worst = |kind: &str| {
        json!(
            ["video_id", "first_frame", "n_frames"].map(|column| &result["worst_segments"][kind][0][column])
        )
    };
    assert_eq!(worst("jitter"), json!(["64440803f87b4843", 17818, 68]));
    assert_eq!(worst("burden"), json!(["8a00709108cd4e2b", 4669, 122]));
}

#[test]
#[ignore = "needs real data"]
fn each_workbook_gives_its_published_multiclass_metrics() {
    for workbook in [EAI_TRAINING, EAI_VALIDATION, PUPPYOPS_VALIDATION] {
        let result = eval(&Scratch::new(), &[workbook], "--bootstrap 0");
        let published =
            std::fs::read(real_data(&format!("capsule-vision-2024/published/{}_metrics.json", workbook.0)));
        let published: Value = serde_json::from_slice(&published.unwrap()).unwrap();
        let number = |value: &Value| value.as_f64().unwrap();
        let expected = [
            ("multiclass_auroc", number(&published["mean_auc"])),
            ("multiclass_balanced_accuracy", number(&published["balanced_accuracy"])),
        ];
        assert_metrics(&result, &expected, 1e-6);
        let classes = result["classes"].as_array().unwrap();
        assert_eq!(classes.len(), 10);
        for class in classes {
            let published = &published["class_wise_metrics"][class["class"].as_str().unwrap()];
            let ours = ["precision", "recall", "specificity", "f1", "auroc"];
            for (ours, theirs) in
                ours.into_iter().zip(["precision", "recall", "specificity", "f1_score", "auc"])
            {
                assert_close(&class[ours], number(&published[theirs]), 1e-6);
            }
        }
    }
}

#[test]
#[ignore = "needs real data"]
fn a_gate_on_missed_segments_fails_where_no_segment_is_long_enough() {
    let (predictions, truth) = EAI_VALIDATION;
    let predictions = real_data(&format!("capsule-vision-2024/predictions/{predictions}.xlsx"));
    let truth = real_data(&format!("capsule-vision-2024/truth/{truth}.xlsx"));
    let finished =
        Scratch::new().run(&["eval", &predictions, "--labels", &truth, "--gate", "missed_segments<=0"]);
    assert_contains(&finished.expect_code(1).stdout, &["judged nothing", "951 of 984 lesions found"]);
}

#[test]
#[ignore = "needs real data"]
fn the_better_auroc_has_the_worse_flicker() {
    let scratch = Scratch::new();
    eval(&scratch, &[EAI_VALIDATION], "--max-gap none --bootstrap 0 --name eai");
    eval(&scratch, &[PUPPYOPS_VALIDATION], "--max-gap none --bootstrap 0 --name puppyops");

    let comparison = scratch.json(&words("compare eai puppyops --gate delta.auroc>=0"));
    let expected = [
        ("auroc", 0.989438, 0.994948),
        ("tji_mean", 34.776700, 72.579516),
        ("vrbi_mean", 10.658067, 1.150964),
        ("lesion_segments", 12.0, 12.0),
        ("normal_segments", 42.0, 42.0),
    ];
    for (metric, baseline, candidate) in expected {
        assert_close(&difference(&comparison, metric)["baseline"], baseline, 1e-6);
        assert_close(&difference(&comparison, metric)["candidate"], candidate, 1e-6);
    }
    let gated = scratch
        .run(&words("compare eai puppyops --gate delta.auroc>=0 --gate delta.tji_mean<=5"))
        .expect_code(1);
    let reasons =
        ["pass  delta.auroc>=0", "FAIL  delta.tji_mean<=5", "went from 34.78 to 72.58", "with more jitter"];
    assert_contains(&gated.stdout, &reasons);
    assert_no_difference(&scratch.json(&words("compare eai eai")));
}
