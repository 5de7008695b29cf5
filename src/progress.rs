//! Notes, warnings and progress, all on standard error.

use std::io::{IsTerminal, Write, stderr};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use indicatif::{HumanBytes, HumanCount, HumanDuration, MultiProgress, ProgressBar};
use indicatif::{ProgressState, ProgressStyle};
use serde_json::{Value, json};

use crate::{s3, text};

const SECONDS_BETWEEN_LOG_LINES: u64 = 15;

static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);
static QUIET: AtomicBool = AtomicBool::new(false);
static AS_JSON: AtomicBool = AtomicBool::new(false);

/// Hides notes and progress. Warnings still show.
pub fn be_quiet() {
    QUIET.store(true, Ordering::Relaxed);
}

/// Makes each line a JSON object.
pub fn log_as_json() {
    AS_JSON.store(true, Ordering::Relaxed);
}

pub fn note(message: impl AsRef<str>) {
    note_with(message, Value::Null);
}

/// A JSON log also gets the fields of `facts`.
pub fn note_with(message: impl AsRef<str>, facts: Value) {
    if !QUIET.load(Ordering::Relaxed) {
        write_line("info", message.as_ref(), facts);
    }
}

pub fn warn(message: impl AsRef<str>) {
    write_line("warning", message.as_ref(), Value::Null);
}

pub fn error(error: &anyhow::Error) {
    write_line("error", &describe(error), Value::Null);
}

/// An error with its causes, each once: many libraries repeat a cause in their own message.
pub fn describe(error: &anyhow::Error) -> String {
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain().map(ToString::to_string) {
        if let Some(explanation) = s3::explain(&cause) {
            causes.push(explanation);
            break;
        }
        if !causes.iter().any(|earlier| earlier.contains(&cause)) {
            causes.push(cause);
        }
    }
    s3::without_replies(&causes.join(": "))
}

fn write_line(level: &str, message: &str, facts: Value) {
    let line = if AS_JSON.load(Ordering::Relaxed) {
        let mut line = json!({"time": text::now(), "level": level, "message": message.trim()});
        facts.as_object().into_iter().flatten().for_each(|(name, fact)| line[name] = fact.clone());
        line.to_string()
    } else if level == "info" {
        message.to_owned()
    } else {
        format!("{level}: {message}")
    };
    // A closed standard error is no reason to stop the work.
    BARS.suspend(|| writeln!(stderr(), "{line}").ok());
}

fn draws_bars() -> bool {
    stderr().is_terminal() && !AS_JSON.load(Ordering::Relaxed)
}

/// A bar with rate and time left on a terminal, and an occasional line in a log.
pub struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    last_logged: AtomicU64,
}

impl Progress {
    /// `unit` is a plural such as "frames"; "bytes" are shown in KiB, MiB and so on.
    pub fn new(label: impl Into<String>, total: u64, unit: &'static str) -> Self {
        let bar = if QUIET.load(Ordering::Relaxed) || !draws_bars() {
            ProgressBar::hidden()
        } else {
            BARS.add(ProgressBar::no_length())
        };
        let style = ProgressStyle::with_template("{msg} {bar:24.cyan/blue} {status}")
            .expect("the template is valid")
            .with_key("status", move |state: &ProgressState, out: &mut dyn std::fmt::Write| {
                let total = state.len().unwrap_or(0);
                let line = status(state.pos(), total, state.per_sec(), unit);
                out.write_str(&line).ok();
            });
        bar.set_style(style);
        bar.set_length(total);
        bar.set_message(label.into());
        Self { bar, unit, last_logged: AtomicU64::new(0) }
    }

    pub fn advance(&self, count: u64) {
        let bar = &self.bar;
        bar.inc(count);
        let period = bar.elapsed().as_secs() / SECONDS_BETWEEN_LOG_LINES;
        let is_due = self.last_logged.fetch_max(period, Ordering::Relaxed) < period;
        if is_due && !draws_bars() {
            let line = status(bar.position(), bar.length().unwrap_or(0), bar.per_sec(), self.unit);
            note(format!("{}: {line}", bar.message()));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
        BARS.remove(&self.bar);
    }
}

fn status(done: u64, total: u64, rate: f64, unit: &str) -> String {
    let amounts = if unit == "bytes" {
        let rate = HumanBytes(rate as u64);
        format!("{} of {}, {rate}/s", HumanBytes(done), HumanBytes(total))
    } else {
        format!("{} of {} {unit}, {rate:.1}/s", HumanCount(done), HumanCount(total))
    };
    match std::time::Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / rate) {
        Ok(left) => format!("{amounts}, {} left", HumanDuration(left)),
        Err(_) => amounts,
    }
}
