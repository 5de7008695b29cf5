//! Progress of long work, on standard error.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanBytes, HumanCount, HumanDuration, ProgressBar, ProgressState, ProgressStyle};

use crate::log::{BARS, draws_bars};

const SECONDS_BETWEEN_LOG_LINES: u64 = 15;
/// A forecast waits for this much work.
const FORECAST_AFTER: Duration = Duration::from_secs(5);

/// A bar with rate and time left on a terminal, and an occasional line in a log.
pub struct Progress {
    bar: ProgressBar,
    unit: &'static str,
    last_logged: AtomicU64,
    forecast: Mutex<Forecast>,
}

/// Whether the log is still to be told how long the work will take.
#[derive(Clone, Copy)]
enum Forecast {
    NotDue,
    Wanted,
    /// The time and the count at the first step. What came before, such as loading a model, will not recur.
    Timing(Duration, u64),
}

impl Forecast {
    /// Gives the time that is left, once.
    fn after_step(&mut self, elapsed: Duration, done: u64, total: u64) -> Option<Duration> {
        match *self {
            Self::Wanted => *self = Self::Timing(elapsed, done),
            Self::Timing(start, before) if elapsed >= start + FORECAST_AFTER && done > before => {
                *self = Self::NotDue;
                return Some(
                    (elapsed - start).mul_f64(total.saturating_sub(done) as f64 / (done - before) as f64),
                );
            }
            _ => {}
        }
        None
    }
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
        Self { bar, unit, last_logged: AtomicU64::new(0), forecast: Mutex::new(Forecast::NotDue) }
    }

    /// It says in the log, after its first seconds, how long the work will take.
    pub fn with_forecast(mut self) -> Self {
        self.forecast = Mutex::new(Forecast::Wanted);
        self
    }

    pub fn advance(&self, count: u64) {
        let bar = &self.bar;
        bar.inc(count);
        let mut forecast = self.forecast.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(left) = forecast.after_step(bar.elapsed(), bar.position(), bar.length().unwrap_or(0)) {
            tracing::info!("{} will take about {} more", bar.message(), HumanDuration(left));
        }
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
    match Duration::try_from_secs_f64(total.saturating_sub(done) as f64 / rate) {
        Ok(left) => format!("{amounts}, {} left", HumanDuration(left)),
        Err(_) => amounts,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_forecast_comes_once_and_leaves_out_the_start() {
        let mut forecast = Forecast::Wanted;
        let steps = [(30, 10), (32, 30), (36, 70), (50, 210)];
        let told = steps.map(|(seconds, done)| forecast.after_step(Duration::from_secs(seconds), done, 1000));
        assert_eq!(told, [None, None, Some(Duration::from_secs(93)), None]);
    }
}
