//! Progress of long work, on standard error.

use std::sync::atomic::{AtomicU64, Ordering};

use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar, ProgressState, ProgressStyle};

use crate::log::{BARS, draws_bars};

const SECONDS_BETWEEN_LOG_LINES: u64 = 15;

/// A bar with rate and time left on a terminal, and an occasional line in a log.
pub struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    last_logged: AtomicU64,
}

impl Progress {
    /// `unit` is a plural such as "frames"; "bytes" are shown in KiB, MiB and so on.
    pub fn new(label: impl Into<String>, total: u64, unit: &'static str) -> Self {
        let bar = if draws_bars() { BARS.add(ProgressBar::no_length()) } else { ProgressBar::hidden() };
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
            tracing::info!("{}: {line}", bar.message());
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
