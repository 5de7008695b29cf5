//! Labels that a dataset lost on the way in still count, or stop the pass.

use super::{SENSITIVE, found, judged, open_codes};
use crate::input::video::ffmpeg;
use crate::models::{file, head, redness};
use crate::support::{Scratch, words};

const STATED: &str = "--classes Normal,Polyp --size 16 --filter bilinear --mean 0,0,0 --std 1,1,1";

/// Ingests, scores with a model that alerts on red, and gives the command that judges it.
fn ingest_and_infer(scratch: &Scratch, sources: &str) -> String {
    scratch.write("net.safetensors", file(&[("", &redness()), ("", &head("fc", &[-1.0, 1.0]))]));
    scratch.ok(&words(&format!("ingest {sources} --name d --unlabelled normal --split-all test")));
    scratch.ok(&words(&format!("infer --dataset d --model net.safetensors {STATED}")));
    format!("eval --dataset d --model net {SENSITIVE}")
}

/// Frames 0 to 29, which are red from 4 to 15.
fn write_frames(scratch: &Scratch, video: usize) {
    for frame in 0..30 {
        let red = if (4..16).contains(&frame) { 250 } else { 0 };
        scratch.write_png(&format!("images/s{video}_{frame}.png"), 16, |x, y| {
            [red, (8 * frame) as u8, (30 * video + x * y % 5) as u8]
        });
    }
}

#[test]
fn a_lesion_between_the_frames_that_every_keeps_is_missed() {
    let scratch = Scratch::new();
    write_frames(&scratch, 1);
    scratch.write("spans.csv", "video_id,start_frame,end_frame,label\ns1,4,15,Polyp\ns1,22,27,Polyp\n");
    let result = judged(&scratch, &ingest_and_infer(&scratch, "images spans.csv --every 10"), "fail");
    assert_eq!((found(&result), open_codes(&result)), ([1, 2], vec![]));
}

#[test]
#[ignore = "needs ffmpeg"]
fn misnamed_and_truncated_videos_stop_a_pass_until_they_are_mended() {
    let scratch = Scratch::new();
    let mut spans = "video_id,start_frame,end_frame,label\n".to_owned();
    for video in 1..=8 {
        write_frames(&scratch, video);
        spans += &format!("s{video},4,15,Polyp\n");
        ffmpeg(
            &scratch,
            &format!(
                "-framerate 10 -i images/s{video}_%d.png -c:v libx264rgb -qp 0 -movflags faststart {video}.mp4"
            ),
        );
        let bytes = std::fs::read(scratch.path(&format!("{video}.mp4"))).unwrap();
        let is_harmed = video >= 4;
        scratch.write(&format!("mended/s{video}.mp4"), &bytes);
        scratch.write(&format!("misnamed/s{}{video}.mp4", if is_harmed { "0" } else { "" }), &bytes);
        scratch.write(
            &format!("truncated/s{video}.mp4"),
            &bytes[..bytes.len() - if is_harmed { bytes.len() / 4 } else { 0 }],
        );
    }
    scratch.write("spans.csv", spans);
    for sources in ["misnamed spans.csv", "truncated spans.csv --on-bad-frame skip"] {
        let line = ingest_and_infer(&scratch, sources);
        let result = judged(&scratch, &line, "undecided");
        assert_eq!(open_codes(&result), ["unmatched-labels", "unscored-videos"], "{sources}");
        let gates = "--gate unscored_videos<=0 --unscored missed";
        let counted = judged(&scratch, &format!("{line} {gates}"), "fail");
        assert_eq!((found(&counted), &counted["gates"][1]["value"]), ([3, 8], &5.0.into()), "{sources}");
    }
    assert_eq!(found(&judged(&scratch, &ingest_and_infer(&scratch, "mended spans.csv"), "pass")), [8, 8]);
}

#[test]
fn a_label_past_the_end_and_a_skipped_image_stop_a_pass() {
    let scratch = Scratch::new();
    write_frames(&scratch, 1);
    scratch.write("spans.csv", "video_id,start_frame,end_frame,label\ns1,4,15,Polyp\ns1,300,305,Polyp\n");
    assert_eq!(found(&judged(&scratch, &ingest_and_infer(&scratch, "images spans.csv"), "fail")), [1, 2]);

    scratch.write("spans.csv", "video_id,start_frame,end_frame,label\ns1,4,15,Polyp\n");
    scratch.write("images/s1_9.png", "cut off");
    let result =
        judged(&scratch, &ingest_and_infer(&scratch, "images spans.csv --on-bad-frame skip"), "undecided");
    assert_eq!(found(&result), [1, 1]);
    assert!(open_codes(&result).contains(&"unmatched-labels"));
}
