//! Sends a bucket's requests, and repeats those that meet a passing fault.
//!
//! object_store takes a 409 for "exists", gives up on a write whose reply is lost, and limits the time of a whole
//! request. Here every request may be repeated, since those who create or complete an object read it back.

use std::pin::Pin;
use std::sync::{Arc, Mutex, OnceLock};
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use http_body::{Body, Frame};
use object_store::ClientOptions;
use object_store::aws::AwsCredentialProvider;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpResponseBody,
    HttpService, ReqwestConnector,
};
use reqwest::{Method, StatusCode};
use tokio::time::{Sleep, sleep, timeout};

use super::errors::reply_code;
use super::{listing, region};

/// No attempt starts later than this after the first.
pub const RETRY_WINDOW: Duration = Duration::from_secs(90);
const FIRST_PAUSE: Duration = Duration::from_millis(100);
pub const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// Nothing shows how an upload is getting on, so it is given the time that it takes at this speed.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 32 << 10;
/// For this long after one request is given up, others get one short attempt, so that a failed job ends soon.
const WINDING_DOWN: Duration = Duration::from_secs(60);
const SILENCE_WHILE_WINDING_DOWN: Duration = Duration::from_secs(5);
const WARN_AFTER: Duration = Duration::from_secs(3);

#[derive(Clone, Debug)]
pub struct Connector {
    pub attempts: usize,
    /// Set once the store is built, to sign a request again for another region.
    pub keys: Arc<OnceLock<AwsCredentialProvider>>,
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Transport {
            client: ReqwestConnector::default().connect(options)?,
            settings: self.clone(),
            region: OnceLock::new(),
            gave_up: Moment::default(),
            warned: Moment::default(),
        }))
    }
}

#[derive(Debug)]
struct Transport {
    client: HttpClient,
    settings: Connector,
    /// The bucket's, if the server has corrected ours.
    region: OnceLock<String>,
    gave_up: Moment,
    warned: Moment,
}

/// When something last happened.
#[derive(Debug, Default)]
struct Moment(Mutex<Option<Instant>>);

impl Moment {
    fn mark(&self) {
        *self.0.lock().expect("a moment does not panic") = Some(Instant::now());
    }

    fn is_within(&self, span: Duration) -> bool {
        self.0.lock().expect("a moment does not panic").is_some_and(|moment| moment.elapsed() < span)
    }
}

#[derive(Debug, thiserror::Error)]
enum Fault {
    #[error("the server answered {0}{1}")]
    Busy(StatusCode, String),
    #[error("the server was silent for {} s", .0.as_secs())]
    Silent(Duration),
    #[error("{}", root_cause(.0))]
    Network(#[from] HttpError),
}

fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

impl Fault {
    /// Waiting does not cure a bad certificate.
    fn may_pass(&self) -> bool {
        !self.to_string().contains("certificate")
    }

    /// Of a kind that object_store does not try again.
    fn into_final(self) -> HttpError {
        HttpError::new(HttpErrorKind::Unknown, self)
    }
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let (start, mut pause, mut attempts) = (Instant::now(), FIRST_PAUSE, 1);
        loop {
            let fault = match self.attempt(&request).await {
                Ok(reply) => return Ok(reply),
                Err(fault) => fault,
            };
            if start.elapsed() + pause > RETRY_WINDOW {
                self.gave_up.mark();
            }
            if attempts >= self.settings.attempts || self.is_winding_down() || !fault.may_pass() {
                return Err(fault.into_final());
            }
            if start.elapsed() > WARN_AFTER && !self.warned.is_within(RETRY_WINDOW) {
                self.warned.mark();
                let (host, window) = (request.uri().host().unwrap_or_default(), RETRY_WINDOW.as_secs());
                tracing::warn!(
                    "a request to {host} keeps failing ({fault}); it is tried for up to {window} s"
                );
            }
            // At random, so that jobs that collided do not collide again.
            let share: f64 = rand::random_range(0.5..1.0);
            sleep(pause.mul_f64(share)).await;
            (pause, attempts) = (LONGEST_PAUSE.min(2 * pause), attempts + 1);
        }
    }
}

impl Transport {
    fn is_winding_down(&self) -> bool {
        self.gave_up.is_within(WINDING_DOWN)
    }

    async fn attempt(&self, request: &HttpRequest) -> Result<HttpResponse, Fault> {
        let mut reply = self.send(request, self.region.get()).await?;
        if let Some(region) = region::named_by(&reply) {
            reply = self.send(request, Some(&region)).await?;
            if region::named_by(&reply).is_none() {
                self.region.get_or_init(|| region);
            }
        }
        let status = reply.status();
        let is_busy = status.is_server_error() && status != StatusCode::NOT_IMPLEMENTED
            || [StatusCode::CONFLICT, StatusCode::REQUEST_TIMEOUT, StatusCode::TOO_MANY_REQUESTS]
                .contains(&status);
        let code = reply.extensions().get::<Code>().map(|Code(code)| code.as_str());
        if is_busy || code == Some("RequestTimeout") {
            return Err(Fault::Busy(status, code.map(|code| format!(" ({code})")).unwrap_or_default()));
        }
        Ok(reply)
    }

    async fn send(&self, request: &HttpRequest, region: Option<&String>) -> Result<HttpResponse, Fault> {
        let mut request = request.clone();
        if let Some((region, keys)) = region.zip(self.settings.keys.get()) {
            let moved = region::send_to(region, &mut request, keys).await;
            moved.map_err(|error| HttpError::new(HttpErrorKind::Unknown, error))?;
        }
        let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type"));
        let is_object = request.method() == Method::GET && !is_listing;
        let upload_seconds = request.body().content_length() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND;
        let patience = match self.is_winding_down() {
            true => SILENCE_WHILE_WINDING_DOWN,
            false => LONGEST_SILENCE + Duration::from_secs(upload_seconds),
        };
        let reply =
            timeout(patience, self.client.execute(request)).await.map_err(|_| Fault::Silent(patience))??;
        let (mut head, body) = reply.into_parts();
        let body = HttpResponseBody::new(WatchedBody { body, silence: None });
        // object_store resumes an object that breaks off. Any other reply is read here, so that it is repeated.
        if is_object && head.status.is_success() {
            return Ok(HttpResponse::from_parts(head, body));
        }
        let mut bytes = body.bytes().await?;
        if !head.status.is_success() {
            let text = String::from_utf8_lossy(&bytes);
            reply_code(&text).map(|code| head.extensions.insert(Code(code)));
            region::note_in(&mut head.headers, &text);
        } else if is_listing {
            bytes = listing::without_odd_keys(&String::from_utf8_lossy(&bytes)).into_owned().into();
        }
        Ok(HttpResponse::from_parts(head, bytes.into()))
    }
}

/// The `<Code>` of a refusal.
#[derive(Clone)]
struct Code(String);

/// A reply may take any time, as long as its bytes keep coming.
struct WatchedBody {
    body: HttpResponseBody,
    /// Runs only while a reader waits.
    silence: Option<Pin<Box<Sleep>>>,
}

impl Body for WatchedBody {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.silence = None;
            return Poll::Ready(frame);
        }
        ready!(self.silence.get_or_insert_with(|| Box::pin(sleep(LONGEST_SILENCE))).as_mut().poll(context));
        Poll::Ready(Some(Err(Fault::Silent(LONGEST_SILENCE).into_final())))
    }
}
