//! Boxes that would be misread.

use super::formats::write_coco;
use super::*;
use crate::support::assert_contains;

#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &str, parts: &[&str]) {
    assert_contains(&scratch.error(&words(&format!("eval {arguments}"))), parts);
}

#[test]
fn tables_that_cannot_be_right_or_could_be_either() {
    let scratch = stills();
    for (columns, cells, parts) in [
        ("x1,y1,x2,y2", "96,32,32,96", ["wrong order", "`a.png`"]),
        ("x,y,w,h", "32,32,-5,64", ["negative", "32, 32, -5, 64"]),
        ("bbox", "\"[32, 32, 64, 64]\"", ["`x1,y1,x2,y2` or `x,y,w,h`", "`bbox`"]),
        ("xyxyn", "\"[32, 32, 96, 96]\"", ["looks like pixels", "shares"]),
        ("x1,y1,x2,y2", "32,32,,96", ["all of a box's corners", "`x2`"]),
    ] {
        scratch.write("bad.csv", format!("path,class,confidence,{columns}\na.png,polyp,0.9,{cells}\n"));
        assert_refused(&scratch, "bad.csv --labels truth.csv", &parts);
    }
    scratch.write("reversed.csv", scratch.read("truth.csv").replace("0,0,64,64", "0,64,64,0"));
    assert_refused(&scratch, "found.csv --labels reversed.csv", &["reversed.csv", "`c.png`", "wrong order"]);
}

#[test]
fn yolo_files_with_pixels_with_no_confidence_or_with_nameless_classes() {
    let scratch = stills();
    write_coco(&scratch);
    write_yolo(&scratch, "yolo", &DETECTIONS);
    assert_refused(&scratch, "yolo --labels coco.json", &["class number 0 has no name", "--classes"]);
    for (line, part) in [
        ("0 64 64 64 64 0.9", "`64` looks like pixels"),
        ("0 0.5 0.5 0.25 0.25", "save_conf=True"),
        ("0 0.5 0.5 0.25 0.25 90", "no confidence from 0 to 1"),
        ("2 0.5 0.5 0.25 0.25 0.9", "class number 2 has no name"),
    ] {
        scratch.write("yolo/e.txt", line);
        assert_refused(&scratch, "yolo --classes polyp,ulcer --labels coco.json", &[part]);
    }
    assert_refused(&scratch, "yolo/a.txt --labels coco.json", &["give a folder"]);
}

#[test]
fn results_for_another_truth() {
    let scratch = stills();
    write_coco(&scratch);
    let results = scratch.read("results.json");
    scratch.write("image.json", results.replace("\"image_id\":30", "\"image_id\":31"));
    assert_refused(&scratch, "image.json --labels coco.json", &["`31`", "image id that the truth lacks"]);
    scratch.write("class.json", results.replace("\"category_id\":8", "\"category_id\":9"));
    assert_refused(&scratch, "class.json --labels coco.json", &["class number 9 has no name"]);
    // Roboflow's files have a parent of all classes, which would move a detector's 0 and 1 up by one.
    let parent = r#"{"id":9,"name":"lesions"},{"supercategory":"lesions","id":8"#;
    scratch.write("coco.json", scratch.read("coco.json").replace(r#"{"id":8"#, parent));
    assert_refused(&scratch, "class.json --labels coco.json", &["class number 9 has no name"]);
}

#[test]
fn boxes_on_stills_that_the_truth_lacks_are_not_dropped_under_a_pass() {
    let scratch = stills();
    scratch.write("lesions.csv", scratch.read("truth.csv").replace("d.png,normal,,,,\n", ""));
    let gated =
        scratch.run(&words("eval found.csv --labels lesions.csv --gate specificity>=0.9 --format json"));
    assert_eq!(open_checks(&gated.expect_code(1).json()), ["unmatched-labels"]);
    assert_as_by_hand(&eval(&scratch, "found.csv --labels lesions.csv --unlabelled normal"));
}

#[test]
fn so_it_is_where_yolos_pictures_are_named_as_frames() {
    let scratch = Scratch::new();
    for frame in 0..20 {
        scratch.write(&format!("found/img_{frame}.txt"), "0 0.5 0.5 0.2 0.2 0.9");
        scratch.write(&format!("truth/img_{}.txt", frame.min(18)), "0 0.5 0.5 0.2 0.2");
    }
    assert_eq!(open_checks(&eval(&scratch, "found --labels truth")), ["unmatched-labels"]);
}

#[test]
fn a_detector_does_not_pass_as_a_classifier_or_by_the_true_boxes_beside_its_own() {
    let scratch = stills();
    let with = |columns: &str, cells: &str| {
        let rows = STILLS
            .iter()
            .zip([9, 8, 7, 1, 2, 6])
            .map(|(still, tenths)| format!("{still}.png,0.{tenths},{cells}\n"));
        scratch.write("odd.csv", format!("path,score,{columns}\n{}", rows.collect::<String>()));
    };
    with("x1,y1,x2,yy2", "0,0,9,9");
    assert_eq!(open_checks(&eval(&scratch, "odd.csv --labels truth.csv")), ["columns"]);
    assert_eq!(open_checks(&eval(&scratch, "odd.csv --labels truth.csv --attribute x1")), [""; 0]);
    with("x1,y1,x2,y2,pred_x1,pred_y1,pred_x2,pred_y2", "32,32,96,96,200,0,209,9");
    assert_refused(&scratch, "odd.csv --labels truth.csv", &["two boxes"]);
    with("y1,pred_x1,pred_y1,pred_x2,pred_y2", "99,200,0,209,9");
    assert_eq!(counts(&eval(&scratch, "odd.csv --labels truth.csv"), ["tp", "misplaced_frames"]), [0, 4]);
}

#[test]
fn a_damaged_true_box_is_not_taken_for_none() {
    let scratch = stills();
    write_coco(&scratch);
    scratch.write("coco.json", scratch.read("coco.json").replace("[32.0,", "[null,"));
    assert_refused(&scratch, "found.csv --labels coco.json", &["`a.png`", "not four numbers"]);
    scratch.write("cvat.xml", r#"<annotations><image name="a.png"><box label="polyp" xtl="3,2" ytl="1" xbr="9" ybr="9"/></image></annotations>"#);
    assert_refused(&scratch, "found.csv --labels cvat.xml", &["no number"]);
}

#[test]
fn settings_that_do_not_suit_the_model() {
    let scratch = stills();
    assert_refused(&scratch, "found.csv --labels truth.csv --min-iou 0", &["above 0"]);
    assert_refused(
        &scratch,
        "found.csv --labels truth.csv --threshold 0",
        &["frames with no box would alert"],
    );
    assert_refused(&scratch, "found.csv --labels truth.csv --heat-maps", &["a model in the lake"]);
    scratch.write("scores.csv", "path,score\na.png,0.9\nd.png,0.1\n");
    assert_refused(&scratch, "scores.csv --labels truth.csv --min-iou 0.5", &["`min_iou` is for a detector"]);
}
