//! Input past a limit is refused within two seconds of processor time and 1 GiB of memory.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::process::Command;

use super::files::{gzip, png, tar, tar_header, zip};
use crate::support::{PROGRAM, Scratch, assert_contains, finish};

#[track_caller]
fn assert_refused(scratch: &Scratch, arguments: &str, part: &str) {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("ulimit -d 1048576 && ulimit -t 2 && exec \"$0\" {arguments}"), PROGRAM]);
    command.current_dir(scratch.path("")).env("ENDOLAKE_CACHE", "cache").env_remove("ENDOLAKE_LAKE");
    assert_contains(&finish(&mut command).expect_code(2).stderr, &[part, "limit"]);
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
    let scratch = Scratch::new();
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
    let scratch = Scratch::new();
    scratch.write("large.xlsx", zip_claiming("xl/sharedStrings.xml", vec![0], 3 << 30));
    assert_refused(&scratch, "eval large.xlsx", "2.00 GiB");
    scratch.write("bomb.xlsx", zip(&[("xl/sharedStrings.xml", vec![b' '; 64 << 20])]));
    assert_refused(&scratch, "eval bomb.xlsx", "times its size");
    let mut workbook = rust_xlsxwriter::Workbook::new();
    workbook.add_worksheet().write(0, 0, "score").unwrap().write(1_000_000, 16_000, 1).unwrap();
    workbook.save(scratch.path("corner.xlsx")).unwrap();
    assert_refused(&scratch, "eval corner.xlsx", "4,096 columns");
}

#[test]
fn images() {
    let scratch = Scratch::new();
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
    let scratch = Scratch::new();
    let zeros = vec![0; 1 << 20];
    scratch.write("bomb.tar.gz", bomb(&tar_header("v.mp4", 4 << 30), &zeros));
    assert_refused(&scratch, "ingest bomb.tar.gz --name d", "times its size");
    scratch.write("inner.zip", zip(&[("a.tar.gz", bomb(&tar_header("notes.txt", 4 << 30), &zeros))]));
    assert_refused(&scratch, "ingest inner.zip --name d", "times its size");
    scratch.write("vast.tar", tar_header("v.mp4", 1 << 40));
    assert_refused(&scratch, "ingest vast.tar --name d", "512.00 GiB");
    scratch.write("heavy.zip", zip_claiming("a.png", png(0), 1 << 30));
    assert_refused(&scratch, "ingest heavy.zip --name d", "512.00 MiB");
    let nested = (0..3).fold(tar(&[("a.png", png(0))]), |inner, _| tar(&[("inner.tar", inner)]));
    scratch.write("nested.tar", nested);
    assert_refused(&scratch, "ingest nested.tar --name d", "nest more than 3");
}
