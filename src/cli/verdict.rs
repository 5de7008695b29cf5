//! A verdict on the screen, in the log and as an exit status.

use std::io::{IsTerminal, stdout};

use endolake_frames::{Check, Code, Level};
use endolake_io::{describe_error, log};
use endolake_lake::Lake;
use endolake_metrics::compare::{self, GateResult, Verdict};

use super::Outcome;
use super::eval::page::Page;
use super::output::Format;
use crate::verdicts::Record;

#[derive(clap::Args)]
pub struct Accepted {
    /// Let the gates pass though the check with this code is open. The verdict shows it. Repeat for more
    #[arg(long, value_name = "CODE", value_delimiter = ',')]
    pub accept: Vec<Code>,
}

pub fn exit_status(outcome: compare::Outcome) -> Outcome {
    if outcome.stops_a_release() { Outcome::Failed } else { Outcome::Passed }
}

/// For commands that otherwise only read, and so serve those who may not write to the lake.
pub fn try_to_store(record: &Record, lake: &Lake) {
    if let Err(error) = record.store(lake) {
        tracing::warn!(
            "the verdict is not stored, so `report` and `view` will not show it: {}",
            describe_error(&error)
        );
    }
}

/// Writes the checks to standard error, and the gates that did not pass if `format` has no place for them.
pub fn log(verdict: &Verdict, format: Format) {
    let is_in_view =
        |check: &Check| format == Format::Table && stdout().is_terminal() && check.level > Level::Note;
    log::warn_all(verdict.checks.iter().filter(|check| !verdict.is_accepted(check) && !is_in_view(check)));
    for gate in verdict.gates.iter().filter(|gate| format == Format::Csv && !gate.passed) {
        tracing::warn!(
            "the gate {} {}: {}",
            gate.gate,
            if gate.judged { "does not hold" } else { "could not be judged" },
            gate.why
        );
    }
}

/// The headline, what each gate found, and the checks.
pub fn write(page: &mut Page, verdict: &Verdict) {
    if !verdict.gates.is_empty() {
        page.heading(&verdict.headline());
        let row = |gate: &GateResult| {
            let result = match (gate.judged, gate.passed) {
                (true, true) => "pass",
                (true, false) => "FAIL",
                (false, true) => "skipped",
                (false, false) => "UNJUDGED",
            };
            vec![result.to_owned(), gate.gate.clone(), gate.why.clone()]
        };
        let header: &[&str] = if page.is_markdown() { &["Result", "Gate", "Finding"] } else { &[] };
        page.table("lll", header, &verdict.gates.iter().map(row).collect::<Vec<_>>());
    }
    let accepted = verdict.checks.iter().filter(|check| verdict.is_accepted(check));
    // Markdown is pasted or posted, and leaves standard error behind.
    let notes = verdict.checks.iter().filter(|check| check.level == Level::Note && page.is_markdown());
    let lists: [(&str, Vec<&Check>); 3] = [
        ("Open checks: settle each, or give its code to --accept", verdict.open_checks().collect()),
        ("Accepted checks", accepted.collect()),
        ("Notes", notes.collect()),
    ];
    for (heading, checks) in lists.into_iter().filter(|(_, checks)| !checks.is_empty()) {
        page.heading(heading);
        page.items(checks.iter().map(|check| format!("{}: {}", check.code.name(), check.text())));
    }
}
