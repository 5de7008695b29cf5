//! Processes that a test starts on the loopback address: an S3 server, a scheduler and executors.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use object_store::aws::AmazonS3Builder;
use object_store::{ObjectStore, ObjectStoreExt};

use crate::support::{Scratch, finish, words};

pub const KEY: &str = "endolake-test";
pub const SECRET: &str = "not-a-real-secret";
pub const BUCKET: &str = "capsule";
pub const TERMINATE: i32 = 15;

/// Killed when it is dropped.
pub struct Process {
    pub child: Child,
    messages: Arc<Mutex<String>>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let child = command.stdout(Stdio::null()).stderr(Stdio::piped()).spawn();
        let mut child =
            child.unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
        let messages = Arc::new(Mutex::new(String::new()));
        let (lines, log) = (BufReader::new(child.stderr.take().unwrap()).lines(), messages.clone());
        thread::spawn(move || {
            lines.map_while(Result::ok).for_each(|line| *log.lock().unwrap() += &(line + "\n"))
        });
        Self { child, messages }
    }

    pub fn messages(&self) -> String {
        self.messages.lock().unwrap().clone()
    }

    /// The rest of the first line on standard error that has `text`.
    #[track_caller]
    pub fn wait_for(&self, text: &str) -> String {
        wait_until(
            || Some(self.messages().split_once(text)?.1.lines().next()?.to_owned()),
            || self.messages(),
        )
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> Option<i32> {
        let Self { child, messages } = self;
        wait_until(|| child.try_wait().unwrap(), || messages.lock().unwrap().clone()).code()
    }

    pub fn send(&self, signal: i32) {
        finish(Command::new("sh").args(["-c", &format!("kill -{signal} {}", self.child.id())]))
            .expect_code(0);
    }

    /// With SIGKILL.
    pub fn kill(&mut self) {
        self.child.kill().ok();
        self.child.wait().unwrap();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

#[track_caller]
pub fn wait_until<T>(mut found: impl FnMut() -> Option<T>, context: impl Fn() -> String) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(150), "waited in vain:\n{}", context());
        thread::sleep(Duration::from_millis(2));
    }
}

/// An address on which nothing listens.
pub fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

/// A scheduler and its URL.
pub fn scheduler(scratch: &Scratch) -> (Process, String) {
    let scheduler =
        Process::start(&mut scratch.command(&words("cluster scheduler --port 0 --executor-timeout 12")));
    let url = scheduler.wait_for("listens on ");
    (scheduler, url)
}

pub fn executor(scratch: &Scratch, url: &str) -> Process {
    let mut command = scratch.command(&["cluster", "executor", "--scheduler", url]);
    let executor = Process::start(command.env("TMPDIR", scratch.path("")));
    executor.wait_for("works for");
    executor
}

/// With keys always set, no client asks for an instance's role.
pub fn point_at(scratch: &mut Scratch, address: &str) {
    scratch.set_variable("AWS_ENDPOINT_URL", &format!("http://{address}"));
    scratch.set_variable("AWS_ACCESS_KEY_ID", KEY);
    scratch.set_variable("AWS_SECRET_ACCESS_KEY", SECRET);
    ["NO_PROXY", "no_proxy"].into_iter().for_each(|name| scratch.set_variable(name, "127.0.0.1"));
}

/// MinIO, with one empty bucket.
pub struct S3 {
    pub address: String,
    data: Scratch,
    certificates: Option<PathBuf>,
    server: Option<Process>,
}

impl S3 {
    pub fn start() -> Self {
        Self::start_as(BUCKET, None, None)
    }

    /// With a folder that has `public.crt` and `private.key`, it speaks TLS.
    pub fn start_as(bucket: &str, region: Option<&str>, certificates: Option<PathBuf>) -> Self {
        let mut s3 = Self { address: free_address(), data: Scratch::new(), certificates, server: None };
        region.into_iter().for_each(|region| s3.data.set_variable("MINIO_SITE_REGION", region));
        fs::create_dir_all(s3.data.path("objects").join(bucket)).unwrap();
        s3.restart();
        s3
    }

    /// Kills the server first, if it runs.
    pub fn restart(&mut self) {
        self.server = None;
        let mut minio = self.data.other_command("minio");
        minio.args(["server", "objects", "--address", &self.address, "--certs-dir"]);
        minio.arg(self.certificates.clone().unwrap_or("certs".into()));
        minio.envs([
            ("MINIO_ROOT_USER", KEY),
            ("MINIO_ROOT_PASSWORD", SECRET),
            ("MINIO_BROWSER", "off"),
            ("MINIO_UPDATE", "off"),
        ]);
        let server = Process::start(&mut minio);
        let client = reqwest::blocking::Client::builder()
            .no_proxy()
            .danger_accept_invalid_certs(true)
            .build()
            .unwrap();
        let scheme = if self.certificates.is_some() { "https" } else { "http" };
        let health = || client.get(format!("{scheme}://{}/minio/health/cluster", self.address)).send().ok();
        wait_until(|| health().filter(|reply| reply.status().is_success()), || server.messages());
        self.server = Some(server);
    }

    fn with_client<T>(&self, work: impl AsyncFnOnce(&dyn ObjectStore) -> T) -> T {
        let builder =
            AmazonS3Builder::new().with_endpoint(format!("http://{}", self.address)).with_allow_http(true);
        let client =
            builder.with_bucket_name(BUCKET).with_access_key_id(KEY).with_secret_access_key(SECRET).build();
        tokio::runtime::Runtime::new().unwrap().block_on(work(&client.unwrap()))
    }

    /// Copies a scratch folder's files under a prefix.
    pub fn upload(&self, scratch: &Scratch, prefix: &str) {
        self.with_client(async |client| {
            for file in walkdir::WalkDir::new(scratch.path("")).into_iter().map(Result::unwrap) {
                let name = file.path().strip_prefix(scratch.path("")).unwrap().display();
                if file.file_type().is_file() {
                    client
                        .put(&format!("{prefix}/{name}").into(), fs::read(file.path()).unwrap().into())
                        .await
                        .unwrap();
                }
            }
        });
    }

    pub fn read(&self, key: &str) -> Vec<u8> {
        self.with_client(async |client| {
            client.get(&key.into()).await.unwrap().bytes().await.unwrap().to_vec()
        })
    }
}
