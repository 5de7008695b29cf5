use super::*;
use crate::support::assert_contains;

#[test]
fn a_vector_in_a_cell_is_a_score_for_each_class() {
    let printers: [fn(f64) -> String; 4] = [
        |p| format!("[{:.1}, {p}, 0]", 1.0 - p),
        |p| format!("[{:.1}\n {p} 0. ]", 1.0 - p),
        |p| format!("tensor([[{:.4}, {p:.4}, 0.0000]], device='cuda:0')", 1.0 - p),
        |p| format!("[np.float32({:.1}), np.float32({p}), np.float32(0.0)]", 1.0 - p),
    ];
    for print in printers {
        let line = |frame, p, _| format!("\"('clip',)\",tensor({frame}),\"{}\"", print(p));
        let scratch = folder(&[("v.csv", &table("video,frame,probs", line))]);
        let result = eval(&scratch, "v.csv --labels labels.csv --classes Normal,Polyp,Ulcer");
        assert_eq!((counts(&result), warnings(&result).contains("quote")), (USUAL, false));
        assert_contains(&refusal(&scratch, "v.csv --labels labels.csv"), &["--classes"]);
        assert_contains(&refusal(&scratch, "v.csv --labels labels.csv --normal 0"), &["--classes"]);
        assert_contains(
            &refusal(&scratch, "v.csv --labels labels.csv --classes Normal,Polyp"),
            &["3 scores a row"],
        );
    }
    let logits = table("video,frame,target,logits", |frame, p, is_polyp| {
        format!("clip,{frame},tensor({}),\"[0, {}]\"", u8::from(is_polyp), (p / (1.0 - p)).ln())
    });
    let scratch = folder(&[("l.csv", &logits), ("cut.csv", &logits.replacen("[0, ", "[0, ..., ", 1))]);
    assert_eq!(counts(&eval(&scratch, "l.csv")), USUAL);
    assert_contains(&refusal(&scratch, "cut.csv"), &["row 2", "`...`"]);
}

#[test]
fn the_top_class_with_its_confidence_is_never_taken_for_a_lesions_probability() {
    let line = |frame, p: f64, _| format!("clip_{frame}.jpg,{},{:.1}", class(p > 0.5), p.max(1.0 - p));
    let two = |frame, p: f64, _| {
        format!(
            "clip_{frame}.jpg,{},{},{:.1},{:.1}",
            class(p > 0.5),
            class(p < 0.5),
            p.max(1.0 - p),
            p.min(1.0 - p)
        )
    };
    let top = table("filename,label,prob", line);
    let scratch = folder(&[
        ("top.csv", &top),
        ("index.csv", &top.replace("label", "index").replace("Normal", "0").replace("Polyp", "1")),
        ("two.csv", &table("filename,label_0,label_1,prob_0,prob_1", two)),
    ]);
    for file in ["top.csv", "index.csv"] {
        assert_contains(
            &refusal(&scratch, &format!("{file} --labels labels.csv")),
            &["1/2", "--scores confidence"],
        );
    }
    for arguments in
        ["top.csv --scores confidence", "index.csv --scores confidence --classes Normal,Polyp", "two.csv"]
    {
        let result = eval(&scratch, &format!("{arguments} --labels labels.csv"));
        assert_eq!((counts(&result), &result["metrics"]["auroc"]), (USUAL, &1.0.into()), "{arguments}");
    }
    assert_eq!(counts(&eval(&scratch, "top.csv --labels labels.csv --scores probability")), [2, 4, 0, 0]);
}

#[test]
fn columns_like_prob_0_are_named_by_their_class() {
    let three = "filename,label,prob_0,prob_1,prob_2\na.jpg,0,.7,.2,.1\nb.jpg,2,.1,.7,.2\nc.jpg,1,0,1,0\nd.jpg,1,.2,.6,.2\n";
    let named =
        table("video,frame,loss,Normal_logit,Polyp_logit", |frame, p, _| format!("clip,{frame},7.5,0.5,{p}"));
    let flags = "label,prob_0,prob_1,prob_2\n1,.7,.2,.1\n0,.1,.7,.2\n";
    let scratch = folder(&[("three.csv", three), ("named.csv", &named), ("flags.csv", flags)]);
    for normal in ["1", "prob_1"] {
        assert_eq!(counts(&eval(&scratch, &format!("three.csv --normal {normal}"))), [1, 0, 1, 2]);
    }
    assert_eq!(counts(&eval(&scratch, "three.csv --classes Ulcer,Normal,Polyp")), [1, 0, 1, 2]);
    assert_eq!(counts(&eval(&scratch, "named.csv --labels labels.csv")), USUAL);
    assert_eq!(counts(&eval(&scratch, "flags.csv --normal prob_1")), [1, 0, 0, 1]);
}

#[test]
fn a_file_for_each_video_is_named_by_itself_its_folder_or_a_pattern() {
    let scores = table("frame,score", |frame, p, _| format!("{frame},{p}"));
    let labels = table("frame,label", |frame, _, is_polyp| format!("{frame},{}", class(is_polyp)));
    let bare = table("score", |_, p, _| p.to_string());
    let scratch = folder(&[("predictions.csv", &scores), ("truth.csv", &labels), ("v7.csv", &labels)]);
    for video in ["v1", "v2"] {
        for (name, content) in [
            ("flat/@.csv", &scores),
            ("deep/@/out.csv", &scores),
            ("marked/out_@.csv", &scores),
            ("bare/@.csv", &bare),
            ("truth/@.txt", &labels),
        ] {
            scratch.write(&name.replace('@', video), content);
        }
    }
    for predictions in ["flat", "deep", "bare", r"marked --video-pattern (v\d+)\."] {
        let result = eval(&scratch, &format!("{predictions} --labels truth"));
        assert_eq!(
            (counts(&result), &result["metrics"]["videos"]),
            ([4, 2, 0, 6], &2.into()),
            "{predictions}"
        );
    }
    assert_contains(&refusal(&scratch, "marked --labels truth"), &["--video-pattern"]);
    assert_eq!(counts(&eval(&scratch, "predictions.csv --labels truth.csv")), USUAL);
    assert_contains(&refusal(&scratch, "scores.csv --labels v7.csv"), &["video `clip`", "video `v7`"]);
    scratch.write("bare/v1.csv", "score\n0.1\n0.9\n");
    assert_contains(&refusal(&scratch, "bare --labels truth"), &["v1.csv has 2 rows", "frame 5"]);
}

#[test]
fn a_table_with_no_header_is_refused_until_its_columns_are_named() {
    let phases = table("", |frame, p, _| format!("{}\t{}", frame * 25, u8::from(p > 0.5)));
    let truth = table("", |frame, _, is_polyp| format!("{} {}", frame * 25, u8::from(is_polyp)));
    let scratch = folder(&[("p/v1.txt", &phases), ("t/v1.txt", &truth)]);
    assert_contains(&refusal(&scratch, "p --labels t"), &["no header", "--header"]);
    assert_contains(&refusal(&scratch, "p --labels t --header frame,prediction"), &["--labels-header"]);
    assert_contains(&refusal(&scratch, "p --header video,frame,score"), &["3 columns", "has 2"]);
    assert_eq!(
        counts(&eval(&scratch, "p --labels t --header frame,prediction --labels-header frame,label")),
        USUAL
    );
}

#[test]
fn skipped_rows_are_listed_and_their_lesions_are_not_forgotten() {
    let good = table("video,frame,score,label", |frame, p, is_polyp| {
        format!("clip,{frame},{p},{}", class(is_polyp))
    });
    let bad = good.clone() + "clip,6,nan,Polyp\nclip,7,,Polyp\nclip,x,0.5,Normal\nclip,9,0,5,Normal\n";
    let lines = table("", |frame, p, _| format!(r#"{{"video":"clip","frame":{frame},"score":{p}}}"#))
        + r#"{"video":"cl"#;
    let scratch =
        folder(&[("bad.csv", &bad), ("cut.jsonl", &lines), ("logits.csv", &good.replace("0.1", "-2"))]);
    let result = eval(&scratch, "bad.csv --on-bad-row skip");
    assert_eq!((counts(&result), &result["metrics"]["lesion_sensitivity"]), (USUAL, &0.5.into()));
    assert_contains(&warnings(&result), &["`nan`", "2 such rows: 8-9", "1 such row: 10", "1 such row: 11"]);
    let result = eval(&scratch, "cut.jsonl --labels labels.csv --on-bad-row skip");
    assert_eq!(counts(&result), USUAL);
    assert_contains(&warnings(&result), &["row 7 is no JSON"]);
    assert_contains(&refusal(&scratch, "logits.csv --on-bad-row skip"), &["--scores logit"]);
    scratch.write("one.csv", good + "clip,6,nan,Polyp\n");
    assert_contains(&refusal(&scratch, "one.csv"), &["row 8", "--on-bad-row skip"]);
    scratch.write("most.csv", "label,score\n1,x\n1,y\n0,0.1\n");
    assert_contains(&refusal(&scratch, "most.csv --on-bad-row skip"), &["too many to skip"]);
}

#[test]
fn a_widened_float32_meets_the_threshold_that_its_decimal_meets() {
    let scratch = folder(&[(
        "wide.csv",
        &format!("label,score\n1,{}\n1,{}\n0,0.0\n", f64::from(0.7_f32), f64::from(0.1_f32)),
    )]);
    assert_eq!(counts(&eval(&scratch, "wide.csv --threshold 0.7")), [1, 0, 1, 1]);
    assert_eq!(
        counts(&eval(&scratch, &format!("wide.csv --threshold {}", f64::from(0.1_f32)))),
        [2, 0, 0, 1]
    );
}

#[test]
fn two_inch_marks_that_swallow_rows_are_named() {
    let note = |frame| ["", "\"5 mm", "", "7\"", "\"two\nlines\"", ""][frame];
    let scratch = folder(&[(
        "q.csv",
        &table("video,frame,score,note", |frame, p, _| format!("clip,{frame},{p},{}", note(frame))),
    )]);
    assert_contains(
        &warnings(&eval(&scratch, "q.csv --labels labels.csv")),
        &["quote in row 3", "next 2 rows"],
    );
}

#[test]
fn a_rows_place_is_not_trusted_once_rows_have_moved_or_gone() {
    let scratch = folder(&[
        ("sorted/clip.csv", ",score\n0,0.1\n5,0.1\n1,0.2\n2,0.6\n4,0.8\n3,0.9\n"),
        ("blank/clip.csv", "score\n0.1\n\"\"\n0.6\n0.9\n0.8\n0.1\n0.1\n"),
        ("series/clip.csv", &table("0", |_, p, _| p.to_string())),
    ]);
    assert_contains(&refusal(&scratch, "sorted --labels labels.csv"), &["its index does not count"]);
    assert_contains(&refusal(&scratch, "blank --labels labels.csv"), &["empty rows"]);
    assert_contains(&refusal(&scratch, "series --labels labels.csv"), &["--column score=0"]);
    assert_eq!(counts(&eval(&scratch, "series --labels labels.csv --column score=0")), USUAL);
}

#[test]
fn columns_that_only_resemble_ranks_times_or_a_chosen_class_are_not_taken_for_them() {
    let flag = u8::from;
    let one_hot = |_, p: f64, is_polyp: bool| {
        format!("{0},{1},{0},{2},{3}", flag(is_polyp), flag(!is_polyp), 1.0 - p / 2.0, p / 2.0)
    };
    let scratch = folder(&[
        ("one_hot.csv", &table("label,label_0,label_1,prob_0,prob_1", one_hot)),
        ("times.csv", &table("score,label,start,end", |_, p, is_polyp| format!("{p},{is_polyp},8,16"))),
        (
            "named.csv",
            &table("label,prob_0,prob_1", |_, p, is_polyp| format!("{},{},{p}", class(is_polyp), 1.0 - p)),
        ),
        (
            "high.csv",
            &table("video,frame,label,score", |frame, p, is_polyp| {
                format!("clip,{frame},{},{}", flag(is_polyp), 0.5 + p / 2.0)
            }),
        ),
    ]);
    for arguments in [
        "one_hot.csv --normal prob_0 --threshold 0.25",
        "times.csv",
        "named.csv --lesion prob_1 --lesion Polyp",
        "high.csv --labels labels.csv --threshold 0.75",
    ] {
        assert_eq!(counts(&eval(&scratch, arguments)), USUAL, "{arguments}");
    }
    for name in ["a/test/p.csv", "b/test/p.csv"] {
        scratch
            .write(name, table("frame,score,label", |frame, p, is_polyp| format!("{frame},{p},{is_polyp}")));
    }
    assert_eq!(counts(&eval(&scratch, "a b")), [4, 2, 0, 6]);
}

#[test]
fn rows_with_no_keys_are_not_joined_when_a_shared_column_shows_two_orders() {
    let scratch = Scratch::new();
    scratch.write("scores.csv", "id,score\nx,0.1\ny,0.9\n");
    scratch.write("same.csv", "id,label\nx,1\ny,0\n");
    scratch.write("sorted.csv", "id,label\ny,0\nx,1\n");
    assert_eq!(scratch.json(&["eval", "scores.csv", "--labels", "same.csv"])["metrics"]["auroc"], 0.0);
    assert_contains(
        &scratch.error(&["eval", "scores.csv", "--labels", "sorted.csv"]),
        &["`id`", "different orders"],
    );

    // With this many values, the column is not kept for grouping.
    const ROWS: usize = 200_002;
    let table = |header: &str, first: usize| {
        let ids = (first..first + ROWS).map(|id| id % ROWS);
        format!("id,{header}\n{}", ids.map(|id| format!("{id},{}\n", id % 2)).collect::<String>())
    };
    scratch.write("scores.csv", table("score", 0));
    scratch.write("sorted.csv", table("label", 1));
    assert_contains(&scratch.error(&words("eval scores.csv --labels sorted.csv")), &["different orders"]);
}

#[test]
fn a_fraction_is_no_class() {
    let scratch = Scratch::new();
    scratch.write("soft.csv", "label,score\n0,0.1\n0.5,0.2\n1,0.9\n");
    assert_contains(&scratch.error(&["eval", "soft.csv"]), &["`0.5` is a soft label"]);
    assert_eq!(scratch.json(&["eval", "soft.csv", "--ignore", "0.5"])["metrics"]["frames"], 2);
}
