//! A table with one row a video, among the labels.

use itertools::Itertools;
use serde_json::{Value, json};

use super::{counts, eval, folder, open_checks, refusal, scores_of, warnings};
use crate::support::{Scratch, assert_contains, column, words};

const VIDEOS: &str = "video,patient,split,Capture Rate,site\n\
                      exams/a.mp4,p1,test,\"2,0\",north\nb,p1,test,6,north\nc,p2,test,2,south\nd,p3,val,2,south\n";

/// Frames of each video, of which 2 and 3 have a polyp. `row` adds to each line.
fn labelled(videos: &[&str], frames: impl Iterator<Item = i64> + Clone, more: &str, row: &str) -> String {
    let line = |(video, frame)| format!("{video},{frame},{}{row}\n", super::class((2..4).contains(&frame)));
    format!("video_id,frame,label{more}\n{}", videos.iter().cartesian_product(frames).map(line).join(""))
}

/// Four videos of six frames, each with tp 2, fp 2 and tn 2.
fn study(files: &[(&str, &str)]) -> Scratch {
    let videos = ["a", "b", "c", "d"];
    let (scores, labels) = (scores_of(&videos, 6, 1..5), labelled(&videos, 0..6, "", ""));
    folder(&[&[("scores.csv", &*scores), ("labels.csv", &labels), ("videos.csv", VIDEOS)], files].concat())
}

const ALL: &str = "scores.csv --labels labels.csv --labels videos.csv";

fn frames_by_group(result: &Value) -> Vec<(&str, u64)> {
    let groups = result["groups"].as_array().unwrap().iter();
    groups
        .map(|group| {
            (group["group_value"].as_str().unwrap_or("none"), group["metrics"]["frames"].as_u64().unwrap())
        })
        .collect()
}

#[test]
fn its_columns_describe_every_frame() {
    let scratch = study(&[]);
    let result = eval(&scratch, &format!("{ALL} --by capture_rate --name e"));
    assert_eq!((counts(&result), warnings(&result)), ([6, 6, 0, 6], String::new()));
    assert_eq!(frames_by_group(&result), [("2", 12), ("6", 6)]);
    let rows = scratch.sql(
        "SELECT DISTINCT video_id, patient_id, attributes['site'] AS site FROM evaluated_frames ORDER BY video_id",
    );
    assert_eq!(column(&rows, "patient_id"), ["p1", "p1", "p2"]);
    assert_eq!(column(&rows, "site"), ["north", "north", "south"]);

    let inspected = scratch.json(&words(&format!("inspect {ALL}")));
    assert_eq!((&inspected["counts"]["videos"], &inspected["counts"]["patients"]), (&json!(3), &json!(2)));
    let alone = scratch.json(&words("inspect --labels videos.csv"));
    assert_contains(alone["problem"].as_str().unwrap(), &["a table of videos has no frames"]);
    let fitted = scratch.json(&words(&format!("fit {ALL} --name f --threshold sensitivity>=0.5")));
    assert_eq!(fitted[0]["validation_frames"], 6);

    let pipeline =
        "version = 1\n[evaluations.p]\npredictions = 'scores.csv'\nlabels = ['labels.csv', 'videos.csv']\n";
    scratch.write("pipeline.toml", pipeline);
    assert_eq!(counts(&scratch.json(&["run"])["evaluations"]["p"]), [6, 6, 0, 6]);
}

#[test]
fn it_gives_no_labels_apart() {
    let own = labelled(&["a", "b", "c"], [0, 2, 4, 6].into_iter(), ",score", ",0.7");
    let scratch = study(&[("own.csv", &own)]);
    let result = eval(&scratch, "own.csv --labels videos.csv --by site");
    assert_eq!(counts(&result), [3, 9, 0, 0]);
    assert_eq!(frames_by_group(&result), [("north", 8), ("south", 4)]);
    let gated =
        scratch.run(&words("eval own.csv --labels videos.csv --gate lesion_sensitivity>=1 --format json"));
    assert_eq!(open_checks(&gated.expect_code(1).json()), ["unknown-coverage"]);
}

#[test]
fn a_video_with_labels_and_no_score_goes_with_its_split() {
    for (scored, open) in [(["a", "b", "c"], &[][..]), (["a", "b", "d"], &["unscored-videos"])] {
        let result = eval(&study(&[("scores.csv", &scores_of(&scored, 6, 1..5))]), ALL);
        assert_eq!(open_checks(&result), open);
    }
}

#[test]
fn it_describes_stills_by_their_video_and_may_name_video_files() {
    let scratch = folder(&[
        ("stills.csv", "path,video,label,score\nx.png,a,1,0.9\ny.png,a,0,0.2\nz.png,b,0,0.1\n"),
        ("videos.csv", "filename,site,sedated\nexams/a.mp4,north,1\nexams/b.mp4,south,0\n"),
    ]);
    let result = eval(&scratch, "stills.csv --labels videos.csv --by sedated");
    assert_eq!(frames_by_group(&result), [("0", 1), ("1", 2)]);
}

#[test]
fn one_hot_labels_with_a_video_column_still_join_row_for_row() {
    let rows = super::table("video,Normal,Polyp", |_, _, is_polyp| {
        format!("clip,{},{}", u8::from(!is_polyp), u8::from(is_polyp))
    });
    assert_eq!(counts(&eval(&folder(&[("rows.csv", &rows)]), "scores.csv --labels rows.csv")), super::USUAL);
}

#[test]
fn the_videos_that_it_lacks_are_named() {
    let videos = "video,patient,site\na,p1,north\nb,NA,north\nc,NA,south\nc,,south\nz,p9,west\n";
    let result = eval(&study(&[("videos.csv", videos)]), &format!("{ALL} --by site"));
    assert_eq!(
        frames_by_group(&result).into_iter().sorted().collect_vec(),
        [("none", 6), ("north", 12), ("south", 6)]
    );
    assert_contains(
        &warnings(&result),
        &[
            "with `patient`, `site` has no row for 1 scored video (`d`)",
            "no patient is given for 3 scored videos (`b`, `c`, `d`), so each counts as a patient of its own",
        ],
    );
}

#[test]
fn contradictions_are_errors() {
    let videos = ["a", "b", "c", "d"];
    let error = |file: &str, content: &str| refusal(&study(&[(file, content)]), ALL);
    assert_contains(
        &error("videos.csv", "video,site\na,north\nb,north\na.mp4,south\n"),
        &["videos.csv, row 4 gives video `a` the `site` `south`, and videos.csv, row 2 gives it `north`"],
    );
    for (column, own, given) in
        [("site", "north", "south"), ("patient", "p1", "p2"), ("split", "test", "validation")]
    {
        let message =
            error("labels.csv", &labelled(&videos, 0..6, &format!(",{column}"), &format!(",{own}")));
        assert_contains(
            &message,
            &["videos.csv, row", &format!("the `{column}` `{given}`, but frame 0 of"), own],
        );
    }
    assert_contains(
        &error("videos.csv", "video,site\nx,north\n"),
        &["videos.csv, row 2 has `x`, and the frames have `a`"],
    );
    assert_contains(&error("videos.csv", "video,site\na,north\n,south\n"), &["row 3", "names no video"]);

    assert_contains(
        &error("videos.csv", "video,capture_rate\na,2\nb,0\n"),
        &["row 3", "`0` is no count of frames"],
    );

    let same = labelled(&["a", "c", "d"], 0..6, ",capture_rate", ",2.0");
    let result = eval(&study(&[("labels.csv", &same)]), &format!("{ALL} --by capture_rate"));
    assert_eq!(frames_by_group(&result)[0], ("2", 12));
}

#[test]
fn shards_read_it_as_the_whole_does() {
    let names = (0..12).map(|number| format!("v{number:02}")).collect_vec();
    let names = names.iter().map(String::as_str).collect_vec();
    // It has no row for any video of the last shard.
    let rows = names[..8].iter().zip(0..).map(|(video, at)| format!("{video},p{},{}\n", at / 2, 2 + at % 2));
    let videos = format!("video,patient,capture_rate\n{}", rows.collect::<String>());
    let intervals = names.iter().map(|video| format!("{video},2,3,Polyp\n")).join("");
    let mut scratch = folder(&[
        ("scores.csv", &scores_of(&names, 200, 1..5)),
        ("labels.csv", &labelled(&names, 0..200, "", "")),
        ("own.csv", &labelled(&names, 0..200, ",score", ",0.7")),
        ("few.csv", &format!("video,start_frame,end_frame,label\n{intervals}")),
        ("videos.csv", &videos),
        ("others.csv", "video,site\nx,north\n"),
    ]);
    let inputs =
        ["scores.csv --labels labels.csv", "scores.csv --labels few.csv --unlabelled normal", "own.csv"];
    let command = |input: &str| {
        format!("eval {input} --labels videos.csv --by capture_rate --bootstrap 0 --format json")
    };
    let whole = inputs.map(|input| scratch.ok(&words(&command(input))).json());
    scratch.set_variable("ENDOLAKE_PART_FRAMES", "100");
    for (input, whole) in inputs.into_iter().zip(whole) {
        let finished = scratch.ok(&words(&command(input)));
        assert_contains(&finished.stderr, &["groups of whole videos"]);
        let result = finished.json();
        assert_eq!(
            frames_by_group(&result).into_iter().sorted().collect_vec(),
            [("2", 800), ("3", 800), ("none", 800)]
        );
        assert_contains(&warnings(&result), &["no row for 4 scored videos (`v08`, `v09`, `v10`, `v11`)"]);
        for key in ["metrics", "warnings", "reading", "counts"] {
            assert_eq!(result[key], whole[key], "{key} of {input}");
        }
        assert_contains(
            &refusal(&scratch, &format!("{input} --labels others.csv")),
            &["others.csv, row 2 has `x`"],
        );
    }
}
