//! Real predictions on whole videos, against the values of an independent NumPy implementation.

use serde_json::Value;

use super::{assert_metrics, assert_undefined, group, words};
use crate::support::{Scratch, assert_contains, finish, real_data};

pub const FINDINGS: [&str; 9] = [
    "active bleeding",
    "angiectasia",
    "blood",
    "erosion",
    "erythema",
    "hematin",
    "lymphangioectasis",
    "polyp",
    "ulcer",
];

pub fn galar(options: &str) -> Vec<String> {
    let [predictions, truth] =
        ["predictions", "truth"].map(|name| real_data(&format!("galar/{name}.json.gz")));
    let lesions = FINDINGS.into_iter().flat_map(|finding| ["--lesion", finding]);
    ["eval", &predictions, "--labels", &truth]
        .into_iter()
        .chain(lesions)
        .chain(words(options))
        .map(str::to_owned)
        .collect()
}

#[test]
#[ignore = "needs real data"]
fn galar_gives_the_reference_values() {
    let scratch = Scratch::new();
    let [plain, joined] =
        ["--by finding", "--by finding --lesion-gap 10"].map(|options| scratch.json(&galar(options)));
    assert_metrics(&plain, &[("frames", 376_414.0), ("videos", 3.0), ("unscored_videos", 77.0)], 0.0);
    let names =
        ["lesions", "lesions_found", "events", "false_events", "event_f1_10", "event_f1_50", "event_ap_50"];
    let expected = [
        ("polyp", [332.0, 73.0, 973.0, 894.0, 0.091954, 0.029119, 0.001118], [154.0, 50.0]),
        ("blood", [238.0, 90.0, 176.0, 66.0, 0.299517, 0.159420, 0.025998], [84.0, 18.0]),
        ("ulcer", [79.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0], [45.0, 0.0]),
    ];
    for (finding, values, with_gap) in expected {
        println!("{finding}");
        assert_metrics(group(&plain, finding), &names.into_iter().zip(values).collect::<Vec<_>>(), 1e-6);
        assert_metrics(group(&joined, finding), &names.into_iter().zip(with_gap).collect::<Vec<_>>(), 0.0);
    }
    let hematin = group(&plain, "hematin");
    assert_metrics(hematin, &names.into_iter().zip([0.0, 0.0, 3288.0, 3288.0]).collect::<Vec<_>>(), 0.0);
    names[4..].iter().for_each(|name| assert_undefined(hematin, name, "no lesion"));
}

#[test]
#[ignore = "needs real data"]
fn the_readme_quotes_what_galar_gives() {
    let screen = Scratch::new().ok(&galar("--only-videos 40 --only-videos 43 --only-videos 54")).stdout;
    let readme = std::fs::read_to_string(crate::support::project_file("README.md")).unwrap();
    let quoted = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(quoted.lines().count() > 10);
    assert_contains(&screen, &quoted.lines().collect::<Vec<_>>());
}

fn cholec80(scratch: &Scratch, videos: impl Iterator<Item = usize>) -> Value {
    let files =
        videos.map(|video| format!("phase/video{video}-phase.txt --labels gt-phase/video{video}-phase.txt "));
    let options = "--header frame,prediction --labels-header frame,label --lesion none";
    scratch.json(&words(&format!("eval {}{options}", files.collect::<String>())))
}

#[test]
#[ignore = "needs real data"]
fn cholec80_gives_the_reference_values() {
    let scratch = Scratch::new();
    finish(scratch.other_command("tar").args(["-xzf", &real_data("cholec80/phases.tar.gz")])).expect_code(0);
    let all = [
        ("multiclass_accuracy", 0.860588),
        ("class_changes", 2258.0),
        ("true_class_changes", 235.0),
        ("edit_score", 0.182207),
    ];
    assert_metrics(&cholec80(&scratch, 41..=80), &all, 1e-6);
    let later = [("multiclass_accuracy", 0.880155), ("class_changes", 890.0), ("edit_score", 0.195116)];
    assert_metrics(&cholec80(&scratch, 61..=80), &later, 1e-6);
}
