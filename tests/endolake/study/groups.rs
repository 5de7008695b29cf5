//! Groups that are crossed or binned, and those of lesions by their length.

use serde_json::{Value, json};

use super::{HEADER, eval, video};
use crate::support::{Scratch, assert_contains, words};

/// Each group's value, with its lesions found and its lesions.
fn found(result: &Value) -> Value {
    let row = |group: &Value| {
        json!([group["group_value"], group["metrics"]["lesions_found"], group["metrics"]["lesions"]])
    };
    result["groups"].as_array().unwrap().iter().map(row).collect()
}

fn gate(scratch: &Scratch, options: &str, gate: &str) -> Value {
    let command = [words(options), vec!["--gate", gate, "--format", "json"]].concat();
    scratch.run(&command).json()["gates"][0].clone()
}

/// An erosion and a polyp in the stomach, and then in the colon. The model misses the erosion in the colon.
fn two_organs() -> String {
    let frames = [
        ("stomach", 0.1, 0.1),
        ("stomach + erosion", 0.9, 0.1),
        ("stomach", 0.1, 0.1),
        ("stomach + polyp", 0.1, 0.9),
        ("stomach", 0.1, 0.1),
        ("colon", 0.9, 0.1),
        ("colon", 0.1, 0.1),
        ("colon + erosion", 0.1, 0.9),
        ("colon", 0.1, 0.1),
        ("colon + polyp", 0.1, 0.9),
    ];
    let rows = frames.iter().enumerate().map(|(frame, (label, erosion, polyp))| {
        format!("a,{frame},{label},{erosion},{polyp},\"Oslo, north\"\n")
    });
    "video_id,frame_number,label,erosion,polyp,site\n".to_owned() + &rows.collect::<String>()
}

#[test]
fn findings_cross_with_other_columns_in_groups_gates_and_comparisons() {
    let (scratch, options) = (Scratch::new(), "--multi-label --lesion erosion --lesion polyp");
    let result = eval(&scratch, &two_organs(), &format!("{options} --name old --by context,finding"));
    let of_lesions: Vec<_> = found(&result)
        .as_array()
        .unwrap()
        .iter()
        .filter(|row| row[0].as_str().unwrap().ends_with("erosion"))
        .cloned()
        .collect();
    assert_eq!(json!(of_lesions), json!([["colon,erosion", 0, 1], ["stomach,erosion", 1, 1]]));

    let command = format!("eval p.csv {options}");
    for (rule, passes) in [
        ("lesion_sensitivity[finding=erosion,context=colon]>=1", false),
        ("lesion_sensitivity[finding=Erosion, context=stomach]>=1", true),
        ("lesion_sensitivity[finding=polyp,context=*]>=1", true),
        ("lesion_sensitivity[finding=*,context=*]>=1", false),
        ("false_events[context=stomach,finding=erosion]<=0", true),
        ("false_events[context=colon,finding=erosion]<=0", false),
        ("lesion_sensitivity[site=Oslo, north,finding=polyp]>=1", true),
        ("lesion_sensitivity[class=erosion,context=colon]>=1", true),
    ] {
        let result = gate(&scratch, &command, rule);
        assert_eq!((&result["judged"], &result["passed"]), (&json!(true), &json!(passes)), "{result}");
    }
    assert_eq!(
        gate(&scratch, &command, "lesion_sensitivity[finding=polyp,context=mouth]>=1")["judged"],
        false
    );

    eval(
        &scratch,
        &two_organs().replace("stomach + erosion,0.9", "stomach + erosion,0.1"),
        &format!("{options} --name new"),
    );
    assert_eq!(
        gate(&scratch, "compare old new", "delta.lesion_sensitivity[finding=erosion,context=stomach]>=0")["value"],
        -1.0
    );
}

#[test]
fn lesions_group_by_their_length() {
    let truths = format!("10110{}0{}0", "1".repeat(12), "1".repeat(4));
    let csv =
        HEADER.to_owned() + &video("a", &truths, &format!("11911{}1{}1", "9".repeat(12), "1".repeat(4)));
    let scratch = Scratch::new();
    let result = eval(&scratch, &csv, "--by length");
    assert_eq!(found(&result), json!([["<2", 0, 1], ["2 to <5", 1, 2], ["10 to <30", 1, 1]]));
    assert_eq!(result["groups"][1]["metrics"]["tji_pooled"], 1000.0);
    assert_eq!(result["groups"][1]["undefined"]["specificity"], "the group has lesions, and no frames");
    assert_eq!(found(&eval(&scratch, &csv, "--by length:4")), json!([["<4", 1, 2], ["4+", 1, 2]]));
    // The lesion of one frame has no pair to judge.
    let result = gate(&scratch, "eval p.csv", "tji_pooled[length=*]<=200");
    assert_contains(result["why"].as_str().unwrap(), &["failed in 1 of 2 groups; in `2 to <5`", "skipped"]);
}

#[test]
fn numbers_are_binned_at_edges_or_by_a_width() {
    let scratch = Scratch::new();
    scratch.write("videos.csv", "video_id,age,weight\na,9,heavy\nb,40,70\nc,59.5,70\nd,100,70\n");
    let videos = [("a", "9"), ("b", "1"), ("c", "9"), ("d", "9")]
        .map(|(name, score)| video(name, "01", &format!("1{score}")));
    let by = |by: &str| {
        found(&eval(
            &scratch,
            &(HEADER.to_owned() + &videos.concat()),
            &format!("--labels videos.csv --by {by}"),
        ))
    };
    assert_eq!(by("age:40:60"), json!([["<40", 1, 1], ["40 to <60", 1, 2], ["60+", 1, 1]]));
    assert_eq!(by("Age/50"), json!([["0 to <50", 1, 2], ["50 to <100", 1, 1], ["100 to <150", 1, 1]]));
    assert_eq!(
        gate(&scratch, "eval p.csv --labels videos.csv", "lesion_sensitivity[age:40:60=*]>=0.6")["value"],
        0.5
    );
    for (by, refusal) in [
        ("weight/10", "`heavy`, which is no number"),
        ("age:60:40", "rise"),
        ("age/0", "positive"),
        ("age,age", "with itself"),
    ] {
        assert_contains(
            &scratch.error(&words(&format!("eval p.csv --labels videos.csv --by {by}"))),
            &[refusal],
        );
    }
}

#[test]
fn with_one_score_a_gate_on_findings_is_on_the_classes() {
    let scratch = Scratch::new();
    let csv = HEADER.to_owned() + "a,0,Normal,0\na,1,Ulcer,0.9\na,2,Normal,0\na,3,Polyp,0\n";
    eval(&scratch, &csv, "--name e");
    for command in ["eval p.csv", "compare e e"] {
        let result = gate(&scratch, command, "lesion_sensitivity[finding=*]>=0.5");
        assert_contains(result["why"].as_str().unwrap(), &["failed in 1 of 2 groups; in `Polyp`"]);
        assert_eq!(gate(&scratch, command, "lesion_sensitivity[finding=ulcer]>=0.5")["passed"], true);
    }
}
