//! Times as spreadsheets and tools write them, and labels that count by another clock.

use rust_xlsxwriter::{Format, Workbook};

use super::*;
use crate::support::assert_contains;

const DAY: f64 = 86_400.0;

/// A sheet for each list of polyps, whose ends are numbers in a format. All sheets but the last are hidden.
fn workbook(sheets: &[&[(&str, f64, f64)]]) -> Vec<u8> {
    let mut workbook = Workbook::new();
    for (index, intervals) in sheets.iter().enumerate() {
        let is_last = index + 1 == sheets.len();
        let sheet = workbook.add_worksheet().set_active(is_last).set_hidden(!is_last);
        sheet.write_row(0, 0, ["video", "label", "start_time", "end_time"]).unwrap();
        for ((format, start, end), row) in intervals.iter().zip(1..) {
            sheet.write_row(row, 0, ["clip", "Polyp"]).unwrap();
            sheet
                .write_row_with_format(row, 2, [*start, *end], &Format::new().set_num_format(*format))
                .unwrap();
        }
    }
    workbook.save_to_buffer().unwrap()
}

#[test]
fn times_find_the_same_frames_however_they_are_kept() {
    let scratch = folder(&[("clip.csv", &scores_of(&["clip"], 120, 90..95))]);
    let in_text = |header: &str, cells: &str| format!("{header}\tFinding\n{cells}\tPolyp\n").into_bytes();
    for (way, bytes) in [
        ("typed", workbook(&[&[("h:mm", 90.0 * 60.0 / DAY, 100.0 * 60.0 / DAY)]])),
        ("whole", workbook(&[&[("h:mm:ss", 90.0 / DAY, 100.0 / DAY)]])),
        ("days", workbook(&[&[("0", 90.0 / DAY, 100.0 / DAY)]])),
        ("hidden", workbook(&[&[("0", 10.0, 20.0)], &[("0", 90.0, 100.0)]])),
        ("ELAN", in_text("Begin Time - msec\tEnd Time - msec\tDuration - msec", "90000\t100000\t10000")),
        ("ELAN's seconds", in_text("Begin Time - ss.msec\tEnd Time - ss.msec", "90.000\t100.000")),
        ("milliseconds", in_text("start_ms\tend_ms", "90000\t100000")),
        ("minutes", in_text("start_min\tend_min", "1.5\t1.66666")),
    ] {
        scratch.write("marks", bytes);
        let result = eval(&scratch, "clip.csv --labels marks --fps 1 --unlabelled normal");
        assert_eq!((counts(&result), open_checks(&result)), ([5, 0, 5, 110], vec![]), "{way}");
    }
    scratch.write("marks", in_text("start_time\tend_time", "90000\t100000"));
    assert_contains(
        &refusal(&scratch, "clip.csv --labels marks --fps 1"),
        &["833 times as far", "`start_ms`"],
    );
}

#[test]
fn labels_that_count_from_1_or_at_another_rate_open_the_clock() {
    let labels = |spans: [(i64, i64); 2]| {
        let lines = ["a", "b"].iter().zip(spans).map(|(video, (first, last))| {
            format!("{video},{first},{},Normal\n{video},{},{last},Polyp\n", first + 3, first + 4)
        });
        "video,start_frame,end_frame,label\n".to_owned() + &lines.collect::<String>()
    };
    let scratch = folder(&[
        ("a.csv", &scores_of(&["a"], 20, 4..20)),
        ("b.csv", &scores_of(&["b"], 40, 4..40)),
        ("right.csv", &labels([(0, 19), (0, 39)])),
        ("from_1.csv", &labels([(1, 20), (1, 40)])),
        ("slower.csv", &labels([(0, 15), (0, 31)])),
    ]);
    let judged = |labels: &str| eval(&scratch, &format!("a.csv b.csv --labels {labels}"));
    assert_contains(&warnings(&judged("from_1.csv")), &["one frame off", "--label-offset -1"]);
    for labels in ["right.csv", "from_1.csv --label-offset -1"] {
        assert_eq!((counts(&judged(labels)), open_checks(&judged(labels))), ([52, 0, 0, 8], vec![]));
    }
    assert_contains(&warnings(&judged("slower.csv")), &["0.80 times as far"]);
}
