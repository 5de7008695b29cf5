//! Tables, images and archives in a bucket: a read-only mock on the loopback address.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom, Write};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;

use super::files::{png, tar};
use crate::production::servers::point_at;
use crate::support::{Scratch, assert_contains, words};

/// Serves the scratch folder as the bucket `b` to its own commands. Returns a count of the fetches.
pub fn serve(scratch: &mut Scratch) -> Arc<AtomicUsize> {
    let (listener, fetched) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicUsize::new(0)));
    point_at(scratch, &listener.local_addr().unwrap().to_string());
    let (folder, counter) = (scratch.path(""), fetched.clone());
    thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let (folder, counter) = (folder.clone(), counter.clone());
            thread::spawn(move || answer(stream, folder, &counter));
        }
    });
    fetched
}

fn answer(mut stream: TcpStream, folder: PathBuf, fetched: &AtomicUsize) -> io::Result<()> {
    let lines = BufReader::new(&stream).lines().map_while(Result::ok);
    let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let [method, target, _] = words(&request[0])[..] else { panic!("{request:?}") };
    let url = url::Url::parse(&format!("http://mock{target}")).unwrap();
    let mut send = |status: &str, length: u64, body: &mut dyn Read| {
        let headers = "ETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\nConnection: close";
        write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {length}\r\n\r\n")?;
        io::copy(&mut body.take(if method == "HEAD" { 0 } else { length }), &mut stream).map(drop)
    };
    if url.query().is_some_and(|query| query.contains("list-type")) {
        let prefix = url.query_pairs().find(|(name, _)| name == "prefix").unwrap_or_default().1;
        let listing = listing(&folder, &prefix);
        return send("200 OK", listing.len() as u64, &mut listing.as_bytes());
    }
    let Ok(mut file) = File::open(folder.join(url.path().trim_start_matches("/b/"))) else {
        return send("404 Not Found", 0, &mut io::empty());
    };
    fetched.fetch_add(usize::from(method == "GET"), Ordering::Relaxed);
    let size = file.metadata()?.len();
    let Some((first, last)) =
        request.iter().find_map(|line| line.strip_prefix("range: bytes=")?.split_once('-'))
    else {
        return send("200 OK", size, &mut file);
    };
    let length = last.parse::<u64>().unwrap() + 1 - file.seek(SeekFrom::Start(first.parse().unwrap()))?;
    send(&format!("206 Partial Content\r\nContent-Range: bytes {first}-{last}/{size}"), length, &mut file)
}

/// With a key that cannot be addressed, and the marker of a folder that is named like an image.
fn listing(folder: &Path, prefix: &str) -> String {
    let files = walkdir::WalkDir::new(folder.join(prefix))
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file());
    let keys = files.map(|file| {
        (file.path().strip_prefix(folder).unwrap().display().to_string(), file.metadata().unwrap().len())
    });
    let odd = [("d/train//v_9.png".to_owned(), 9), ("d/marker.png/".to_owned(), 0)];
    let entries = keys.chain(odd).filter(|(key, _)| key.starts_with(prefix)).map(|(key, size)| {
        let stamp = "<ETag>\"1\"</ETag><LastModified>2024-01-01T00:00:00Z</LastModified>";
        format!("<Contents><Key>{key}</Key><Size>{size}</Size>{stamp}</Contents>")
    });
    format!("<ListBucketResult>{}</ListBucketResult>", entries.collect::<String>())
}

#[test]
fn a_bucket_reads_like_a_folder_and_its_images_are_fetched_once() {
    let mut scratch = Scratch::new();
    let fetched = serve(&mut scratch);
    scratch.write("d/train/Normal/v_1.png", png(0));
    scratch.write("d/test/polyp.tar", tar(&[("Polyp/w_1.png", png(1))]));
    scratch.write("d2/train/Normal/v_2.png", png(2));
    scratch.write("p.csv", "label,score\n1,0.9\n0,0.2");
    let run = |line: &str| scratch.run(&words(&format!("{line} --format json")));
    for is_new in [true, false] {
        let ingested = run("ingest s3://b/d/ --name d").expect_code(0);
        assert_eq!(ingested.stderr.matches("is left out").count(), 1);
        assert_contains(&ingested.stderr, &["d/train//v_9.png"]);
        let summary = ingested.json();
        assert_eq!(
            (&summary["classes"], &summary["is_new"]),
            (&json!({"Normal": 1, "Polyp": 1}), &json!(is_new))
        );
        assert_eq!(fetched.load(Ordering::Relaxed), 2);
    }
    assert_eq!(run("audit d").expect_code(0).json()["images_compared"], 2);
    assert_eq!(run("eval s3://b/p.csv --bootstrap 0").expect_code(0).json()["metrics"]["tp"], 1);
    assert_contains(&run("eval s3://b/gone.csv").expect_code(2).stderr, &["s3://b/gone.csv", "not found"]);
}
