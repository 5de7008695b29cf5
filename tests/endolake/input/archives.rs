//! Zip and tar archives.

use std::fs;

use serde_json::json;

use super::files::{gzip, png, rows, tar, zip};
use crate::support::{Scratch, assert_contains, words};

#[test]
fn archives_in_an_archive_read_like_folders_even_after_the_cache_is_gone() {
    let scratch = Scratch::new();
    let metadata =
        "filename;finding_class;split\nv_1.png;Polyp;train\nw_1.png;Foreign Body;test\nw_2.png;Ulcer;test";
    let archive = zip(&[
        (
            "release/labelled_images/polyp.tar.gz",
            gzip(&tar(&[("./Polyp/v_1.png", png(0)), ("Polyp/._v_1.png", vec![1])])),
        ),
        ("release/labelled_images/foreign_body.zip", zip(&[("Foreign body\\w_1.png", png(1))])),
        ("release/labelled_images/ulcer.tar", tar(&[("w_2.png", png(2))])),
        ("release/metadata.csv", metadata.into()),
        ("__MACOSX/release/x.png", vec![1]),
    ]);
    scratch.write("d.zip", archive);
    assert_eq!(scratch.ok(&words("ingest d.zip --name d")).stderr, "");
    assert_eq!(
        rows(&scratch, "SELECT path, labels FROM frames ORDER BY frame_key"),
        ["Polyp/v_1.png [Polyp]", "Foreign body/w_1.png [Foreign Body]", "ulcer/w_2.png [Ulcer]"]
    );
    fs::remove_dir_all(scratch.path(".cache")).unwrap();
    assert_eq!(scratch.json(&words("audit d"))["images_compared"], 3);
}

#[test]
fn members_never_escape_and_damage_is_an_error() {
    let scratch = Scratch::new();
    let two = tar(&[("A/a.png", png(0)), ("A/b.png", png(1))]);
    let (packed, zipped) = (gzip(&two), zip(&[("A/a.png", png(0))]));
    let outside = scratch.path("escaped.png").display().to_string();
    for (name, bytes, part) in [
        ("up.tar", tar(&[("../../../../escaped.png", png(0))]), "outside the archive"),
        ("up.zip", zip(&[("a\\..\\..\\escaped.png", png(0))]), "outside the archive"),
        ("absolute.zip", zip(&[(&outside, png(0))]), "outside the archive"),
        ("between.tar", two[..1024].to_vec(), "cut short"),
        ("within.tar", two[..1600].to_vec(), "cut short"),
        ("cut.tar.gz", packed[..packed.len() - 4].to_vec(), "cut.tar.gz"),
        ("cut.zip", zipped[..zipped.len() - 30].to_vec(), "cut short"),
        ("twice.tar", tar(&[("a.png", png(0)), ("a.png", png(1))]), "two members"),
    ] {
        scratch.write(name, bytes);
        assert_contains(&scratch.error(&["ingest", name, "--name", "d"]), &[name, part]);
    }
    assert!(!scratch.path("escaped.png").exists());
}

#[test]
fn the_binary_archive_of_cifar_10_is_a_dataset() {
    let scratch = Scratch::new();
    let colour = |x: usize, y: usize| [x as u8 * 8, y as u8 * 8, 77];
    let planes = (0..3).flat_map(|plane| (0..1024).map(move |at| colour(at % 32, at / 32)[plane]));
    let cat: Vec<u8> = [3].into_iter().chain(planes).collect();
    let batch = tar(&[
        ("cifar-10-batches-bin/data_batch_1.bin", [cat, vec![9; 3073]].concat()),
        ("cifar-10-batches-bin/test_batch.bin", vec![0; 3073]),
        ("cifar-10-batches-bin/readme.html", vec![1]),
    ]);
    scratch.write("cifar-10-binary.tar.gz", gzip(&batch));
    let summary = scratch.json(&words("ingest cifar-10-binary.tar.gz --name cifar"));
    assert_eq!(summary["classes"], json!({"airplane": 1, "cat": 1, "truck": 1}));
    assert_eq!((&summary["splits"], &summary["stills"]), (&json!({"train": 2, "test": 1}), &json!(3)));

    scratch.write_png("same/cat.png", 32, colour);
    let audit = scratch
        .run(&words("audit train=cifar-10-binary.tar.gz test=same --format json"))
        .expect_code(1)
        .json();
    assert_eq!(audit["findings"][0]["closest_match"], "train/train/cat/1-00000.png");
    assert_eq!(audit["findings"][0]["distance"], 0.0);
}
