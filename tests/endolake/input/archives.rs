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

#[test]
fn deflate64_is_unpacked() {
    // A block that is stored is the same in both kinds of deflate.
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, seed) in [("Normal/a_0.png", 0), ("Polyp/a_1.png", 1)] {
        writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut writer, &png(seed)).unwrap();
    }
    let mut bytes = writer.finish().unwrap().into_inner();
    for (signature, method_at) in [(b"PK\x03\x04", 8), (b"PK\x01\x02", 10)] {
        let headers: Vec<usize> = (0..bytes.len()).filter(|at| bytes[*at..].starts_with(signature)).collect();
        headers.into_iter().for_each(|at| bytes[at + method_at] = 9);
    }
    let scratch = Scratch::new();
    scratch.write("explorer.zip", bytes);
    assert_eq!(scratch.json(&["ingest", "explorer.zip", "--name", "d"])["frames"], 2);
}

#[test]
fn recheck_finds_what_has_changed_under_the_same_size_and_time() {
    for (name, pack) in
        [("d/A/v_1.png", png as fn(u64) -> Vec<u8>), ("d/a.tar", |seed| tar(&[("A/v_1.png", png(seed))]))]
    {
        let scratch = Scratch::new();
        let write = |seed| {
            let file = std::fs::File::options().write(true).open(scratch.write(name, pack(seed))).unwrap();
            file.set_modified(std::time::UNIX_EPOCH).unwrap();
        };
        let id =
            |more: &[&str]| scratch.json(&[&["ingest", "d", "--name", "d"], more].concat())["id"].clone();
        write(0);
        let (before, before_as_stills) = (id(&[]), id(&["--stills"]));
        write(1);
        assert_eq!(id(&[]), before);
        let after = id(&["--recheck"]);
        assert_ne!(after, before);
        assert_ne!(id(&["--stills"]), before_as_stills);
        assert_eq!(id(&[]), after);
    }
}
