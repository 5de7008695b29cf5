//! The same boxes, as each tool writes them.

use serde_json::json;

use super::*;
use crate::support::{assert_contains, column};

fn truths_of(still: &str) -> impl Iterator<Item = (&'static str, [f64; 4])> {
    TRUTHS.into_iter().filter(move |own| own.0 == still).map(|(_, class, sides, _)| (CLASSES[class], sides))
}

fn corner_and_size([left, top, right, bottom]: [f64; 4]) -> [f64; 4] {
    [left, top, right - left, bottom - top]
}

/// `coco.json` and `results.json`. The ids do not rise with the names.
pub fn write_coco(scratch: &Scratch) {
    let id = |still: &str| 60 - 10 * STILLS.iter().position(|other| *other == still).unwrap();
    let annotation = |(still, class, sides, _): Marked| json!({"image_id": id(still), "category_id": 7 + class, "bbox": corner_and_size(sides)});
    let truth = json!({
        "images": STILLS.map(|still| json!({"id": id(still), "file_name": format!("{still}.png"), "width": 256, "height": 128})),
        "annotations": TRUTHS.map(annotation),
        "categories": [{"id": 8, "name": "ulcer"}, {"id": 7, "name": "polyp"}],
    });
    let mut results = DETECTIONS.map(annotation);
    results.iter_mut().zip(DETECTIONS).for_each(|(result, own)| result["score"] = own.3.into());
    scratch.write("coco.json", truth.to_string());
    scratch.write("results.json", json!(results).to_string());
}

fn write_voc(scratch: &Scratch) {
    for still in STILLS {
        let object = |(class, [left, top, right, bottom]): (&str, [f64; 4])| {
            format!(
                "<object><name>{class}</name><part><name>tip</name><bndbox><xmin>1</xmin></bndbox></part><bndbox>\
                 <xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            )
        };
        let head =
            format!("<filename>{still}.png</filename><size><width>256</width><height>128</height></size>");
        let objects = truths_of(still).map(object).join("");
        scratch.write(
            &format!("voc/{still}.xml"),
            format!("<?xml version=\"1.0\"?>\n<annotation>{head}{objects}</annotation>"),
        );
    }
}

/// Polyps are boxes, and ulcers are diamonds.
fn write_cvat(scratch: &Scratch) {
    let shape = |(class, [left, top, right, bottom]): (&str, [f64; 4])| {
        let [x, y] = [(left + right) / 2.0, (top + bottom) / 2.0];
        match class {
            "polyp" => {
                format!(r#"<box label="polyp" xtl="{left}" ytl="{top}" xbr="{right}" ybr="{bottom}"/>"#)
            }
            _ => {
                format!(r#"<polygon label="ulcer" points="{left},{y};{x},{top};{right},{y};{x},{bottom}"/>"#)
            }
        }
    };
    let image = |still: &str| {
        format!(
            r#"<image name="{still}.png" width="256" height="128">{}</image>"#,
            truths_of(still).map(shape).join("")
        )
    };
    scratch.write(
        "cvat.xml",
        format!("<annotations><version>1.1</version>{}</annotations>", STILLS.map(image).join("")),
    );
}

fn write_label_studio(scratch: &Scratch) {
    let region = |(class, sides): (&str, [f64; 4])| {
        let [x, y, width, height] =
            std::array::from_fn(|side| 100.0 * corner_and_size(sides)[side] / SIZE[side % 2]);
        let value = json!({"x": x, "y": y, "width": width, "height": height, "rotation": 0, "rectanglelabels": [class]});
        json!({"original_width": 256, "original_height": 128, "type": "rectanglelabels", "value": value})
    };
    let task = |still: &str| {
        let regions = truths_of(still).map(region).collect_vec();
        json!({"id": 1, "data": {"image": format!("/data/upload/1/{still}.png")}, "annotations": [{"result": regions}]})
    };
    scratch.write("studio.json", json!(STILLS.map(task)).to_string());
}

/// As Kvasir-Capsule's metadata has them.
fn write_four_corners(scratch: &Scratch) {
    let line = |(still, class, [left, top, right, bottom], _): Marked| {
        format!("{still}.png;{};{right};{top};{left};{top};{left};{bottom};{right};{bottom}", CLASSES[class])
    };
    let boxed = lines("filename;finding_class;x1;y1;x2;y2;x3;y3;x4;y4", &TRUTHS, line);
    scratch.write("corners.csv", boxed + "d.png;Normal;;;;;;;;\ne.png;Normal;;;;;;;;\n");
}

#[test]
fn the_truth_in_any_format_gives_the_result_worked_out_by_hand() {
    let scratch = stills();
    [write_coco, write_voc, write_cvat, write_label_studio, write_four_corners]
        .iter()
        .for_each(|write| write(&scratch));
    write_yolo(&scratch, "yolo", &TRUTHS);
    scratch.write("yolo/classes.txt", "polyp\r\nulcer\r\n");
    for labels in [
        "truth.csv",
        "coco.json",
        "voc",
        "cvat.xml",
        "studio.json",
        "corners.csv",
        "yolo --frame-size 256x128",
    ] {
        assert_as_by_hand(&eval(&scratch, &format!("found.csv --labels {labels}")));
    }
}

#[test]
fn detections_in_any_format_give_it_too() {
    let scratch = stills();
    write_coco(&scratch);
    write_yolo(&scratch, "yolo", &DETECTIONS);
    let table = |name: &str, columns: &str, cells: &dyn Fn([f64; 4]) -> String| {
        let line = |(still, class, sides, confidence): Marked| {
            format!("run/{still}.png,{},{confidence},{}", CLASSES[class], cells(sides))
        };
        scratch.write(name, lines(&format!("image,label,score,{columns}"), &DETECTIONS, line));
    };
    table("mot.csv", "bb_left,bb_top,bb_width,bb_height", &|sides| corner_and_size(sides).iter().join(","));
    table("size.csv", "x,y,width,height", &|sides| corner_and_size(sides).iter().join(","));
    table("centre.csv", "x_center,y_center,w,h", &|[a, b, c, d]| {
        format!("{},{},{},{}", (a + c) / 2.0, (b + d) / 2.0, c - a, d - b)
    });
    table("shares.csv", "xmin,ymin,xmax,ymax", &|sides| {
        (0..4).map(|side| sides[side] / SIZE[side % 2]).join(",")
    });
    table("list.csv", "xyxy", &|sides| format!("\"{sides:?}\""));
    table("ultralytics.csv", "box", &|[a, b, c, d]| {
        format!("\"{{'x1': {a}, 'y1': {b}, 'x2': {c}, 'y2': {d}}}\"")
    });
    for found in [
        "results.json",
        "yolo --classes polyp,ulcer",
        "size.csv",
        "mot.csv",
        "centre.csv",
        "shares.csv",
        "list.csv",
        "ultralytics.csv",
    ] {
        assert_as_by_hand(&eval(&scratch, &format!("{found} --labels coco.json")));
    }
}

#[test]
fn a_flag_or_the_pictures_give_the_size_that_no_file_does() {
    let scratch = stills();
    write_yolo(&scratch, "yolo", &DETECTIONS);
    write_pictures(&scratch);
    let flags = "yolo --classes polyp,ulcer --labels";
    assert_contains(&scratch.error(&words(&format!("eval {flags} truth.csv"))), &["--frame-size"]);
    scratch.ok(&words("ingest images truth.csv --name ward --split-all test"));
    for labels in ["truth.csv --frame-size 256x128", "truth.csv --images images", "ward"] {
        assert_as_by_hand(&eval(&scratch, &format!("{flags} {labels}")));
    }
}

#[test]
fn a_dataset_keeps_the_boxes_of_every_tool() {
    let scratch = stills();
    [write_coco, write_voc, write_cvat, write_label_studio, write_pictures]
        .iter()
        .for_each(|write| write(&scratch));
    for (name, labels) in
        [("coco", "coco.json"), ("voc", "voc"), ("cvat", "cvat.xml"), ("studio", "studio.json")]
    {
        scratch.ok(&words(&format!("ingest images {labels} --name {name} --split-all test")));
        let kept = scratch.sql(&format!(
            "SELECT [x_min, y_min, x_max, y_max] AS sides FROM findings WHERE dataset = '{name}' AND x_min IS NOT NULL ORDER BY frame_key"
        ));
        assert_eq!(column(&kept, "sides"), TRUTHS.map(|own| json!(own.2)), "{name}");
    }
}

#[test]
fn an_ultralytics_dataset_has_its_labels_and_its_splits() {
    let scratch = Scratch::new();
    write_yolo(&scratch, "found", &DETECTIONS);
    write_yolo(&scratch, "set/test/labels", &TRUTHS);
    STILLS.iter().for_each(|still| write_picture(&scratch, &format!("set/test/images/{still}.png"), None));
    write_picture(&scratch, "set/train/images/z.png", Some(TRUTHS[0].2));
    scratch.write("set/train/labels/z.txt", "0 0.25 0.5 0.25 0.5\n");
    scratch.write("set/data.yaml", "names: [polyp, ulcer]\n");
    scratch.ok(&words("ingest set --name ward --synonym 0=polyp --synonym 1=ulcer"));
    for labels in ["set", "ward"] {
        assert_as_by_hand(&eval(&scratch, &format!("found --labels {labels} --classes polyp,ulcer")));
    }
}

#[test]
fn ultralytics_results_find_pictures_that_are_named_by_numbers() {
    let scratch = Scratch::new();
    scratch.write("truth/000012.txt", "0 0.5 0.5 0.2 0.2\n");
    for key in [r#""image_id": 12"#, r#""image_id": 7, "file_name": "000012.jpg""#] {
        scratch.write(
            "found.json",
            format!(r#"[{{{key}, "category_id": 0, "bbox": [40, 40, 20, 20], "score": 0.9}}]"#),
        );
        assert_eq!(
            counts(&eval(&scratch, "found.json --labels truth --frame-size 100 --stills"), ["tp"]),
            [1]
        );
    }
}

#[test]
fn a_track_moves_between_its_keyframes() {
    let scratch = Scratch::new();
    let keyframe = |frame: usize, x: f64| json!({"frame": frame, "enabled": frame == 1, "x": x, "y": 0, "width": 25, "height": 50});
    let value =
        json!({"framesCount": 8, "labels": ["polyp"], "sequence": [keyframe(1, 0.0), keyframe(4, 75.0)]});
    let task = json!({"id": 1, "data": {"video": "clip.mp4"}, "annotations": [{"result": [{"type": "videorectangle", "value": value}]}]});
    scratch.write("studio.json", json!([task]).to_string());
    // The box stays on the second quarter of the picture, which the lesion passes in its second frame.
    let rows = (0..4).map(|frame| format!("clip,{frame},0.25,0,0.5,0.5,0.9\n")).join("");
    scratch.write("found.csv", format!("video,frame,x1,y1,x2,y2,confidence\n{rows}"));
    let result = eval(&scratch, "found.csv --labels studio.json");
    assert_eq!(counts(&result, ["tp", "fn", "misplaced_frames", "tn"]), [1, 3, 3, 4]);
}

#[test]
fn inspect_shows_boxes_and_its_flags_change_nothing() {
    let scratch = stills();
    write_coco(&scratch);
    write_yolo(&scratch, "yolo", &DETECTIONS);
    for input in [
        "found.csv --labels truth.csv",
        "results.json --labels coco.json",
        "yolo --classes polyp,ulcer --labels coco.json",
    ] {
        let shown = scratch.json(&words(&format!("inspect {input}")));
        assert_contains(shown["reading"].as_str().unwrap(), &["box="]);
        assert_eq!(shown["counts"]["stills"], 6);
        let flags = shown["flags"].as_array().unwrap().iter().map(|flag| flag.as_str().unwrap()).join(" ");
        assert_as_by_hand(&eval(&scratch, &format!("{input} {flags}")));
    }
    write_yolo(&scratch, "yolo_truth", &TRUTHS);
    assert_eq!(scratch.json(&words("inspect --labels yolo_truth"))["counts"]["labelled"], 6);
}

#[test]
fn a_classifier_beside_true_boxes_is_judged_as_before() {
    let scratch = stills();
    let merged = scratch
        .read("truth.csv")
        .lines()
        .zip(["score", "0.9", "0.8", "0.7", "0.1", "0.6", "0.2"])
        .map(|(line, score)| format!("{line},{score}\n"))
        .join("");
    scratch.write("merged.csv", merged);
    for input in ["merged.csv", "merged.csv --labels truth.csv"] {
        let result = eval(&scratch, input);
        assert_eq!(
            (counts(&result, ["tp", "fp", "fn", "tn"]), &result["metrics"]["box_ap"]),
            ([3, 1, 1, 1], &Value::Null)
        );
    }
}
