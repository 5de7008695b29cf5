//! Leakage between splits.

use serde_json::{Value, json};

use super::files::rows;
use crate::support::{Scratch, assert_contains, words};

fn audit(scratch: &Scratch, targets: &str, code: i32) -> Value {
    scratch.run(&words(&format!("audit {targets} --format json"))).expect_code(code).json()
}

#[test]
fn shared_videos_and_patients_are_named() {
    let scratch = Scratch::new();
    scratch
        .write("t.csv", "patient,video,split\nP1,V1,train\nP1,V1,test\nP2,V2,train\nP2,V3,test\nP3,V4,test");
    scratch.write("a.csv", "patient,video\nP1,V1\nP2,V2");
    scratch.write("b.csv", "patient,video\nP1,V1\nP2,V3\nP3,V4");
    scratch.ok(&words("ingest t.csv --name d"));
    for targets in ["d", "t.csv", "train=a.csv test=b.csv"] {
        let result = audit(&scratch, targets, 1);
        assert_eq!(
            (&result["shared_videos"], &result["shared_patients"]),
            (&json!(["V1"]), &json!(["P1", "P2"]))
        );
    }
    scratch.write("c.csv", "patient,video\nP3,V4");
    assert_eq!(audit(&scratch, "train=a.csv test=c.csv", 0)["shared_videos"], json!([]));
    assert_contains(&scratch.error(&words("audit a.csv")), &["two splits"]);
    assert_contains(&scratch.error(&words("audit dd")), &["no dataset named `dd`"]);
}

#[test]
fn a_frame_in_two_files_is_a_finding() {
    let scratch = Scratch::new();
    scratch.write("a.csv", "path,label\nx.jpg,Normal\ny.jpg,Polyp");
    scratch.write("b.csv", "path,label\nx.jpg,Polyp\nz.jpg,Normal");
    let result = audit(&scratch, "train=a.csv test=b.csv", 1);
    assert_eq!(result["identical"], json!({"test": 1}));
    assert_eq!(result["conflicting_labels"], 1);
}

#[test]
fn copies_look_alikes_missing_classes_and_conflicts_are_found() {
    let scratch = Scratch::new();
    // Between two flat images the distance is the difference of their greys.
    for (name, grey) in [
        ("train/Normal/a", 100),
        ("train/Normal/b", 107),
        ("train/Polyp/c", 200),
        ("train/Ulcer/d", 20),
        ("test/Normal/near", 104),
        ("test/Normal/copy", 200),
        ("test/Polyp/edge", 25),
        ("test/Polyp/far", 26),
    ] {
        scratch.write_png(&format!("d/{name}.png"), 40, |_, _| [grey; 3]);
    }
    scratch.ok(&words("ingest d --name d"));
    let result = audit(&scratch, "d", 1);
    assert_eq!(
        (&result["near_duplicates"], &result["identical"]),
        (&json!({"test": 3}), &json!({"test": 1}))
    );
    assert_eq!(result["conflicting_labels"], 1);
    let query = "SELECT kind, subject, split, closest_match, distance FROM audit_findings WHERE kind != 'conflicting_labels' ORDER BY 1, 2";
    assert_eq!(
        rows(&scratch, query),
        [
            "identical test/Normal/copy.png test train/Polyp/c.png 0.0",
            "missing_class Ulcer test null null",
            "near_duplicate test/Normal/near.png test train/Normal/b.png 3.0",
            "near_duplicate test/Polyp/edge.png test train/Ulcer/d.png 5.0",
        ]
    );
    assert_eq!(audit(&scratch, "train=d/train test=d/test", 1)["near_duplicates"], json!({"test": 3}));
}
