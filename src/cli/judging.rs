//! The flags by which `eval` and `stress` judge.

use anyhow::{Context as _, Result, bail};
use endolake_io::Location;
use endolake_metrics::Settings;
use endolake_metrics::compare::{Gate, check_draws};

/// `settings` with the flags that are not its own fields, checked.
pub fn complete(
    settings: Settings,
    thresholds: &[String],
    metrics: &[String],
    gates: &[Gate],
) -> Result<Settings> {
    let mut settings = settings.with_groups_of(gates);
    thresholds.iter().try_for_each(|text| settings.set_threshold(text))?;
    for metric in metrics {
        let (name, file) = metric
            .split_once('=')
            .with_context(|| format!("--metric takes NAME=FILE.sql, not `{metric}`"))?;
        settings.add_metric(name.trim(), &Location::parse(file))?;
    }
    gates.iter().try_for_each(|gate| gate.check_metric(&settings))?;
    // What is left open may yet come from a fit.
    settings.check()?;
    check_draws(gates, settings.bootstrap)?;
    if let Some(gate) = gates.iter().find(|gate| gate.needs_baseline()) {
        bail!(
            "the gate `{gate}` needs a baseline: store two evaluations with --name, then use `endolake compare`"
        );
    }
    Ok(settings)
}
