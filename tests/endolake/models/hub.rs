//! Hugging Face, as a mock on this machine.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use serde_json::json;

use super::{file, four_frames, head, redness, unzipped};
use crate::support::{Scratch, assert_contains, finish, words};

#[derive(Default)]
struct Hub {
    files: HashMap<String, Vec<u8>>,
    /// The next so many requests are answered with 429.
    busy: usize,
    is_down: bool,
    /// The head of each request, in lower case.
    requests: Vec<String>,
}

impl Hub {
    fn answer(&mut self, request: String) -> (u16, Vec<u8>) {
        let path = request.split(' ').nth(1).unwrap().to_owned();
        self.requests.push(request.to_lowercase());
        match self.files.get(&path) {
            _ if self.is_down => (503, Vec::new()),
            _ if self.busy > 0 => {
                self.busy -= 1;
                (429, Vec::new())
            }
            Some(bytes) => (200, bytes.clone()),
            None if path.starts_with("/lab/net/") => (404, Vec::new()),
            None => (401, Vec::new()),
        }
    }
}

pub fn weights() -> Vec<u8> {
    file(&[("", &redness()), ("", &head("fc", &[-1.0, 1.0]))])
}

pub fn config(crop_pct: f64) -> Vec<u8> {
    let transform = json!({"input_size": [3, 16, 16], "crop_pct": crop_pct, "interpolation": "bicubic", "mean": [0, 0, 0], "std": [1, 1, 1]});
    json!({"architecture": "resnet18", "label_names": ["Normal", "Polyp"], "pretrained_cfg": transform})
        .to_string()
        .into()
}

/// Serves the model `lab/net` at this revision, as it is spelled in a URL.
fn with_hub(mut scratch: Scratch, revision: &str) -> (Scratch, Arc<Mutex<Hub>>) {
    let files = [("pytorch_model.bin", weights()), ("config.json", config(0.8))];
    let files = files.map(|(name, bytes)| (format!("/lab/net/resolve/{revision}/{name}"), bytes)).into();
    let (hub, listener) =
        (Arc::new(Mutex::new(Hub { files, ..Hub::default() })), TcpListener::bind("127.0.0.1:0").unwrap());
    scratch.set_variable("HF_ENDPOINT", &format!("http://{}", listener.local_addr().unwrap()));
    scratch.set_variable("HF_HOME", scratch.path("hf").to_str().unwrap());
    for name in [
        "HF_TOKEN",
        "HUGGING_FACE_HUB_TOKEN",
        "HF_TOKEN_PATH",
        "HF_HUB_CACHE",
        "HF_HUB_OFFLINE",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN",
    ] {
        scratch.set_variable(name, "");
    }
    let served = hub.clone();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines =
                BufReader::new(&stream).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let (status, body) = served.lock().unwrap().answer(Vec::from_iter(lines).join("\n"));
            let head = format!(
                "HTTP/1.1 {status} -\r\nContent-Length: {}\r\nRetry-After: 0\r\nConnection: close\r\n\r\n",
                body.len()
            );
            stream.write_all(&[head.as_bytes(), &body].concat()).ok();
        }
    });
    (scratch, hub)
}

#[test]
fn a_model_comes_with_the_saved_token_through_429s_and_then_needs_no_network() {
    let (scratch, hub) = with_hub(four_frames(), "refs%2Fpr%2F1");
    scratch.write("hf/token", "hf_secret\n");
    hub.lock().unwrap().busy = 4;
    let infer = || scratch.ok(&words("infer --dataset d --model lab/net@refs/pr/1")).stderr;
    let said = infer();
    assert_contains(&said, &["too many requests", "the shorter side to 20, its centre 16×16, bicubic"]);
    assert!(!said.contains("hf_secret"));
    assert_eq!(scratch.json(&words("eval --dataset d --model net"))["metrics"]["accuracy"], 1.0);

    let requests = std::mem::take(&mut hub.lock().unwrap().requests);
    assert!(
        requests.iter().all(|request| request.lines().any(|line| line == "authorization: bearer hf_secret"))
    );
    infer();
    assert_eq!(hub.lock().unwrap().requests.len(), 0);
    assert_contains(
        &scratch.error(&words("infer --dataset d --model lab/nte")),
        &["401", "spelling", "HF_TOKEN"],
    );
}

#[test]
fn offline_the_clients_own_cache_serves() {
    let (scratch, hub) = with_hub(four_frames(), "main");
    let arguments = words("infer --dataset d --model lab/net");
    let offline = || finish(scratch.command(&arguments).env("HF_HUB_OFFLINE", "1"));
    assert_contains(&offline().expect_code(2).stderr, &["in no cache", "HF_HUB_OFFLINE"]);
    scratch.write("hf/hub/models--lab--net/refs/main", "0a1b");
    scratch.write("hf/hub/models--lab--net/snapshots/0a1b/model.safetensors", weights());
    scratch.write("hf/hub/models--lab--net/snapshots/0a1b/config.json", config(0.5));
    assert_contains(&offline().expect_code(0).stderr, &["the shorter side to 32"]);
    assert_eq!(hub.lock().unwrap().requests.len(), 0);

    hub.lock().unwrap().is_down = true;
    assert_contains(&scratch.ok(&arguments).stderr, &["cached copy", "503"]);

    // The hub now has another configuration for the same weights.
    let mut served = hub.lock().unwrap();
    assert!(served.requests.iter().all(|request| !request.contains("authorization")));
    served.is_down = false;
    drop(served);
    assert_contains(&scratch.ok(&arguments).stderr, &["the shorter side to 20"]);
}

#[test]
fn a_hub_model_that_an_earlier_release_imported_gives_way_to_its_configuration() {
    let (scratch, hub) = with_hub(crate::production::unpacked("lake-1"), "main");
    // That release knew an import by its weights and settings, wherever they came from.
    let imported = unzipped("lake-1-weights.safetensors.gz");
    hub.lock().unwrap().files.insert("/lab/net/resolve/main/model.safetensors".to_owned(), imported);
    scratch.ok(&words("ingest images --name d"));
    let stored = scratch.ok(&words("infer --dataset d --model m --format json"));
    // Its stored features came of another resizer, so none is reused.
    assert_eq!(stored.json()[0]["inferred_frames"], 24);
    assert_contains(&stored.stderr, &["the whole frame to 16×16, bilinear"]);

    let of_hub = scratch.ok(&words("infer --dataset d --model lab/net --size 16")).stderr;
    assert!(of_hub.contains("the whole frame to 16×16, bicubic") && !of_hub.contains("warning"), "{of_hub}");
}
