//! The metrics of an evaluation, and gates on them.

use endolake_frames::Code;
use endolake_metrics::compare::{Gate, Outcome, Verdict, check_draws};
use endolake_metrics::{Settings, Summary};
use serde_json::{Value, json};

use super::Result;

/// What an [`Evaluation`](crate::Evaluation) found.
#[derive(Clone, Debug)]
pub struct Metrics {
    summary: Summary,
    accept: Vec<Code>,
    warnings: Vec<String>,
}

impl Metrics {
    pub(super) fn new(summary: Summary, settings: Settings) -> Self {
        Self { warnings: summary.checks.texts(), summary, accept: settings.accept }
    }

    /// `None` when the metric is undefined on these frames, or has another name.
    pub fn value(&self, metric: &str) -> Option<f64> {
        self.summary.metric(metric)?.value
    }

    /// The ends of its interval, where there is one.
    pub fn interval(&self, metric: &str) -> Option<[f64; 2]> {
        self.summary.metric(metric)?.interval()
    }

    /// Whether a gate such as `recall.low>=0.9` holds. One on an undefined value does not, nor any while a check is open
    /// that the key `accept` does not list.
    /// A gate on a group, such as `recall[site=*]>=0.8`, needs its column in the key `by`.
    pub fn passes(&self, gate: &str) -> Result<bool> {
        Ok(self.judge(&[gate])?.outcome() == Outcome::Pass)
    }

    /// The verdict of some gates, as the fields `verdict`, `passed`, `gates` and `checks` of `eval`'s JSON.
    pub fn verdict(&self, gates: &[&str]) -> Result<Value> {
        let mut json = json!({});
        self.judge(gates)?.add_to(&mut json);
        Ok(json)
    }

    fn judge(&self, gates: &[&str]) -> anyhow::Result<Verdict> {
        let gates = gates.iter().map(|gate| gate.parse()).collect::<anyhow::Result<Vec<Gate>>>()?;
        gates.iter().try_for_each(|gate| gate.check_metric(&self.summary.settings))?;
        check_draws(&gates, self.summary.settings.bootstrap)?;
        Ok(Verdict::alone(&gates, &self.summary, &self.accept))
    }

    /// The text of each check.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }
}
