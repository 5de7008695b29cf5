//! What gates and checks together make of an evaluation. A pass needs every gate judged and every check closed.

use std::fmt;

use endolake_frames::{Check, Checks, Code, Level};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Comparison, Gate, GateResult};
use crate::Summary;

/// From the best to the worst, so that the outcome of several evaluations is the largest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    /// There are no gates.
    #[default]
    None,
    Pass,
    /// No gate fails, but a check is open or a gate could not be judged.
    Undecided,
    Fail,
}

impl Outcome {
    pub fn passed(self) -> Option<bool> {
        (self != Self::None).then_some(self == Self::Pass)
    }

    /// Whether a command ends with status 1.
    pub fn stops_a_release(self) -> bool {
        self >= Self::Undecided
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.serialize(out)
    }
}

/// This is the `details` of a verdict's manifest, and part of a history's, so it is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub gates: Vec<GateResult>,
    /// A check that blocks none of these gates is a note here.
    #[serde(flatten)]
    pub checks: Checks,
    /// The codes of the checks that would be open, had the user not accepted them.
    pub accepted: Vec<Code>,
}

/// What `delta.` and `drift.` gates are held to.
#[derive(Clone, Copy)]
pub enum Baselines<'a> {
    /// Each gate must hold against each. With none, they cannot be judged.
    Compared(&'a [Comparison]),
    /// They do not apply, apart from `drift.` gates if there are comparisons for those.
    Waived { why: &'a str, for_drift: &'a [Comparison] },
}

impl Verdict {
    /// `more` are checks besides those of the summary and the comparisons.
    pub fn new(
        gates: &[Gate],
        summary: &Summary,
        baselines: Baselines,
        more: Checks,
        accept: &[Code],
    ) -> Self {
        let mut checks = summary.checks.clone();
        let has_baseline_gates = gates.iter().any(Gate::needs_baseline);
        let baselines = match baselines {
            Baselines::Compared([]) if has_baseline_gates => {
                if more.iter().all(|check| check.code != Code::NoBaseline) {
                    let advice = "compare it with the model that is in use, by `endolake compare` or a pipeline's `baseline`";
                    checks.push(Check::block(
                        Code::NoBaseline,
                        "a gate needs a baseline, and there is none",
                        advice,
                    ));
                }
                if accept.contains(&Code::NoBaseline) {
                    Baselines::Waived { why: "there is no baseline", for_drift: &[] }
                } else {
                    baselines
                }
            }
            other => other,
        };
        if let Baselines::Compared(comparisons) = baselines {
            // Drift is about other frames, and needs no labels.
            let is_drift_alone = has_baseline_gates && !gates.iter().any(Gate::is_on_difference);
            let of_comparisons = comparisons.iter().flat_map(|comparison| comparison.checks.iter());
            checks.extend(
                of_comparisons.filter(|check| !is_drift_alone || check.code != Code::Unlike).cloned(),
            );
        }
        checks.extend(more);
        let blocks_a_gate = |check: &Check| {
            // One that is accepted shows as such under any gates, and not as a note that nags.
            check.scope == Default::default()
                || accept.contains(&check.code)
                || gates.iter().any(|gate| gate.is_in(check.scope))
        };
        let checks: Checks = checks
            .into_iter()
            .map(|check| if blocks_a_gate(&check) { check } else { check.into_note() })
            .collect();
        let blocking = checks.iter().filter(|check| check.level == Level::Block).map(|check| check.code);
        Self {
            gates: gates.iter().map(|gate| judge(gate, summary, baselines)).collect(),
            accepted: blocking.filter(|code| accept.contains(code)).sorted().dedup().collect(),
            checks,
        }
    }

    /// For an evaluation with no baseline.
    pub fn alone(gates: &[Gate], summary: &Summary, accept: &[Code]) -> Self {
        Self::new(gates, summary, Baselines::Compared(&[]), Checks::default(), accept)
    }

    pub fn is_accepted(&self, check: &Check) -> bool {
        check.level == Level::Block && self.accepted.contains(&check.code)
    }

    pub fn open_checks(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.level > Level::Note && !self.is_accepted(check))
    }

    pub fn outcome(&self) -> Outcome {
        if self.gates.is_empty() {
            Outcome::None
        } else if self.gates.iter().any(GateResult::has_failed) {
            Outcome::Fail
        } else if self.gates.iter().any(|gate| !gate.passed) || self.open_checks().next().is_some() {
            Outcome::Undecided
        } else {
            Outcome::Pass
        }
    }

    /// One line, as in `FAIL: 1 of 3 gates failed`.
    pub fn headline(&self) -> String {
        let count =
            |is_counted: fn(&GateResult) -> bool| self.gates.iter().filter(|gate| is_counted(gate)).count();
        let (all, open) = (text::count(self.gates.len(), "gate"), self.open_checks().count());
        let mut line = match self.outcome() {
            Outcome::None => return "No gates were set, so there is no verdict".to_owned(),
            Outcome::Pass => match count(|gate| gate.judged) {
                judged if judged == self.gates.len() => format!("PASS: {judged} of {all} passed"),
                judged => format!(
                    "PASS: {} passed, {} skipped",
                    text::count(judged, "gate"),
                    self.gates.len() - judged
                ),
            },
            Outcome::Fail => format!("FAIL: {} of {all} failed", count(GateResult::has_failed)),
            Outcome::Undecided => {
                let unjudged = count(|gate| !gate.passed);
                let parts = [
                    (open > 0).then(|| {
                        format!(
                            "{} {} open",
                            text::count(open, "check"),
                            if open == 1 { "is" } else { "are" }
                        )
                    }),
                    (unjudged > 0).then(|| format!("{unjudged} of {all} could not be judged")),
                ];
                format!("UNDECIDED: {}", parts.into_iter().flatten().join(", and "))
            }
        };
        if !self.accepted.is_empty() {
            line += &format!(", with {} accepted", text::list(self.accepted.iter().map(|code| code.name())));
        }
        line
    }

    /// Why it did not pass: the gates that failed, or else all that is open.
    pub fn reasons(&self) -> Vec<String> {
        let is_fail = self.outcome() == Outcome::Fail;
        let gates = self.gates.iter().filter(|gate| !gate.passed && gate.judged == is_fail);
        let checks = self.open_checks().filter(|_| self.outcome() == Outcome::Undecided);
        let checks = checks.map(|check| format!("{}: {}", check.code.name(), check.seen));
        checks.chain(gates.map(|gate| format!("{}: {}", gate.gate, gate.why))).collect()
    }

    /// What stands for it in a fingerprint. Wording is no part of that.
    pub fn identity(&self) -> Value {
        let gates = self
            .gates
            .iter()
            .map(|gate| json!([gate.gate, gate.passed, gate.judged, gate.value]))
            .collect_vec();
        json!({"gates": gates, "checks": self.checks.identity(), "accepted": self.accepted})
    }

    /// Adds `verdict`, `passed`, `gates`, `checks` and `warnings` to a result's JSON.
    pub fn add_to(&self, json: &mut Value) {
        let check = |check: &Check| {
            let Check { code, level, seen, advice, .. } = check;
            json!({"code": code, "level": level, "seen": seen, "advice": advice, "accepted": self.is_accepted(check)})
        };
        json["verdict"] = json!(self.outcome());
        json["passed"] = json!(self.outcome().passed());
        json["gates"] = json!(self.gates);
        json["checks"] = self.checks.iter().map(check).collect();
        json["warnings"] = json!(self.checks.texts());
    }
}

fn judge(gate: &Gate, summary: &Summary, baselines: Baselines) -> GateResult {
    match baselines {
        _ if !gate.needs_baseline() => gate.judge(summary, None),
        Baselines::Waived { for_drift: comparisons @ [_, ..], .. } if gate.is_on_drift() => {
            judge(gate, summary, Baselines::Compared(comparisons))
        }
        Baselines::Waived { why, .. } => gate.waive(why),
        Baselines::Compared(comparisons @ ([] | [_])) => gate.judge(summary, comparisons.first()),
        Baselines::Compared(comparisons) => {
            let results = comparisons.iter().map(|comparison| {
                let result = gate.judge(summary, Some(comparison));
                GateResult {
                    why: format!("against `{}`, {}", comparison.baseline.name, result.why),
                    ..result
                }
            });
            results.min_by_key(|result| (result.passed, !result.judged)).expect("there are several")
        }
    }
}
