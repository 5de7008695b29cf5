//! Tables and archives by URL, from a server of the test's own on the loopback address.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use super::files::{png, tar};
use crate::support::{Finished, Scratch, assert_contains, finish, words};

#[derive(Default)]
struct Served {
    body: Vec<u8>,
    version: u32,
    /// No byte from here on is sent.
    breaks_at: Option<usize>,
    /// Where each request asked to start.
    starts: Vec<usize>,
}

fn serve(served: Served) -> (String, Arc<Mutex<Served>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let served = Arc::new(Mutex::new(served));
    let shared = served.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let header = |name: &str| request.iter().find_map(|line| line.strip_prefix(name));
            let mut served = shared.lock().unwrap();
            let (tag, size) = (format!("\"{}\"", served.version), served.body.len());
            let range = header("range: bytes=").filter(|_| header("if-range: ") == Some(&tag));
            let start = range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
            served.starts.push(start);
            let status = match range {
                _ if request[0].contains("missing") => "404 Not Found".to_owned(),
                Some(_) => format!("206 Partial Content\r\nContent-Range: bytes {start}-{}/{size}", size - 1),
                None => "200 OK".to_owned(),
            };
            let head = format!(
                "HTTP/1.1 {status}\r\nETag: {tag}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                size - start
            );
            stream
                .write_all(&[head.as_bytes(), &served.body[start..served.breaks_at.unwrap_or(size)]].concat())
                .ok();
        }
    });
    (address, served)
}

fn run(scratch: &Scratch, line: &str) -> Finished {
    finish(scratch.command(&words(line)).env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1"))
}

#[test]
fn a_download_resumes_and_follows_the_file_when_it_changes() {
    let scratch = Scratch::new();
    let body = tar(&[("A/a.png", png(0)), ("B/b.png", png(1))]);
    let (address, served) = serve(Served { body, breaks_at: Some(1500), ..Served::default() });
    let ingest = format!("ingest http://{address}/images.tar --name d --format json");
    assert_contains(&run(&scratch, &ingest).expect_code(2).stderr, &["run again to resume"]);

    served.lock().unwrap().breaks_at = None;
    served.lock().unwrap().starts.clear();
    assert_eq!(run(&scratch, &ingest).expect_code(0).json()["frames"], 2);
    assert_eq!(served.lock().unwrap().starts[0], 1499);
    assert_eq!(run(&scratch, &ingest).expect_code(0).json()["is_new"], false);

    *served.lock().unwrap() = Served { body: tar(&[("A/a.png", png(0))]), version: 1, ..Served::default() };
    assert_eq!(run(&scratch, &ingest).expect_code(0).json()["frames"], 1);
}

#[test]
fn the_credentials_in_a_url_reach_no_file_and_no_message() {
    let scratch = Scratch::new();
    let (images, _) = serve(Served { body: tar(&[("A/v_1.png", png(0))]), ..Served::default() });
    let (table, _) =
        serve(Served { body: "path,label,,note\nv_1.png,A,stray,x".into(), ..Served::default() });
    let url = |address: &str, name: &str| format!("http://me:hunter2@{address}/{name}?token=hunter2");
    let done = run(&scratch, &format!("ingest {} {} --name d", url(&images, "i.tar"), url(&table, "t.csv")))
        .expect_code(0);
    assert_contains(&done.stderr, &[&format!("http://{table}/t.csv: column 3")]);
    let missing = run(&scratch, &format!("ingest {} --name d", url(&images, "missing.tar"))).expect_code(2);
    assert_contains(&missing.stderr, &["missing.tar", "404"]);

    let mut seen = vec![
        done.stderr,
        missing.stderr,
        scratch.sql("SELECT source FROM frames UNION SELECT source FROM source_files").to_string(),
    ];
    for file in walkdir::WalkDir::new(scratch.path("")).into_iter().flatten() {
        seen.push(format!(
            "{} {}",
            file.path().display(),
            String::from_utf8_lossy(&fs::read(file.path()).unwrap_or_default())
        ));
    }
    assert_eq!(seen.iter().find(|text| text.contains("hunter2")), None);
}
