//! Input past a limit is refused within two seconds of processor time and 1 GiB of memory, on disk and in a bucket.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, DictionaryArray, Int32Array, RecordBatch, StringArray};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::writer::SerializedFileWriter;

use super::files::{gzip, png, tar, tar_header, zip};
use super::s3::serve;
use crate::support::{Finished, Scratch, assert_contains, words};

fn also_a_bucket() -> Scratch {
    let mut scratch = Scratch::new();
    serve(&mut scratch);
    // Each thread's stack counts as memory.
    ["TOKIO_WORKER_THREADS", "RAYON_NUM_THREADS"]
        .into_iter()
        .for_each(|name| scratch.set_variable(name, "2"));
    scratch
}

fn run_capped(scratch: &Scratch, seconds: u32, arguments: &str) -> Finished {
    scratch.run_under(&format!("ulimit -d 1048576 && ulimit -t {seconds}"), &words(arguments))
}

/// The file is the first word with a dot.
#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &str, part: &str) {
    let file = words(arguments).into_iter().find(|word| word.contains('.')).unwrap();
    for arguments in [arguments, &arguments.replacen(file, &format!("s3://b/{file}"), 1)] {
        let message = run_capped(scratch, 2, arguments).expect_code(2).stderr;
        assert_contains(&message, &[part, if part.contains("memory") { "" } else { "limit" }]);
    }
}

/// Takes no room on disk beyond its start.
fn write_sparse(scratch: &Scratch, name: &str, start: &[u8], size: u64) {
    File::options().write(true).open(scratch.write(name, start)).unwrap().set_len(size).unwrap();
}

/// Unpacks to `start` and then 4 GiB.
fn bomb(start: &[u8], mebibyte: &[u8]) -> Vec<u8> {
    [gzip(start), gzip(mebibyte).repeat(4096)].concat()
}

/// A zip whose directory gives its one member this unpacked size.
fn zip_claiming(name: &str, content: Vec<u8>, size: u32) -> Vec<u8> {
    let mut bytes = zip(&[(name, content)]);
    let directory = bytes.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap();
    bytes[directory + 24..][..4].copy_from_slice(&size.to_le_bytes());
    bytes
}

#[test]
fn tables() {
    let scratch = also_a_bucket();
    write_sparse(&scratch, "line.csv", b"label,score\n1,", 8 << 30);
    assert_refused(&scratch, "eval line.csv", "line is longer");
    write_sparse(&scratch, "huge.json", b"[{\"label\":", 17 << 30);
    assert_refused(&scratch, "eval huge.json", "16.00 GiB");
    scratch.write("bomb.csv.gz", bomb(b"label,score\n", &b"1,1\n".repeat(1 << 18)));
    assert_refused(&scratch, "eval bomb.csv.gz", "times its size");
    scratch.write("wide.csv", format!("label,score{}\n1,1", ",x".repeat(400_000)));
    assert_refused(&scratch, "eval wide.csv", "4,096 columns");
    scratch.write("sparse.csv", format!("label,score{}\n{}", ",x".repeat(4000), "1\n".repeat(300_000)));
    assert_refused(&scratch, "eval sparse.csv", "cells");
    scratch.write(
        "wide.json",
        format!("{{{}\"score\":1}}", (0..5000).map(|n| format!("\"c{n}\":1,")).collect::<String>()),
    );
    assert_refused(&scratch, "eval wide.json", "4,096 columns");
    scratch.write("deep.json", "[".repeat(500_000));
    assert_refused(&scratch, "eval deep.json", "128 levels");
    scratch.write("deep.jsonl", "{\"a\":".repeat(100_000));
    assert_refused(&scratch, "eval deep.jsonl", "128 levels");
}

#[test]
fn workbooks() {
    let scratch = also_a_bucket();
    scratch.write("large.xlsx", zip_claiming("xl/sharedStrings.xml", vec![0], 3 << 30));
    assert_refused(&scratch, "eval large.xlsx", "2.00 GiB");
    write_sparse(&scratch, "heavy.xlsx", b"PK\x03\x04", 3 << 30);
    assert_refused(&scratch, "eval heavy.xlsx", "2.00 GiB");
    scratch.write("bomb.npz", zip(&[("probs.npy", vec![0; 64 << 20])]));
    assert_refused(&scratch, "eval bomb.npz", "times its size");
    scratch.write("bomb.xlsx", zip(&[("xl/sharedStrings.xml", vec![b' '; 64 << 20])]));
    assert_refused(&scratch, "eval bomb.xlsx", "times its size");
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().write(0, 0, "score").unwrap().write(1_000_000, 16_000, 1).unwrap();
    workbook.save(scratch.path("corner.xlsx")).unwrap();
    assert_refused(&scratch, "eval corner.xlsx", "4,096 columns");
}

#[test]
fn images() {
    let scratch = also_a_bucket();
    let mut vast = png(0);
    vast[16..24].copy_from_slice(&[60_000u32.to_be_bytes(); 2].concat());
    let mut checksum = flate2::Crc::new();
    checksum.update(&vast[12..29]);
    vast[29..33].copy_from_slice(&checksum.sum().to_be_bytes());
    scratch.write("vast.png", vast);
    assert_refused(&scratch, "ingest vast.png --name d", "60000");
    write_sparse(&scratch, "heavy.png", &png(0), 4 << 30);
    assert_refused(&scratch, "ingest heavy.png --name d", "512.00 MiB");
}

#[test]
fn archives() {
    let scratch = also_a_bucket();
    let zeros = vec![0; 1 << 20];
    scratch.write("bomb.tar.gz", bomb(&tar_header("v.mp4", 4 << 30), &zeros));
    assert_refused(&scratch, "ingest bomb.tar.gz --name d", "times its size");
    scratch.write("inner.zip", zip(&[("a.tar.gz", bomb(&tar_header("notes.txt", 4 << 30), &zeros))]));
    assert_refused(&scratch, "ingest inner.zip --name d", "times its size");
    scratch.write("vast.tar", tar_header("v.mp4", 1 << 40));
    assert_refused(&scratch, "ingest vast.tar --name d", "512.00 GiB");
    write_sparse(&scratch, "heavy.tar", &[], 513 << 30);
    assert_refused(&scratch, "ingest heavy.tar --name d", "512.00 GiB");
    scratch.write("heavy.zip", zip_claiming("a.png", png(0), 1 << 30));
    assert_refused(&scratch, "ingest heavy.zip --name d", "512.00 MiB");
    let nested = (0..3).fold(tar(&[("a.png", png(0))]), |inner, _| tar(&[("inner.tar", inner)]));
    scratch.write("nested.tar", nested);
    assert_refused(&scratch, "ingest nested.tar --name d", "nest more than 3");
}

/// One row group, copied that many times.
fn repeated_parquet(columns: [(&str, ArrayRef); 2], copies: usize) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(columns).unwrap();
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    let one = bytes::Bytes::from(writer.into_inner().unwrap());
    let metadata = ParquetMetaDataReader::new().parse_and_finish(&one).unwrap();
    let schema = metadata.file_metadata().schema_descr().root_schema_ptr();
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Default::default()).unwrap();
    for _ in 0..copies {
        let mut group = file.next_row_group().unwrap();
        for chunk in metadata.row_group(0).columns() {
            let closed = ColumnCloseResult {
                bytes_written: chunk.compressed_size() as u64,
                rows_written: batch.num_rows() as u64,
                metadata: chunk.clone(),
                bloom_filter: None,
                column_index: None,
                offset_index: None,
            };
            group.append_column(&one, closed).unwrap();
        }
        group.close().unwrap();
    }
    file.into_inner().unwrap()
}

#[test]
fn parquet_that_unpacks_to_far_more() {
    let (scratch, rows) = (also_a_bucket(), 1_000_000);
    let ones = || Arc::new(Int32Array::from_value(1, rows)) as ArrayRef;
    for (name, copies, refusal) in
        [("a", 300, "600,000,000 cells"), ("b", 600, "cells"), ("c", 60, "not fit into memory")]
    {
        scratch.write(
            &format!("{name}.parquet"),
            repeated_parquet([("label", ones()), ("score", ones())], copies),
        );
        assert_refused(&scratch, &format!("eval {name}.parquet"), refusal);
    }
    // Spelled out, the one note would take 2 GB.
    let note = Arc::new(StringArray::from(vec!["x".repeat(100_000)]));
    let notes = Arc::new(DictionaryArray::new(Int32Array::from_value(0, 2000), note));
    let flags = Arc::new(BooleanArray::from(vec![true; 2000]));
    scratch.write("notes.parquet", repeated_parquet([("note", notes), ("prediction", flags)], 10));
    assert_refused(&scratch, "eval notes.parquet --name e", "not fit into memory");
}

#[test]
fn weights_pipelines_and_intervals() {
    let scratch = also_a_bucket();
    scratch.write("d/A/v_1.png", png(0));
    scratch.ok(&words("ingest d --name d"));
    write_sparse(&scratch, "net.safetensors", &[], 17 << 30);
    assert_refused(&scratch, "infer --dataset d --model net.safetensors", "16.00 GiB");
    write_sparse(&scratch, "heavy.toml", b"#", 8 << 30);
    assert_refused(&scratch, "run heavy.toml", "1 MiB");
    scratch.write("long.csv", "video,start_frame,end_frame\nv,0,9000000000000\n");
    assert_refused(&scratch, "eval long.csv", "100,000,000 frames");
}

#[test]
fn queries() {
    let scratch = also_a_bucket();
    scratch.write("p.csv", "label,score\n1,0.9\n0,0.2");
    scratch.ok(&words("eval p.csv --name e"));
    let steps = |count: usize| {
        (0..count).map(|step| format!(", t{} AS (SELECT * FROM t{step})", step + 1)).collect::<String>()
    };
    let with = |count| format!("WITH t0 AS (SELECT 1){} SELECT * FROM t{count}", steps(count));
    for (query, refusal) in [
        (format!("SELECT 1{}", "+1".repeat(100_000)), "2000 operators"),
        (format!("SELECT NULL::int{}", "[]".repeat(100_000)), "2000 operators"),
        (format!("SELECT {}1", "(".repeat(100_000)), "2000 operators"),
        (format!("SELECT 1{}", "+CASE WHEN true THEN 1 END".repeat(9000)), "2000 operators"),
        ("EXPLAIN ".repeat(50_000), "2000 operators"),
        (format!("SELECT {}1{}", "(".repeat(99), ")".repeat(99)), "50"),
        (format!("SELECT 1, 2{}", " UNION SELECT 1, 2".repeat(9000)), "500 tables"),
        (format!("SELECT * FROM metrics{}", ", metrics".repeat(9000)), "500 tables"),
        (with(3000), "500 tables"),
    ] {
        scratch.write("q.sql", query);
        assert_refused(&scratch, "sql -f q.sql", refusal);
    }
    write_sparse(&scratch, "heavy.sql", b"SELECT", 8 << 30);
    assert_refused(&scratch, "sql -f heavy.sql", "16.00 MiB");
    let values = (0..5000).map(|value| value.to_string()).collect::<Vec<_>>().join(", ");
    for query in [format!("SELECT 1{}", "::int".repeat(990)), format!("SELECT 7 IN ({values})"), with(495)] {
        scratch.write("q.sql", query);
        run_capped(&scratch, 60, "sql -f q.sql").expect_code(0);
    }
}
