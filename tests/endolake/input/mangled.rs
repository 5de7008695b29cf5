//! Damaged images, archives, gates, queries and models give a result or an error, and never a panic or a hang.

use std::io::{Cursor, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};

use endolake_image::encode_jpeg;
use endolake_metrics::compare::Gate;
use endolake_nn::Weights;
use endolake_nn::import::{Config, OnnxOptions};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use super::files::{gzip, noise, png, tar, zip};
use crate::fuzz::{fuzz, mangle};
use crate::support::{Scratch, project_file, words};

/// Whether the command succeeded. It must otherwise have been refused, and in good time.
#[track_caller]
pub fn is_accepted(scratch: &Scratch, line: &str) -> bool {
    let messages = std::fs::File::create(scratch.path("messages")).unwrap();
    let mut child = scratch.command(&words(line)).stdout(Stdio::null()).stderr(messages).spawn().unwrap();
    let deadline = Instant::now() + Duration::from_secs(120);
    while child.try_wait().unwrap().is_none() && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    child.kill().ok();
    let (code, messages) = (child.wait().unwrap().code(), scratch.read("messages"));
    assert!(
        matches!(code, Some(0 | 2)) && !messages.contains("panicked"),
        "{line} gave {code:?}: {messages}"
    );
    code == Some(0)
}

#[test]
fn every_mangled_image_is_a_frame_or_a_reject() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(1));
    let samples = [png(0), encode_jpeg(&noise(1), 90).unwrap()];
    for (sample, index) in samples.iter().cycle().zip(0..600) {
        scratch.write(&format!("d/{index}.jpg"), mangle(sample, &mut random));
    }
    let ingest = "ingest d --name d --on-bad-frame skip";
    assert!(is_accepted(&scratch, ingest));
    let summary = scratch.json(&words(ingest));
    let [frames, rejects] = ["frames", "rejects"].map(|count| summary[count].as_u64().unwrap());
    assert!(frames + rejects == 600 && rejects > 300, "{summary}");
}

#[test]
fn mangled_archives_are_read_or_refused() {
    let (scratch, mut random) = (Scratch::new(), ChaCha8Rng::seed_from_u64(2));
    let members = [("A/v_1.png", png(0)), ("B/v_2.png", png(1))];
    let samples = [
        zip(&members),
        tar(&members),
        zip(&[("a.tar.gz", gzip(&tar(&members)))]),
        tar(&[("test_batch.bin", vec![1; 3073])]),
    ];
    let mut accepted = 0;
    for (sample, index) in samples.iter().cycle().zip(0..60) {
        scratch.write(&format!("{index}.zip"), mangle(sample, &mut random));
        accepted += usize::from(is_accepted(&scratch, &format!("ingest {index}.zip --name d")));
    }
    assert!((1..30).contains(&accepted), "{accepted} of 60 accepted");
}

#[test]
fn mangled_gates_and_queries_are_read_or_refused() {
    for gate in ["delta.lesion_sensitivity[site = <5].low >= -0.5", "auroc[finding=*]>0.2"] {
        assert!(
            fuzz(gate.as_bytes(), 2000, |bytes| String::from_utf8_lossy(bytes).parse::<Gate>().is_ok()) < 1.0
        );
    }
    let scratch = Scratch::new();
    let lake = endolake_lake::Lake::create(scratch.path("lake").to_str().unwrap(), &endolake_metrics::TABLES)
        .unwrap();
    let mut catalog = endolake_metrics::sql::Catalog::new(&lake, None);
    catalog.set_parameter("n", "1").unwrap();
    let query = b"SELECT CASE WHEN 1 = $n THEN [(2), 3] END FROM frames UNION ALL SELECT NULL";
    let runs = move |bytes: &[u8]| {
        catalog
            .query(&String::from_utf8_lossy(bytes))
            .is_ok_and(|mut rows| rows.batches.all(|batch| batch.is_ok()))
    };
    assert!(fuzz(query, 200, runs) < 1.0);
}

#[test]
fn mangled_models_are_read_or_refused() {
    let config = br#"{"image_processor_type":"BitImageProcessor","id2label":{"0":"a","1":"b"},"size":{"shortest_edge":256},"do_center_crop":true,
"crop_size":{"height":224,"width":224},"resample":3,"image_mean":[0.5,0.5,0.5],"image_std":[0.5,0.5,0.5]}"#;
    let of_timm = br#"{"architecture":"resnet18","pretrained_cfg":{"input_size":[3,224,224],"crop_pct":0.9,
"interpolation":"bicubic","mean":[0.5,0.5,0.5],"std":[0.5,0.5,0.5]}}"#;
    for (sample, has_processor) in [(&config[..], true), (of_timm, false)] {
        let is_read = move |bytes: &[u8]| {
            let text = String::from_utf8_lossy(bytes);
            let config = Config::parse(Some(&text), has_processor.then_some(&text));
            config.and_then(|config| Ok((config.classes(), config.preprocessing()?))).is_ok()
        };
        assert!(fuzz(sample, 2000, is_read) < 1.0);
    }
    // A graph with one tensor, whose values are in the file `w`.
    let onnx = b"\x08\x08\x3a\x16\x2a\x14\x42\x01t\x6a\x0d\x0a\x08location\x12\x01w\x70\x01";
    assert!(fuzz(onnx, 2000, |bytes| OnnxOptions::external_files(bytes).is_ok()) < 1.0);

    // A zip's checksum would stop all damage, so the pickle inside is mangled.
    let packed = std::fs::File::open(project_file("tests/fixtures/checkpoints/nested_head.pth.gz")).unwrap();
    let mut checkpoint = Vec::new();
    flate2::read::GzDecoder::new(packed).read_to_end(&mut checkpoint).unwrap();
    let mut archive = ::zip::ZipArchive::new(Cursor::new(checkpoint)).unwrap();
    let name = archive.file_names().find(|name| name.ends_with("data.pkl")).unwrap().to_owned();
    let mut pickle = Vec::new();
    archive.by_name(&name).unwrap().read_to_end(&mut pickle).unwrap();
    let is_read = move |pickle: &[u8]| {
        let (mut archive, mut copy) = (archive.clone(), ::zip::ZipWriter::new(Cursor::new(Vec::new())));
        for index in (0..archive.len())
            .filter(|index| archive.name_for_index(*index) != Some(&name))
            .collect::<Vec<_>>()
        {
            copy.raw_copy_file(archive.by_index(index).unwrap()).unwrap();
        }
        copy.start_file(&name, ::zip::write::SimpleFileOptions::default()).unwrap();
        std::io::Write::write_all(&mut copy, pickle).unwrap();
        Weights::from_bytes(&copy.finish().unwrap().into_inner()).is_ok()
    };
    assert!(fuzz(&pickle, 100, is_read) < 1.0);
}
