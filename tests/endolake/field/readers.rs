//! Labels from several readers.

use super::*;
use crate::support::{assert_close, assert_contains};

/// The frames in which each reader sees a polyp. The scores alert on frames 2, 3 and 4.
const MARKS: [(&str, [usize; 2]); 3] = [("A", [3, 4]), ("B", [3, 5]), ("C", [2, 4])];

fn of_reader(header: &str, (reader, [first, last]): (&str, [usize; 2])) -> String {
    table(header, |frame, _, _| format!("clip,{frame},{},{reader}", class((first..=last).contains(&frame))))
}

#[test]
fn readers_vote_however_their_labels_are_laid_out() {
    let long =
        |name: &str| format!("video,frame,label,{name}") + &MARKS.map(|marks| of_reader("", marks)).concat();
    let intervals =
        MARKS.map(|(reader, [first, last])| format!("clip,{first},{last},Polyp,{reader}\n")).concat();
    let wide = table("video,frame,A,B,C", |frame, _, _| {
        format!(
            "clip,{frame},{}",
            MARKS.iter().map(|(_, [first, last])| class((*first..=*last).contains(&frame))).join(",")
        )
    });
    let with_scores = |(reader, [first, last]): (&str, [usize; 2])| {
        table("", |frame, p, _| {
            format!("clip,{frame},{p},{},{reader}", class((first..=last).contains(&frame)))
        })
    };
    let scratch = folder(&[
        ("named.csv", &long("annotator")),
        ("unnamed.csv", &long("who")),
        ("intervals.csv", &format!("video,start_frame,end_frame,label,rater\n{intervals}")),
        ("wide.csv", &wide),
        ("own.csv", &("video,frame,score,label,reader".to_owned() + &MARKS.map(with_scores).concat())),
    ]);
    for marks in MARKS {
        scratch.write(&format!("each/{}.csv", marks.0), of_reader("video,frame,label", ("", marks.1)));
    }
    for files in [
        "scores.csv --labels named.csv",
        "scores.csv --labels unnamed.csv",
        "scores.csv --labels each",
        "scores.csv --labels intervals.csv --unlabelled normal",
        "scores.csv --labels wide.csv --column label=A --column label=B --column label=C",
        "own.csv",
    ] {
        let open = eval(&scratch, files);
        assert_eq!(open_checks(&open), ["readers"], "{files}");
        assert_contains(&warnings(&open), &["3 readers disagree on 2 of", "--readers"]);
        for (rule, expected) in [("any", [3, 0, 1, 2]), ("majority", USUAL), ("all", USUAL)] {
            let result = eval(&scratch, &format!("{files} --readers {rule}"));
            assert_eq!((counts(&result), open_checks(&result)), (expected, vec![]), "{files} {rule}");
        }
    }
    // Four frames agree wholly and two in a third of their pairs, which is 7/9. With 8 marks in 18, chance gives 41/81.
    assert_close(&eval(&scratch, "scores.csv --labels named.csv")["readers"]["kappa"], 0.55, 1e-12);
    let dataset = scratch.json(&words("ingest named.csv --name d --readers majority"));
    assert_eq!(dataset["classes"], serde_json::json!({"Normal": 4, "Polyp": 2}));
}

#[test]
fn a_majority_needs_half_of_those_who_give_an_opinion() {
    let votes = [
        "Normal Normal Polyp",
        "Normal Polyp unsure",
        "Polyp Ulcer Normal",
        "Polyp Polyp Normal",
        "Polyp Polyp Polyp",
        "unsure unsure unsure",
    ];
    let rows = votes.iter().enumerate().flat_map(|(frame, labels)| {
        labels.split(' ').enumerate().map(move |(reader, label)| format!("clip,{frame},{reader},{label}\n"))
    });
    let scratch =
        folder(&[("votes.csv", &format!("video,frame,reader,label\n{}", rows.collect::<String>()))]);
    for (rule, expected) in [("any", [3, 0, 2, 0]), ("majority", [3, 0, 1, 1]), ("all", [1, 2, 0, 2])] {
        let result = eval(
            &scratch,
            &format!(
                "scores.csv --labels votes.csv --ignore unsure --lesion Polyp --lesion Ulcer --readers {rule}"
            ),
        );
        assert_eq!(counts(&result), expected, "{rule}");
    }
}

#[test]
fn one_reader_for_each_video_and_several_labels_a_frame_need_no_vote() {
    let scratch = folder(&[
        ("p.csv", &scores_of(&["a", "b"], 2, 1..2)),
        (
            "l.csv",
            "video,frame,reader,kind,label\na,0,A,x,Normal\na,1,A,x,Polyp\na,1,A,y,Ulcer\nb,0,B,x,Normal\nb,1,B,x,Polyp\n",
        ),
    ]);
    let result = eval(&scratch, "p.csv --labels l.csv --by reader");
    assert_eq!(
        (counts(&result), open_checks(&result), &result["readers"]),
        ([2, 0, 0, 2], vec![], &Value::Null)
    );
}
