//! Folders and tables into `frames`, `findings` and `rejects`.

use std::fs::{self, File};

use serde_json::json;

use super::files::{png, rows, write_images};
use crate::support::{Scratch, assert_contains, finish, words};

const FRAMES: &str =
    "SELECT frame_key, path, labels, content_hash IS NOT NULL FROM frames ORDER BY frame_key";

#[test]
fn class_folders_give_frames_stills_and_labels() {
    let scratch = Scratch::new();
    write_images(
        &scratch,
        &["d/Polyp/v_10.png", "d/Normal/v_9.PNG", "d/Normal/site a/x.png", "d/Ulce\u{300}re/w_1.png"],
    );
    scratch.write("d/Erosion/v_10.png", png(0));
    for litter in
        ["d/.DS_Store", "d/Polyp/._v_10.png", "d/__MACOSX/Polyp/v_11.png", "d/Thumbs.db", "d/Polyp/y.bmp"]
    {
        scratch.write(litter, "litter");
    }
    let finished = scratch.ok(&words("ingest d --name d"));
    assert_contains(&finished.stdout, &["4 frames (2 videos, 1 still)"]);
    assert_contains(&finished.stderr, &["neither JPEG nor PNG", "y.bmp"]);
    assert_eq!(
        rows(&scratch, FRAMES),
        [
            "Normal/site a/x.png Normal/site a/x.png [Normal] true",
            "v_10 Erosion/v_10.png [Erosion,Polyp] true",
            "v_9 Normal/v_9.PNG [Normal] true",
            "w_1 Ulcère/w_1.png [Ulcère] true",
        ]
    );
}

#[test]
fn two_different_images_for_one_frame_need_a_pattern_or_a_table() {
    let scratch = Scratch::new();
    write_images(&scratch, &["d/a/frame_01.png", "d/b/frame_01.png"]);
    assert_contains(
        &scratch.error(&words("ingest d --name d")),
        &["a/frame_01.png", "b/frame_01.png", "--name-pattern"],
    );
    let expected = ["a_1 a/frame_01.png [] true", "b_1 b/frame_01.png [] true"];
    scratch.ok(&words(r"ingest d --name d --name-pattern (?<video>\w+)/frame_(?<frame>\d+)"));
    assert_eq!(rows(&scratch, FRAMES), expected);
    scratch.write("t.csv", "video,frame,path\na,1,a\\frame_01.png\nb,1,b\\frame_01.png");
    scratch.ok(&words("ingest d t.csv --name d"));
    assert_eq!(rows(&scratch, FRAMES), expected);
}

#[test]
fn metadata_and_images_are_joined_and_what_either_lacks_is_reported() {
    let scratch = Scratch::new();
    write_images(&scratch, &["d/Foreign body/v_1.png", "d/Polyp/v_2.png", "d/Polyp/v_4.png"]);
    let header = "filename;video_id;frame_number;finding_class;Site;x1;y1;x2;y2;x3;y3;x4;y4";
    let lines = [
        header,
        "v_1.jpg;v;1;Foreign Body;Oslo;9;2;1;2;1;7;9;7",
        "v_1.jpg;v;1;Foreign Body;Oslo;3;3;4;3;4;349;3;349",
        "v_1.jpg;v;1;Pylorus;Oslo;;;;;;;",
        "v_1.jpg;v;1;Pylorus;Oslo;;;;;;;",
        "v_2.jpg;v;2;Ulcer;Oslo",
        "v_3.jpg;v;3;Normal clean mucosa;Oslo",
    ];
    scratch.write("metadata.csv", lines.join("\r\n"));
    scratch.write("patients.csv", "video,patient\nv,007");
    let warnings = scratch.ok(&words("ingest patients.csv metadata.csv d --name d")).stderr;
    assert_contains(
        &warnings,
        &["lacks 1 image, such as `Polyp/v_4.png`", "frame 3 of video `v`", "another class's folder"],
    );
    assert_eq!(
        rows(
            &scratch,
            "SELECT frame_key, labels, patient_id, attributes, source IS NULL FROM frames ORDER BY 1"
        ),
        [
            "v_1 [Foreign Body,Pylorus] 007 {Site:Oslo} false",
            "v_2 [Ulcer] 007 {Site:Oslo} false",
            "v_3 [Normal clean mucosa] 007 {Site:Oslo} true",
            "v_4 [Polyp] 007 {} false",
        ]
    );
    assert_eq!(
        rows(
            &scratch,
            "SELECT class, x_min, y_min, x_max, y_max FROM findings WHERE frame_key = 'v_1' ORDER BY 1, 2"
        ),
        ["Foreign Body 1.0 2.0 9.0 7.0", "Foreign Body 3.0 3.0 4.0 349.0", "Pylorus null null null null"]
    );
    assert_eq!(
        scratch.json(&words("ingest metadata.csv --name e --classes ulcer --classes Pylorus"))["classes"],
        json!({"Ulcer": 1})
    );
}

#[test]
fn patients_007_07_and_7_are_three_patients() {
    let scratch = Scratch::new();
    let table = scratch.write("t.csv", "patient_id,video_id,frame_number\n007,1,1\n07,01,1\n7,1.0,1\n");
    finish(scratch.command(&words("ingest - --name d")).stdin(File::open(table).unwrap())).expect_code(0);
    assert_eq!(
        rows(&scratch, "SELECT patient_id, video_id FROM frames ORDER BY 1"),
        ["007 1", "07 01", "7 1.0"]
    );
}

#[test]
fn bad_images_fail_the_stage_or_become_rejects() {
    let scratch = Scratch::new();
    scratch.write("d/good.png", png(0));
    scratch.write("d/cut.png", &png(1)[..90]);
    scratch.write("d/text.jpg", "not an image");
    scratch.write("d/t.csv", "path,label\ngood.png,0\ncut.png,1\ntext.jpg,1\ngone.png,1");
    for inputs in ["d/t.csv", "d/t.csv d"] {
        let message = scratch.error(&words(&format!("ingest {inputs} --name d")));
        assert_contains(
            &message,
            &["3 files", "cut.png", "text.jpg", "gone.png: the file is missing", "on_bad_frame"],
        );
        scratch.ok(&words(&format!("ingest {inputs} --name d --on-bad-frame skip")));
        assert_eq!(rows(&scratch, FRAMES), ["good.png good.png [normal] true"]);
        assert_eq!(
            rows(&scratch, "SELECT path FROM rejects ORDER BY 1"),
            ["cut.png", "gone.png", "text.jpg"]
        );
    }
}

#[test]
fn an_unchanged_file_is_not_read_again_and_a_changed_one_is() {
    let scratch = Scratch::new();
    write_images(&scratch, &["d/train/Normal/a.png", "d/test/Normal/b.png"]);
    let ingest = words("ingest d --name d");
    let first = scratch.json(&ingest);

    // Spoilt, but of the same size and time: only reading it could tell.
    let path = scratch.path("d/test/Normal/b.png");
    let before = fs::metadata(&path).unwrap();
    fs::write(&path, vec![0; before.len() as usize]).unwrap();
    File::options().write(true).open(&path).unwrap().set_modified(before.modified().unwrap()).unwrap();
    let second = scratch.json(&ingest);
    assert_eq!((&second["id"], &second["is_new"]), (&first["id"], &json!(false)));
    assert_contains(&scratch.error(&words("audit d")), &["b.png", "ingest it again"]);

    fs::write(&path, png(1)).unwrap();
    assert_eq!(scratch.json(&ingest)["id"], first["id"]);
    fs::write(&path, png(2)).unwrap();
    assert_ne!(scratch.json(&ingest)["id"], first["id"]);
}

#[test]
fn slips_are_named() {
    let scratch = Scratch::new();
    write_images(&scratch, &["d/Healthy/v_1.png"]);
    scratch.write("empty/notes.md", "");
    scratch.write("by_video.csv", "video,label\nv,Polyp");
    for (arguments, part) in [
        ("nowhere", "cannot read nowhere"),
        ("empty", "holds no JPEG or PNG image"),
        ("d --normal Helthy", "`Healthy`"),
        ("d --split-test 20", "from 0 to 1"),
        ("d --split-test 0.95", "more than 1"),
        ("d --split-by patient", "`v_1` has none"),
        ("d --split-by given", "no split is given"),
        ("d by_video.csv", "by_video.csv, row 2 does not say which frame"),
    ] {
        assert_contains(&scratch.error(&words(&format!("ingest {arguments} --name d"))), &[part]);
    }
}
