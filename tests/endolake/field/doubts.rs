//! Each doubt is said where it applies and nowhere else, and its advice gives the right result.

use rand::{Rng, SeedableRng};

use super::*;
use crate::input::files::write_images;
use crate::support::assert_contains;

#[test]
fn scores_of_being_normal_and_confidences_are_doubted() {
    let with_score = |name: &str, score: fn(f64) -> f64| {
        table(&format!("video,frame,{name}"), |frame, p, _| format!("clip,{frame},{:.3}", score(p)))
    };
    let scratch = folder(&[
        ("reversed.csv", &with_score("score", |p| 1.0 - p)),
        ("logit.csv", &with_score("logit", |p| 0.5 - p)),
        ("named.csv", &with_score("p_normal", |p| 1.0 - p)),
        ("sure.csv", &with_score("score", |p| p.max(1.0 - p))),
    ]);
    for (file, advice) in [("reversed.csv", "--scores normal"), ("logit.csv", "--scores normal-logit")] {
        assert_contains(
            &warnings(&eval(&scratch, &format!("{file} --labels labels.csv"))),
            &["far lower", advice],
        );
        let result = eval(&scratch, &format!("{file} --labels labels.csv {advice}"));
        assert_eq!((counts(&result), warnings(&result).contains("--scores")), (USUAL, false));
    }
    assert_contains(&refusal(&scratch, "named.csv --labels labels.csv"), &["--column score=NAME"]);
    assert_eq!(counts(&eval(&scratch, "named.csv --labels labels.csv --column score=p_normal")), USUAL);
    assert_contains(
        &warnings(&eval(&scratch, "sure.csv --labels labels.csv")),
        &["never falls below 1/2", "--scores confidence"],
    );
}

#[test]
fn labels_that_fit_one_frame_over_are_doubted_and_noisy_ones_are_not() {
    let (scratch, mut random) = (Scratch::new(), rand_chacha::ChaCha8Rng::seed_from_u64(3));
    let has_lesion = |frame: i64| frame % 10 >= 4 && frame % 10 < 8;
    for (offset, noise) in [(0, 0.3), (0, 0.9), (1, 0.3), (-1, 0.3)] {
        let line = |frame: i64| {
            let score = (1.0 - noise) * f64::from(has_lesion(frame)) + noise * random.random::<f64>();
            format!("v,{},{score},{}\n", frame * 5, u8::from(has_lesion(frame + offset)))
        };
        scratch.write(
            "p.csv",
            "video,frame,p_lesion,label\n".to_owned() + &(1..100).map(line).collect::<String>(),
        );
        let doubts = warnings(&eval(&scratch, "p.csv"));
        assert_eq!(doubts.contains("--label-offset"), offset != 0, "{doubts}");
        if offset != 0 {
            let advice = format!("--label-offset {}", offset * 5);
            assert_contains(&doubts, &[&advice]);
            assert_eq!(counts(&eval(&scratch, &format!("p.csv {advice}")))[..3], [40, 0, 0]);
            assert!(!warnings(&eval(&scratch, "p.csv --label-offset 0")).contains("one frame"));
        }
    }
}

#[test]
fn one_video_made_of_many_folders_is_doubted() {
    let paths = ["case 1.a/frame_1.png", "case 1.a/frame_2.png", "case 2.b/frame_7.png"];
    let scratch = folder(&[
        (
            "cases.csv",
            &format!("path,label,score\n{},0,.1\n{},1,.9\n{},1,.9\n", paths[0], paths[1], paths[2]),
        ),
        ("classes.csv", "path,label,score\ntest/Normal/v_1.png,Normal,.1\nval/Polyp/v_2.png,Polyp,.9\n"),
    ]);
    let doubts = warnings(&eval(&scratch, "cases.csv"));
    assert_contains(&doubts, &["2 folders are one video, `frame`"]);
    let pattern = doubts.split('\'').find(|part| part.contains("?<video>")).unwrap();
    assert_eq!(scratch.json(&["eval", "cases.csv", "--name-pattern", pattern])["metrics"]["videos"], 2);
    assert!(!warnings(&eval(&scratch, "classes.csv")).contains("folders"));
    write_images(
        &scratch,
        &["d/Polyp/case1/frame_1.png", "d/Polyp/case2/frame_7.png", "d/Normal/case2/frame_8.png"],
    );
    assert_contains(&scratch.ok(&words("ingest d --name d")).stderr, &["2 folders are one video"]);
}

#[test]
fn a_class_that_looks_misspelt_or_joined_is_doubted() {
    let scratch =
        folder(&[("p.csv", "label,score\nNormal,.1\nPolyp,.9\nPolpy,.9\nUlcer,.9\nNormal|Ulcer,.8\n")]);
    assert_contains(&scratch.error(&words("eval p.csv")), &["--synonym 'Polpy=Polyp'"]);
    assert_contains(
        &scratch.ok(&words("eval p.csv --synonym Polpy=Polyp --format markdown")).stdout,
        &["Open checks", "--label-separator"],
    );
    let result = eval(&scratch, "p.csv --synonym Polpy=Polyp --label-separator |");
    assert_eq!((counts(&result), warnings(&result).contains("look")), ([4, 0, 0, 1], false));
}

#[test]
fn kvasirs_spellings_rename_only_its_own_classes() {
    let scratch = Scratch::new();
    for (labels, shown) in [
        ("Normal,Blood,Ileo-cecal valve", "Blood - fresh,Ileocecal valve,Normal clean mucosa"),
        ("Normal,Blood,Ileocecal valve", "Blood,Ileocecal valve,Normal"),
        ("Normal,Erythematous,Reduced Mucosal View,Worms", "Erythematous,Normal,Reduced Mucosal View,Worms"),
    ] {
        let lines = labels.split(',').enumerate().map(|(frame, label)| format!("v,{frame},{label}\n"));
        scratch.write("t.csv", "video,frame,label\n".to_owned() + &lines.collect::<String>());
        let summary = scratch.json(&words("ingest t.csv --name d"));
        assert_eq!(Vec::from_iter(summary["classes"].as_object().unwrap().keys().cloned()).join(","), shown);
    }
}
