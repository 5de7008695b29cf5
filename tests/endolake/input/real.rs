//! Kvasir-Capsule and WCEBleedGen themselves.

use std::fs;

use endolake_image::{decode, encode_png};
use serde_json::json;

use super::files::{gzip, rows, tar, zip};
use super::video::ffmpeg;
use crate::support::{Scratch, real_data, words};

#[test]
#[ignore = "needs real data"]
fn the_metadata_has_47229_frames_in_43_videos_and_9_with_two_labels() {
    let scratch = Scratch::new();
    scratch.ok(&["ingest", &real_data("kvasir-capsule/metadata.csv"), "--name", "kvasir"]);
    assert_eq!(rows(&scratch, "SELECT count(*), count(DISTINCT video_id) FROM frames"), ["47229 43"]);
    assert_eq!(
        rows(
            &scratch,
            "SELECT labels, count(*) FROM frames WHERE cardinality(labels) > 1 GROUP BY 1 ORDER BY 2"
        ),
        ["[Ampulla of Vater,Pylorus] 1", "[Erosion,Pylorus] 8"]
    );
    // 47,238 pairs of frame and class, one of them with two boxes.
    let findings =
        "SELECT count(*), count(x_min), count(*) FILTER (WHERE x_max > 336 OR y_max > 336) FROM findings";
    assert_eq!(rows(&scratch, findings), ["47239 4235 108"]);
    let in_train =
        "SELECT count(DISTINCT class) FROM findings JOIN frames USING (frame_key) WHERE split = 'train'";
    assert_eq!(rows(&scratch, in_train), ["14"]);
}

#[test]
#[ignore = "needs real data"]
fn the_official_folds_share_seven_videos_and_add_no_class() {
    let scratch = Scratch::new();
    let [train, test] = [("train", 0), ("test", 1)]
        .map(|(split, fold)| format!("{split}={}", real_data(&format!("kvasir-capsule/split_{fold}.csv"))));
    let audit = scratch.run(&["audit", &train, &test, "--format", "json"]).expect_code(1).json();
    let shared = "64440803f87b4843 7a47e8eacea04e64 7ad22d50ebaf4596 8885668afb844852 8ebf0e483cac48d6 ad91cf7ca91440aa bca26705313a4644";
    assert_eq!(audit["shared_videos"], json!(words(shared)));

    let summary = scratch.json(&[
        "ingest",
        &real_data("kvasir-capsule/metadata.csv"),
        &train,
        &test,
        "--name",
        "folds",
    ]);
    assert_eq!(summary["splits"], json!({"train": 23_061, "test": 24_100 - 8}));
    assert_eq!(summary["classes"].as_object().unwrap().len(), 14);
}

#[test]
#[ignore = "needs real data"]
fn wcebleedgen_has_near_duplicates_of_train_in_validation() {
    let scratch = Scratch::new();
    scratch.ok(&["ingest", &real_data("wcebleedgen"), "--name", "bleeding"]);
    scratch.run(&words("audit bleeding")).expect_code(1);
    let query = "SELECT count(*) AS near, count(*) FILTER (WHERE distance <= 1) AS nearest FROM audit_findings a \
        JOIN frames f ON f.frame_key = a.closest_match WHERE a.split = 'validation' AND f.split = 'train'";
    // Pillow's thumbnails, which round a little differently, give 145 and 103.
    let counts = &scratch.sql(query)[0];
    for (name, expected) in [("near", 145), ("nearest", 103)] {
        assert!((counts[name].as_i64().unwrap() - expected).abs() <= 3, "{counts}");
    }
}

#[test]
#[ignore = "needs real data"]
fn an_archive_with_the_downloads_layout_gives_the_rows_of_the_folder() {
    let scratch = Scratch::new();
    let folder = real_data("kvasir-capsule/frames");
    let classes = ["Polyp", "Normal clean mucosa", "Ileocecal valve"].map(|class| {
        let member = |file: fs::DirEntry| {
            (format!("{class}/{}", file.file_name().display()), fs::read(file.path()).unwrap())
        };
        let members: Vec<_> =
            fs::read_dir(format!("{folder}/{class}")).unwrap().flatten().map(member).collect();
        (format!("labelled_images/{}.tar.gz", class.to_lowercase().replace(' ', "_")), gzip(&tar(&members)))
    });
    scratch.write("kvasir-capsule-labeled-images.zip", zip(&classes));
    let metadata = real_data("kvasir-capsule/metadata.csv");
    for (tables, frames) in [(&[][..], 59), (&[metadata.as_str()], 47_229)] {
        for (images, name) in [(folder.as_str(), "folder"), ("kvasir-capsule-labeled-images.zip", "archive")]
        {
            let summary = scratch.json(&[&["ingest", images, "--name", name], tables].concat());
            assert_eq!((&summary["frames"], &summary["frames_with_pixels"]), (&json!(frames), &json!(59)));
        }
        let [folder, archive] = ["folder", "archive"].map(|name| {
            let columns = "* EXCEPT (dataset, source, source_member)";
            rows(&scratch, &format!("SELECT {columns} FROM frames WHERE dataset = '{name}' AND source IS NOT NULL ORDER BY frame_key"))
        });
        assert_eq!(folder.len(), 59);
        assert_eq!(folder, archive);
    }
}

#[test]
#[ignore = "needs real data, ffmpeg and Hugging Face"]
fn a_lossless_video_of_the_polyp_frames_scores_as_its_images_do() {
    let scratch = Scratch::new();
    for frame in 28955..=28987 {
        let name = format!("Polyp/131368cc17e44240_{frame}.jpg");
        let jpeg = fs::read(real_data(&format!("kvasir-capsule/frames/{name}"))).unwrap();
        // Made from the JPEG files directly, the video would have ffmpeg's rounding of their pixels.
        scratch.write(&format!("{frame}.png"), encode_png(&decode(&jpeg).unwrap()).unwrap());
        scratch.write(&format!("images/{name}"), jpeg);
    }
    ffmpeg(&scratch, "-start_number 28955 -i %d.png -c:v ffv1 131368cc17e44240.mkv");
    let pipeline = format!(
        "version = 1
        datasets.images.images = 'images'
        datasets.video = {{ videos = '131368cc17e44240.mkv', first_frame = 28955 }}
        datasets.bleeding = {{ images = '{}', normal = 'non-bleeding' }}
        models.bleeding = {{ weights = 'timm/resnet18.a1_in1k', dataset = 'bleeding', train.layers = 'head' }}",
        real_data("wcebleedgen/valid")
    );
    scratch.write("pipeline.toml", pipeline);
    scratch.ok(&["run"]);
    for dataset in ["images", "video"] {
        scratch.ok(&["infer", "--dataset", dataset, "--model", "bleeding"]);
    }
    let pairs = scratch.sql(
        "SELECT count(*) AS frames, max(abs(a.p_lesion - b.p_lesion)) AS gap, max(a.p_lesion) - min(a.p_lesion) AS spread \
         FROM predictions a JOIN predictions b USING (video_id, frame_number) \
         WHERE a.dataset = 'images' AND b.dataset = 'video'",
    );
    assert_eq!(pairs[0]["frames"], 33);
    assert!(pairs[0]["gap"].as_f64().unwrap() <= 0.02, "{pairs}");
    assert!(
        pairs[0]["spread"].as_f64().unwrap() > 0.1,
        "scores this alike would hide a shifted frame: {pairs}"
    );
}
