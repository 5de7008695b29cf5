//! The sweep's rules, each with the flags that give its very alerts.

use anyhow::Result;
use endolake_io::text::shell_word;
use endolake_metrics::AlertRule;
use serde_json::{Map, Value};

use super::stored::Stored;
use crate::shown::on_page;

const SHOWN: [&str; 5] = ["lesion_sensitivity", "false_alarms", "review_fraction", "fdl_mean", "tji_mean"];

pub fn sweep(stored: &Stored) -> Result<Vec<Value>> {
    let mut rows = stored.rows::<Value>("sweep")?;
    let settings = &stored.summary.settings;
    // A fit fills in every part of a rule that no flag sets.
    let spells_all = stored.artifact.recipe.inputs.contains_key("fit");
    for row in &mut rows {
        let [threshold, off_threshold] =
            ["threshold", "off_threshold"].map(|key| row[key].as_f64().unwrap_or_default());
        let mut flags = format!("--threshold {threshold}");
        if row["is_current"] == true {
            for (class, threshold) in &settings.thresholds {
                flags += &format!(" {}", shell_word(&format!("--threshold={class}={threshold}")));
            }
        }
        if off_threshold < threshold {
            flags += &format!(" --off-threshold {off_threshold}");
        }
        let AlertRule { window, min_run, median, close_gaps, min_event, .. } = AlertRule::at(threshold);
        let parts = [
            ("window", window),
            ("min_run", min_run),
            ("median", median),
            ("close_gaps", close_gaps),
            ("min_event", min_event),
        ];
        for (key, plain) in parts {
            let frames = row[key].as_u64().map_or(plain, |frames| frames as usize);
            if frames != plain || spells_all {
                flags += &format!(" --{} {frames}", key.replace('_', "-"));
            }
        }
        row["flags"] = flags.into();
        let shown = SHOWN.map(|metric| (metric.to_owned(), on_page(metric, row[metric].as_f64()).into()));
        row["shown"] = Map::from_iter(shown).into();
    }
    Ok(rows)
}
