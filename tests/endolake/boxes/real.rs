//! WCEBleedGen's and Kvasir-Capsule's boxes, as they are published.

use std::fs;

use super::*;
use crate::support::real_data;

/// The figures are from pycocotools 2.0.11 and an independent loop.
#[test]
#[ignore = "needs real data"]
fn a_real_detector_meets_the_reference_values() {
    let [found, truth] =
        ["predictions", "truth"].map(|side| real_data(&format!("wcebleedgen-boxes/{side}/valid")));
    for (threshold, min_iou, expected, auroc) in
        [("0.5", "0.2", [214, 40, 0, 1], 0.962598), ("0.25", "0.5", [220, 34, 0, 17], 0.933071)]
    {
        let result = Scratch::new().json(&[
            "eval",
            &found,
            "--labels",
            &truth,
            "--threshold",
            threshold,
            "--min-iou",
            min_iou,
        ]);
        assert_eq!(counts(&result, ["tp", "fn", "fp", "misplaced_frames"]), expected);
        for (name, value) in
            [("auroc", auroc), ("box_ap", 0.428894), ("box_ap_50", 0.675476), ("box_ap_75", 0.433489)]
        {
            assert_close(&result["metrics"][name], value, 1e-6);
        }
        assert!(result.to_string().contains("No box has a confidence below 0.25"));
    }
}

#[test]
#[ignore = "needs real data"]
fn kvasirs_true_boxes_find_every_lesion_and_shrunk_into_a_corner_none() {
    let (scratch, metadata) = (Scratch::new(), real_data("kvasir-capsule/metadata.csv"));
    let text = fs::read_to_string(&metadata).unwrap();
    let rows = text.lines().skip(1).map(|line| line.split(';').collect_vec());
    let (boxed, unboxed): (Vec<_>, Vec<_>) = rows.partition(|cells| !cells[5].is_empty());
    assert_eq!(boxed.len(), 4235);
    let classes = boxed.iter().map(|cells| cells[4]).unique().collect_vec();
    // A lesion frame with no true box gets a detection too, in the middle.
    let others = unboxed.iter().filter(|cells| classes.contains(&cells[4]));
    let all = boxed.iter().chain(others).collect_vec();
    let judge = |scale: f64| {
        let line = |cells: &&Vec<&str>| {
            let corners = (5..13)
                .map(|column| scale * cells.get(column).and_then(|cell| cell.parse().ok()).unwrap_or(168.0));
            format!("{},{},{},0.9,{}\n", cells[1], cells[2], cells[4], corners.into_iter().join(","))
        };
        scratch.write(
            "found.csv",
            format!(
                "video,frame,class,confidence,x1,y1,x2,y2,x3,y3,x4,y4\n{}",
                all.iter().map(line).join("")
            ),
        );
        let command = [
            "eval",
            "found.csv",
            "--labels",
            &metadata,
            "--unscored",
            "missed",
            "--bootstrap",
            "0",
            "--name",
            "e",
        ];
        scratch.json(
            &command.into_iter().chain(classes.iter().flat_map(|class| ["--lesion", class])).collect_vec(),
        )
    };

    let result = judge(1.0);
    let [lesions, found, misplaced] = counts(&result, ["lesions", "lesions_found", "misplaced_frames"]);
    assert!(lesions > 100 && (found, misplaced) == (lesions, 0), "{found} of {lesions}");
    assert_close(&result["metrics"]["box_ap"], 1.0, 1e-12);

    judge(0.02);
    let wholly_boxed = scratch.sql(
        "WITH boxed AS (SELECT DISTINCT video_id, frame_number FROM boxes WHERE side = 'true')
         SELECT found FROM lesions AS l JOIN boxed AS b ON b.video_id = l.video_id AND b.frame_number BETWEEN first_frame AND last_frame
         WHERE finding IS NULL GROUP BY l.video_id, first_frame, n_frames, found HAVING count(*) = n_frames",
    );
    let wholly_boxed = wholly_boxed.as_array().unwrap();
    assert!(wholly_boxed.len() > 100 && wholly_boxed.iter().all(|lesion| lesion["found"] == false));
}
