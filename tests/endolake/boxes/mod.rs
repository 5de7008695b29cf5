//! Detectors' boxes and classifiers' heat maps. All are synthetic, but for those of `real`.

mod formats;
mod heat_maps;
mod peers;
mod pictures;
mod real;
mod refusals;
mod releases;
mod videos;

use endolake_image::{Rgb, encode_png};
use itertools::Itertools;
use serde_json::Value;

use crate::support::{Scratch, assert_close, words};

const SIZE: [f64; 2] = [256.0, 128.0];
const CLASSES: [&str; 2] = ["polyp", "ulcer"];
const STILLS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

/// A still, an index into [`CLASSES`], the left, top, right and bottom in pixels, and a confidence.
type Marked = (&'static str, usize, [f64; 4], f64);

const TRUTHS: [Marked; 4] = [
    ("a", 0, [32.0, 32.0, 96.0, 96.0], 1.0),
    ("b", 1, [128.0, 0.0, 192.0, 64.0], 1.0),
    ("c", 0, [0.0, 0.0, 64.0, 64.0], 1.0),
    ("f", 1, [64.0, 64.0, 128.0, 128.0], 1.0),
];
/// One fits exactly, one has an IoU of 56 / 72, one lies in the wrong place, and one is on a normal still.
const DETECTIONS: [Marked; 4] = [
    ("a", 0, [32.0, 32.0, 96.0, 96.0], 0.9),
    ("b", 1, [136.0, 0.0, 200.0, 64.0], 0.8),
    ("c", 0, [192.0, 64.0, 256.0, 128.0], 0.95),
    ("d", 1, [0.0, 0.0, 32.0, 32.0], 0.6),
];

/// The polyps have a precision of 1/2 at the 51 recalls up to a half. The ulcers have 1 there, at six overlaps of ten.
#[track_caller]
fn assert_as_by_hand(result: &Value) {
    assert_eq!(counts(result, ["tp", "fp", "fn", "tn", "misplaced_frames"]), [2, 1, 2, 1, 1]);
    for (name, expected) in [
        ("box_ap", (25.5 + 0.6 * 51.0) / 202.0),
        ("box_ap_50", (25.5 + 51.0) / 202.0),
        ("box_ap_75", (25.5 + 51.0) / 202.0),
        ("box_recall", 0.5),
        ("box_precision", 0.5),
        ("false_boxes_per_frame", 2.0 / 6.0),
    ] {
        assert_close(&result["metrics"][name], expected, 1e-12);
    }
    assert_eq!(open_checks(result), [""; 0]);
}

#[track_caller]
fn eval(scratch: &Scratch, arguments: &str) -> Value {
    scratch.json(&words(&format!("eval {arguments} --bootstrap 0")))
}

fn counts<const N: usize>(result: &Value, names: [&str; N]) -> [u64; N] {
    names.map(|name| result["metrics"][name].as_u64().unwrap_or_else(|| panic!("no {name} in {result}")))
}

fn open_checks(result: &Value) -> Vec<&str> {
    let open = result["checks"].as_array().unwrap().iter().filter(|check| check["level"] != "note");
    open.map(|check| check["code"].as_str().unwrap()).collect()
}

fn lines(header: &str, boxes: &[Marked], line: impl Fn(Marked) -> String) -> String {
    format!("{header}\n{}\n", boxes.iter().copied().map(line).join("\n"))
}

/// `found.csv` and `truth.csv` hold the stills' boxes by their corners, in pixels.
fn stills() -> Scratch {
    let scratch = Scratch::new();
    let line = |(still, class, sides, _): Marked| {
        format!("{still}.png,{},{}", CLASSES[class], sides.iter().join(","))
    };
    let with_confidence = |own: Marked| format!("{},{}", line(own), own.3);
    scratch.write("found.csv", lines("path,class,x1,y1,x2,y2,confidence", &DETECTIONS, with_confidence));
    scratch.write(
        "truth.csv",
        lines("path,label,x1,y1,x2,y2", &TRUTHS, line) + "d.png,normal,,,,\ne.png,normal,,,,\n",
    );
    scratch
}

/// The truth has an empty file for a normal still, and the detector none.
fn write_yolo(scratch: &Scratch, folder: &str, boxes: &[Marked]) {
    for still in STILLS {
        let line = |&(_, class, [left, top, right, bottom], confidence): &Marked| {
            let numbers = [(left + right) / 2.0, (top + bottom) / 2.0, right - left, bottom - top];
            let shares = numbers.iter().zip(SIZE.iter().cycle()).map(|(number, side)| number / side);
            format!("{class} {}\n", shares.chain((confidence < 1.0).then_some(confidence)).join(" "))
        };
        let text = boxes.iter().filter(|own| own.0 == still).map(line).join("");
        if !text.is_empty() || boxes == TRUTHS {
            scratch.write(&format!("{folder}/{still}.txt"), text);
        }
    }
}

/// A dark picture of [`SIZE`], which is red inside `lesion`.
fn write_picture(scratch: &Scratch, name: &str, lesion: Option<[f64; 4]>) {
    let [width, height] = SIZE.map(|side| side as usize);
    let colour = |at: usize| {
        let [x, y] = [at % width, at / width].map(|place| place as f64);
        let is_inside =
            |[left, top, right, bottom]: [f64; 4]| (left..right).contains(&x) && (top..bottom).contains(&y);
        [if lesion.is_some_and(is_inside) { 255 } else { 0 }, 40, 40]
    };
    let pixels = (0..width * height).flat_map(colour).collect();
    scratch.write(name, encode_png(&Rgb { width, height, pixels }).unwrap());
}

fn write_pictures(scratch: &Scratch) {
    for still in STILLS {
        write_picture(
            scratch,
            &format!("images/{still}.png"),
            TRUTHS.iter().find(|own| own.0 == still).map(|own| own.2),
        );
    }
}
