//! `endolake view`, on a port of its own on the loopback address.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use endolake_image::decode;
use walkdir::WalkDir;

use super::pictures::{assert_frames, grey, images, video_with_a_false_event};
use super::{browse, browse_with, embedded_data};
use crate::support::{Scratch, assert_close, assert_contains, words};

pub struct View {
    child: Child,
    /// As in `127.0.0.1:1234`.
    pub host: String,
    /// As in `token=abc`.
    token: String,
}

impl View {
    pub fn start(scratch: &Scratch, flags: &str) -> Self {
        let mut child = scratch
            .command(&words(&format!("view --port 0 {flags}")))
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let mut url = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut url).unwrap();
        let (host, token) = url.trim().trim_start_matches("http://").split_once("/?").unwrap();
        Self { child, host: host.to_owned(), token: token.to_owned() }
    }

    /// HTTP 1.0 has no chunks.
    fn reply(&self, request: &str, headers: &str) -> Vec<u8> {
        let (mut stream, mut reply) = (TcpStream::connect(&self.host).unwrap(), Vec::new());
        write!(stream, "{request} HTTP/1.0\r\n{headers}\r\n").unwrap();
        stream.read_to_end(&mut reply).unwrap();
        reply
    }

    /// The status and the body of a request that has the token.
    fn ask(&self, request: &str, headers: &str) -> (u16, Vec<u8>) {
        let joint = if request.contains('?') { '&' } else { '?' };
        let reply = self.reply(&format!("{request}{joint}{}", self.token), headers);
        let body = reply.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
        (str::from_utf8(&reply[9..12]).unwrap().parse().unwrap(), reply[body..].to_vec())
    }

    /// For a browser.
    pub fn address(&self, path: &str) -> String {
        format!("http://{}{path}{}{}", self.host, if path.contains('?') { '&' } else { '?' }, self.token)
    }

    pub fn get(&self, path: &str) -> (u16, Vec<u8>) {
        self.ask(&format!("GET {path}"), &format!("Host: {}\r\n", self.host))
    }
}

impl Drop for View {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

#[test]
fn it_serves_a_datasets_frames_to_this_machine_and_nothing_else() {
    let scratch = images();
    scratch.ok(&words("eval p.csv --images images --name e"));
    scratch.ok(&words("eval p.csv --name bare --threshold 0.95"));
    let files = || {
        let files =
            WalkDir::new(scratch.path(".endolake")).sort_by_file_name().into_iter().map(Result::unwrap);
        files.map(|file| (file.metadata().unwrap().modified().unwrap(), file.into_path())).collect::<Vec<_>>()
    };
    let (before, view) = (files(), View::start(&scratch, "--gate fp<=0 --gate delta.fp<=0"));
    assert!(view.host.starts_with("127.0.0.1:"), "{}", view.host);

    let frame = "/frame?evaluation=e&video=v&frame=2";
    for (path, grey) in [(frame, 20), ("/still?evaluation=e&key=x%2Fone.png", 40)] {
        assert!(decode(&view.get(path).1).unwrap().pixels[0].abs_diff(grey) <= 1);
    }
    let data = |path: &str| embedded_data(str::from_utf8(&view.get(path).1).unwrap());
    assert_eq!(data("/")["index"]["evaluations"].as_array().unwrap().len(), 2);
    assert_eq!(data("/report?evaluation=e")["gates"][0]["passed"], false);
    let compared = data("/report?evaluation=bare&baseline=e");
    assert_eq!(compared["gates"][1]["passed"], true);
    assert!(compared["pictures_from"].as_str().unwrap().starts_with("e@"));
    assert_eq!(view.get("/timeline?evaluation=e&video=v").0, 200);

    for (host, status) in [
        ("localhost:9", 200),
        ("example.org", 403),
        ("localhost.example.org", 403),
        ("127.0.0.1:1@example.org", 403),
    ] {
        assert_eq!(view.ask(&format!("GET {frame}"), &format!("Host: {host}\r\n")).0, status, "{host}");
    }
    assert_eq!(view.ask("GET /", "").0, 403);
    assert_eq!(view.ask("POST /", "Host: localhost\r\n").0, 405);
    scratch.write_png("secret.png", 8, |_, _| [9; 3]);
    scratch.write_png("images/v_3.png", 8, |_, _| [9; 3]);
    for path in [
        "/lake.json",
        "/../secret.png",
        "/still?evaluation=e&key=..%2Fsecret.png",
        &format!("/still?evaluation=e&key={}", scratch.path("secret.png").display()),
        "/report?evaluation=..%2F..%2Flake.json",
        "/frame?evaluation=e&video=v&frame=3",
        "/frame?evaluation=e&video=v&frame=x",
        "/frame?evaluation=bare&video=v&frame=2",
    ] {
        assert_eq!(view.get(path).0, 404, "{path}");
    }
    assert_eq!(files(), before);
}

#[test]
fn every_address_needs_the_token_or_the_cookie_that_it_sets() {
    let scratch = images();
    scratch.ok(&words("eval p.csv --images images --name e"));
    let (view, other) = (View::start(&scratch, ""), View::start(&scratch, ""));
    let head = |path: &str, cookie: &str| {
        let reply =
            view.reply(&format!("GET {path}"), &format!("Host: localhost\r\nCookie: a=b; {cookie}\r\n"));
        String::from_utf8_lossy(&reply).split("\r\n\r\n").next().unwrap().to_owned()
    };
    let welcome = head(&format!("/?{}", view.token), "");
    assert_contains(&welcome, &[" 200 ", "HttpOnly", "SameSite=Strict"]);
    let cookie = welcome.split_once("Set-Cookie: ").unwrap().1.split(';').next().unwrap();

    for path in [
        "/?",
        "/report?evaluation=e",
        "/timeline?evaluation=e&video=v",
        "/frame?evaluation=e&video=v&frame=2",
        "/still?evaluation=e&key=x%2Fone.png",
    ] {
        assert_contains(&head(path, cookie), &[" 200 "]);
        for refused in [
            head(path, ""),
            head(path, &cookie[..cookie.len() - 1]),
            head(&format!("{path}&token="), ""),
            head(&format!("{path}&{}", other.token), ""),
        ] {
            assert!(refused.contains(" 403 ") && !refused.contains("Set-Cookie"), "{path}: {refused}");
        }
    }
}

#[test]
fn without_gates_it_shows_the_stored_verdict() {
    let scratch = images();
    scratch.run(&words("eval p.csv --name e --gate fp<=0")).expect_code(1);
    let view = View::start(&scratch, "");
    let data = |path: &str| embedded_data(str::from_utf8(&view.get(path).1).unwrap());
    assert_eq!(data("/report?evaluation=e")["verdict"], "fail");
    assert_eq!(data("/")["index"]["evaluations"][0]["verdict"], "fail");
}

#[test]
#[ignore = "needs ffmpeg and Chromium"]
fn a_false_event_leads_to_its_frames_and_every_other_frame_has_its_picture() {
    let scratch = video_with_a_false_event();
    let view = View::start(&scratch, "");
    let seen = browse_with(&scratch, "frames", &view.address("/report?evaluation=e"));
    for (frame, read) in assert_frames(&seen) {
        assert_close(&read["grey"], grey(frame), 2.5);
    }
    assert_contains(
        browse(&scratch, &view.address("/"))["text"].as_str().unwrap(),
        &["Evaluations", "1 of 2"],
    );
}
