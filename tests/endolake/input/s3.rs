//! Tables, images and archives in a bucket: a read-only mock on the loopback address.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::json;

use super::files::{png, tar};
use crate::support::{Scratch, assert_contains, finish, words};

/// Returns the endpoint of the bucket `b`, and a count of the objects that have been fetched.
fn serve(objects: BTreeMap<&'static str, Vec<u8>>) -> (String, Arc<AtomicUsize>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let fetched = Arc::new(AtomicUsize::new(0));
    let counter = fetched.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let [method, target, _] = words(&request[0])[..] else { panic!("{request:?}") };
            let url = url::Url::parse(&format!("http://mock{target}")).unwrap();
            let prefix = url.query_pairs().find(|(name, _)| name == "prefix");
            let (status, body) = match (prefix, objects.get(url.path().trim_start_matches("/b/"))) {
                (Some((_, prefix)), _) => ("200 OK".to_owned(), listing(&objects, &prefix).into_bytes()),
                (None, None) => ("404 Not Found".to_owned(), Vec::new()),
                (None, Some(body)) => {
                    counter.fetch_add(usize::from(method == "GET"), Ordering::Relaxed);
                    let part = format!(
                        "206 Partial Content\r\nContent-Range: bytes 0-{}/{}",
                        body.len() - 1,
                        body.len()
                    );
                    let is_range = request.iter().any(|line| line.starts_with("range: bytes=0-"));
                    (if is_range { part } else { "200 OK".to_owned() }, body.clone())
                }
            };
            let headers = "ETag: \"1\"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\nConnection: close";
            let head = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n", body.len());
            stream.write_all(&[head.as_bytes(), if method == "HEAD" { &[] } else { &body }].concat()).ok();
        }
    });
    (endpoint, fetched)
}

fn listing(objects: &BTreeMap<&str, Vec<u8>>, prefix: &str) -> String {
    let entries = objects.iter().filter(|(key, _)| key.starts_with(prefix)).map(|(key, body)| {
        let stamp = "<ETag>\"1\"</ETag><LastModified>2024-01-01T00:00:00Z</LastModified>";
        format!("<Contents><Key>{key}</Key><Size>{}</Size>{stamp}</Contents>", body.len())
    });
    format!("<ListBucketResult>{}</ListBucketResult>", entries.collect::<String>())
}

#[test]
fn a_bucket_reads_like_a_folder_and_its_images_are_fetched_once() {
    let scratch = Scratch::new();
    let (endpoint, fetched) = serve(BTreeMap::from([
        ("d/train/Normal/v_1.png", png(0)),
        ("d/test/polyp.tar", tar(&[("Polyp/w_1.png", png(1))])),
        ("d2/train/Normal/v_2.png", png(2)),
        ("p.csv", "label,score\n1,0.9\n0,0.2".into()),
    ]));
    let run = |line: &str| {
        let mut command = scratch.command(&words(&format!("{line} --format json")));
        command.envs([
            ("AWS_ACCESS_KEY_ID", "test"),
            ("AWS_SECRET_ACCESS_KEY", "test"),
            ("AWS_ALLOW_HTTP", "true"),
        ]);
        command
            .envs(["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"].map(|name| (name, &endpoint)));
        finish(command.envs(["NO_PROXY", "no_proxy"].map(|name| (name, "127.0.0.1"))))
    };
    for is_new in [true, false] {
        let summary = run("ingest s3://b/d/ --name d").expect_code(0).json();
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
