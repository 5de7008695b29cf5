//! Writes `tracing` events to standard error, as text or as JSON lines.

use std::fmt::{Debug, Display};
use std::io::{IsTerminal, Write, stderr};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};

use indicatif::MultiProgress;
use serde_json::{Map, Value};
use tracing::field::{Field, Visit};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::{describe_error, text};

static IS_QUIET: AtomicBool = AtomicBool::new(false);
static IS_JSON: AtomicBool = AtomicBool::new(false);

/// The progress bars, which make way for each line of the log.
pub(crate) static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

/// Shows endolake's own events from now on, and the warnings of the libraries whose names start as given.
pub fn start(as_json: bool, libraries: &[&str]) {
    IS_JSON.store(as_json, Ordering::Relaxed);
    let targets = Targets::new()
        .with_target("endolake", Level::INFO)
        .with_targets(libraries.iter().map(|library| (*library, Level::WARN)));
    // A program that embeds the command may have a subscriber of its own, which then gets the events.
    tracing_subscriber::registry().with(StandardError::default()).with(targets).try_init().ok();
}

/// Hides notes and progress. Warnings still show.
pub fn be_quiet() {
    IS_QUIET.store(true, Ordering::Relaxed);
}

pub fn warn_all(warnings: impl IntoIterator<Item = impl Display>) {
    for warning in warnings {
        tracing::warn!("{warning}");
    }
}

pub fn error(error: &anyhow::Error) {
    tracing::error!("{}", describe_error(error));
}

pub(crate) fn draws_bars() -> bool {
    stderr().is_terminal() && !IS_JSON.load(Ordering::Relaxed) && !IS_QUIET.load(Ordering::Relaxed)
}

#[derive(Default)]
struct StandardError {
    last_library_message: Mutex<String>,
}

impl<S: Subscriber> Layer<S> for StandardError {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let level = match *event.metadata().level() {
            Level::ERROR if is_ours(event) => "error",
            Level::ERROR | Level::WARN => "warning",
            _ if IS_QUIET.load(Ordering::Relaxed) => return,
            _ => "info",
        };
        let mut fields = Fields::default();
        event.record(&mut fields);
        let Fields { mut message, mut others } = fields;
        if !is_ours(event) {
            // A library may quote a bucket's reply, and an executor without a scheduler repeats itself.
            (message, others) = (describe_error(&anyhow::Error::msg(message)), Map::new());
            let mut last = self.last_library_message.lock().expect("logging does not panic");
            if *last == message {
                return;
            }
            last.clone_from(&message);
        }
        let line = if IS_JSON.load(Ordering::Relaxed) {
            let usual = [("time", &*text::now()), ("level", level), ("message", message.trim())]
                .map(|(name, value)| (name.to_owned(), value.into()));
            Value::Object(usual.into_iter().chain(others).collect()).to_string()
        } else if level == "info" {
            message
        } else {
            format!("{level}: {message}")
        };
        // A closed standard error is no reason to stop the work.
        BARS.suspend(|| writeln!(stderr(), "{line}").ok());
    }
}

fn is_ours(event: &Event) -> bool {
    event.metadata().target().starts_with("endolake")
}

#[derive(Default)]
struct Fields {
    message: String,
    others: Map<String, Value>,
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        match field.name() {
            "message" => self.message = value.to_owned(),
            name => _ = self.others.insert(name.to_owned(), value.into()),
        }
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.others.insert(field.name().to_owned(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.others.insert(field.name().to_owned(), value.into());
    }
}
