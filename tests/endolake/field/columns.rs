//! Columns that mean something else than their names say, and tables of other programs.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

/// The truth and the scores of Bleeding, Normal and Polyp. They give tp 2, fp 1, fn 1 and tn 1.
const STILLS: [(usize, &str); 5] =
    [(0, "0.7,0.2,0.1"), (0, "0.1,0.8,0.1"), (1, "0.1,0.9,0"), (1, "0.3,0.3,0.4"), (2, "0.1,0.1,0.8")];
const CLASSES: [&str; 3] = ["Bleeding", "Normal", "Polyp"];

fn stills(header: &str, line: impl Fn(usize, usize, &str) -> String) -> String {
    let lines = STILLS.iter().zip(1..).map(|((truth, scores), row)| line(row, *truth, scores));
    format!("{header}\n{}\n", lines.format("\n"))
}

#[test]
fn the_models_own_class_is_not_taken_for_the_truth() {
    let line = |frame, p: f64, is_polyp| format!("clip,{frame},{p},{},{}", class(p > 0.5), class(is_polyp));
    let own = table("video,frame,score,label,pathology", line);
    let scratch =
        folder(&[("own.csv", &own), ("beside.csv", &own.replace("label,pathology", "output,label"))]);
    let advice = ["[columns]", "--column label=pathology", "--attribute pathology"];
    assert_contains(&refusal(&scratch, "own.csv"), &advice);
    assert_contains(&refusal(&scratch, "scores.csv --labels own.csv"), &advice);
    for arguments in ["own.csv --column label=pathology", "beside.csv"] {
        let result = eval(&scratch, arguments);
        assert_eq!((counts(&result), warnings(&result)), (USUAL, String::new()), "{arguments}");
    }
    assert_eq!(counts(&eval(&scratch, "own.csv --attribute pathology --by pathology")), [3, 0, 0, 3]);
}

#[test]
fn scored_intervals_are_proposals_and_overlapping_clips_are_averaged() {
    let scratch = folder(&[
        (
            "truth.csv",
            "video,start_frame,end_frame,label\nv,0,3,Normal\nv,4,7,Polyp\nv,8,11,Normal\nv,12,15,Polyp\n",
        ),
        (
            "proposals.csv",
            "video,start_frame,end_frame,label,confidence\nv,4,7,Polyp,.9\nv,6,8,Polyp,.3\nv,12,15,Polyp,.02\n",
        ),
        ("bare.csv", "video,start_frame,end_frame,conf\nv,4,7,.9\nv,6,8,.3\nv,12,15,.02\n"),
        ("clips.csv", "video,start_frame,end_frame,score\nv,0,7,.3\nv,4,11,.8\nv,8,15,.1\n"),
        (
            "classes.csv",
            "video,start_frame,end_frame,Normal,Polyp\nv,0,7,.7,.3\nv,4,11,.2,.8\nv,8,15,.9,.1\n",
        ),
        (
            "either.csv",
            "video,start_frame,end_frame,label,score\nv,0,3,Normal,.9\nv,4,7,Polyp,.9\nv,8,15,Normal,.6\n",
        ),
    ]);
    // Frame 8 scores 0.3, above four of the eight lesion frames. The clips give 0.3, 0.55, 0.45 and 0.1.
    for (files, auroc) in [(["proposals", "bare"], 60.0 / 64.0), (["clips", "classes"], 0.5)] {
        for file in files {
            let result = eval(&scratch, &format!("{file}.csv --labels truth.csv"));
            assert_eq!(
                (counts(&result), &result["metrics"]["auroc"]),
                ([4, 0, 4, 8], &json!(auroc)),
                "{file}"
            );
        }
    }
    let either = "either.csv --labels truth.csv";
    assert_contains(&refusal(&scratch, either), &["--scores confidence", "--scores probability"]);
    assert_eq!(counts(&eval(&scratch, &format!("{either} --scores confidence"))), [4, 0, 4, 8]);
    assert_eq!(counts(&eval(&scratch, &format!("{either} --scores probability"))), [8, 8, 0, 0]);
}

#[test]
fn classes_count_from_0_or_from_1_as_their_numbers_show() {
    let numbered =
        |first: usize, header: &str| stills(header, |_, truth, scores| format!("{},{scores}", truth + first));
    let vectors = stills("label,probs", |_, truth, scores| format!("{},\"[{scores}]\"", truth + 1));
    let scratch = folder(&[
        ("a.csv", &numbered(1, "label,prob_1,prob_2,prob_3")),
        ("b.csv", &numbered(0, "label,prob_1,prob_2,prob_3")),
        ("c.csv", &numbered(1, "label,prob_0,prob_1,prob_2")),
        ("d.csv", &numbered(1, "label,1,2,3")),
        ("e.csv", &vectors),
        ("unclear.csv", &vectors.replace("\n3,", "\n1,")),
    ]);
    let classes = "--classes Bleeding,Normal,Polyp";
    for file in ["a", "b", "c", "d", "e"] {
        assert_eq!(counts(&eval(&scratch, &format!("{file}.csv {classes}"))), [2, 1, 1, 1], "{file}");
    }
    assert_contains(
        &refusal(&scratch, &format!("unclear.csv {classes}")),
        &["from 0 or from 1", "--synonym"],
    );
    let settled = format!("unclear.csv {classes} --synonym 1=Bleeding --synonym 2=Normal");
    assert_eq!(counts(&eval(&scratch, &settled)), [2, 1, 1, 1]);
}

#[test]
fn the_tables_of_r_are_read() {
    let tidymodels = stills(
        r#""",".pred_class",".pred_Bleeding",".pred_Normal",".pred_Polyp","id",".row","label",".config""#,
        |row, truth, scores| {
            format!(r#""{row}","Normal",{scores},"Fold{}",{row},"{}","Model1""#, row % 2, CLASSES[truth])
        },
    );
    let spaces = stills(r#""label" "Bleeding" "Normal" "Polyp""#, |row, truth, scores| {
        format!(r#""{row}" "{}" {}"#, CLASSES[truth], scores.replace(',', " "))
    });
    let tabs = spaces.replace(' ', "\t");
    let scratch = folder(&[]);
    for text in [tidymodels, tabs.replace('"', ""), tabs, spaces] {
        scratch.write("r.txt", &text);
        let result = eval(&scratch, "r.txt");
        assert_eq!((counts(&result), open_checks(&result)), ([2, 1, 1, 1], vec![]), "{text}");
    }
}

#[test]
fn a_gap_in_the_scores_splits_no_lesion() {
    let scratch = folder(&[
        ("gaps.csv", "video,frame,p_lesion\nv,1,.9\nv,2,.9\nv,6,.9\nv,7,.9\nv,8,.1\nv,9,.1\nv,10,.1\n"),
        ("truth.csv", "video,start_frame,end_frame,label\nv,0,7,Polyp\nv,8,9,Normal\nv,10,10,Polyp\n"),
    ]);
    assert_eq!(lesions(&eval(&scratch, "gaps.csv --labels truth.csv")), [1, 2]);
}

#[test]
fn every_orient_of_pandas_json_is_one_table() {
    let names = ["video", "frame", "score", "label", "size"];
    let rows = [0.1, 0.2, 0.6, 0.9, 0.8, 0.1].into_iter().enumerate();
    let rows =
        rows.map(|(frame, p)| json!(["clip", frame, p, class((3..5).contains(&frame)), "@"])).collect_vec();
    let object =
        |keys: Vec<String>, values: Vec<Value>| Value::Object(keys.into_iter().zip(values).collect());
    let (index, headers) =
        (|| (0..6).map(|row| row.to_string()).collect_vec(), || names.map(String::from).to_vec());
    let records = rows.iter().map(|row| object(headers(), row.as_array().unwrap().clone())).collect_vec();
    let column = |at: usize| rows.iter().map(|row| row[at].clone()).collect_vec();
    let scratch = folder(&[]);
    for (document, flags) in [
        (object(headers(), (0..5).map(|at| object(index(), column(at))).collect()), ""),
        (object(headers(), (0..5).map(|at| column(at).into()).collect()), ""),
        (object(index(), records.clone()), ""),
        (json!({"columns": names, "index": [0, 1, 2, 3, 4, 5], "data": rows}), ""),
        (json!({"schema": {"fields": []}, "data": records}), ""),
        (json!(rows), "--header video,frame,score,label,size"),
    ] {
        scratch.write("p.json", document.to_string().replace("\"@\"", "NaN"));
        assert_eq!(counts(&eval(&scratch, &format!("p.json {flags}"))), USUAL, "{document}");
    }
    scratch.write("p.json", r#"{"label": [0, 1], "score": [0.5]}"#);
    assert_contains(&refusal(&scratch, "p.json"), &["differ in length"]);
    scratch.write("p.json", r#"{"label": [0, 1], "score": [0.5, NaN]}"#);
    assert_contains(&refusal(&scratch, "p.json"), &["row 2", "`NaN` is not a score"]);
    scratch.write("p.json", "```json\n[{\"label\": 0, \"score\": 0.5}]\n```\n");
    assert_contains(&refusal(&scratch, "p.json"), &["fence"]);
}

#[test]
fn roboflows_names_tell_the_video_and_its_folders_the_split() {
    let scratch = Scratch::new();
    for (split, names) in
        [("train", ["a_mp4-0001", "b_7"]), ("valid", ["c_mp4-0001", "b_8"]), ("test", ["a_mp4-0002", "d"])]
    {
        let [first, second] = names.map(|name| format!("{name}_jpg.rf.0123456789abcdef{}.jpg", split.len()));
        scratch.write(
            &format!("export/{split}/_classes.csv"),
            format!("filename, Normal, Polyp\n{first}, 1, 0\n{second}, 0, 1\n"),
        );
    }
    for files in ["export", "export/train/_classes.csv export/valid/_classes.csv export/test/_classes.csv"] {
        let audit = scratch.run(&words(&format!("audit {files} --format json"))).expect_code(1).json();
        assert_eq!(audit["shared_videos"], json!(["a", "b"]));
    }
}

#[test]
fn a_video_is_one_with_and_without_its_files_extension() {
    let with = |text: &str, id: &str| text.replace("clip", id);
    let scratch = folder(&[
        ("p.csv", &with(SCORES, "clip.MP4")),
        ("l.csv", &with(LABELS, "videos/clip.avi")),
        ("mixed.csv", &LABELS.replacen("clip", "clip.mp4", 4)),
        ("two.csv", &(with(SCORES, "a/clip.mp4") + "b/clip.mp4,0,0.5\n")),
    ]);
    for files in ["p.csv --labels labels.csv", "scores.csv --labels l.csv", "scores.csv --labels mixed.csv"] {
        let result = eval(&scratch, files);
        assert_eq!((counts(&result), open_checks(&result)), (USUAL, vec![]), "{files}");
    }
    assert_contains(&refusal(&scratch, "two.csv --labels labels.csv"), &["no label matches"]);
}

#[test]
fn our_own_csv_reads_back_as_it_was() {
    let rename = |text: &str| text.replace("clip", "-clip").replace("Polyp", "=Polyp");
    let scratch = folder(&[("p.csv", &rename(SCORES)), ("l.csv", &(rename(LABELS) + "-clip,3,Normal\n"))]);
    eval(&scratch, "p.csv --labels l.csv --name first");
    let joined = "video_id, frame_number, array_to_string(labels, ' + ') AS label";
    for (columns, files) in
        [("*", "own.csv"), ("*", "own.csv --labels l.csv"), (joined, "p.csv --labels own.csv")]
    {
        let query = format!("SELECT {columns} FROM evaluated_frames");
        scratch.write("own.csv", scratch.ok(&["sql", &query, "--format", "csv"]).stdout);
        let result = eval(&scratch, files);
        assert_eq!((counts(&result), open_checks(&result)), (USUAL, vec![]), "{files}");
    }
    assert_eq!(eval(&scratch, "p.csv --labels own.csv")["roles"]["lesion"], json!(["=Polyp"]));
}

#[test]
fn probabilities_are_not_taken_for_logits() {
    let logits =
        table("label,logits", |_, p, is_polyp| format!("{},\"[{:.1}, {p}]\"", u8::from(is_polyp), 1.0 - p));
    let scratch = folder(&[("p.csv", &logits)]);
    assert_contains(&refusal(&scratch, "p.csv"), &["look like probabilities", "--scores probability"]);
    let result = eval(&scratch, "p.csv --scores probability --threshold 0.75");
    assert_eq!((counts(&result), open_checks(&result)), ([2, 0, 0, 4], vec![]));
    assert_eq!(open_checks(&eval(&scratch, "p.csv --scores logit")), ["scores"]);
}

#[test]
fn what_would_change_the_labels_is_asked_about() {
    let scratch = folder(&[
        (
            "verified.csv",
            &table("video,frame,label,Confidence", |frame, _, is_polyp| {
                format!("clip,{frame},Polyp,{}", u8::from(is_polyp))
            }),
        ),
        ("events.csv", "Media file,start_frame,end_frame,label\nclip.mp4,3,4,Polyp\nother.mp4,0,1,Polyp\n"),
        (
            "subsets.csv",
            &table("subset,label,score", |frame, p, is_polyp| {
                format!("{},{is_polyp},{p}", ["train", "test"][frame / 3])
            }),
        ),
        ("folds.csv", "path,split-index,label\na.jpg,0,Polyp\nb.jpg,1,Polyp\nc.jpg,1,Normal\n"),
        ("fold.csv", "path,score\nb.jpg,.9\nc.jpg,.1\n"),
        ("bold.csv", &LABELS.replacen("Normal", "<b>Normal</b>", 1)),
    ]);
    for (files, cause, flag, expected) in [
        ("scores.csv --labels verified.csv", "absent", "label=Confidence", USUAL),
        ("scores.csv --labels events.csv --unlabelled normal", "several ids", "video=Media file", USUAL),
        ("subsets.csv", "holds splits", "split=subset", [2, 0, 0, 1]),
    ] {
        assert_contains(&refusal(&scratch, files), &[cause, flag]);
        let settled = [&["eval", "--column", flag], &words(files)[..]].concat();
        assert_eq!(counts(&scratch.json(&settled)), expected, "{files}");
    }
    let advice = "--column split=split-index --split 1";
    assert_contains(&warnings(&eval(&scratch, "fold.csv --labels folds.csv")), &[advice]);
    assert!(open_checks(&eval(&scratch, &format!("fold.csv --labels folds.csv {advice}"))).is_empty());
    assert_contains(&refusal(&scratch, "scores.csv --labels bold.csv"), &["looks normal"]);

    let rows = (0..20).map(|row| format!("{},0.{}\n", ["", "1", "0"][row.min(2)], row % 2));
    scratch.write("blank.csv", "label,score\n".to_owned() + &rows.collect::<String>());
    assert!(open_checks(&eval(&scratch, "blank.csv")).contains(&"unmatched-labels"));
}
