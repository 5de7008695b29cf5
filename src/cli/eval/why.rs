//! Why a model fails, on the screen: its stress tests and its weak slices.

use endolake_metrics::{Summary, WeakSlice};
use indicatif::HumanCount;
use itertools::Itertools;

use super::page::Page;
use crate::headline::StressTable;
use crate::shown::{level, show};

pub fn stress_tests(page: &mut Page, summary: &Summary) {
    let Some(StressTable { lead, metrics, clean, clean_ood, rows }) = StressTable::new(summary) else {
        return;
    };
    page.heading("Stress tests");
    page.sentence(&format!(
        "{lead} Beside each figure is its change, with ! where the {} interval of that is wholly worse.",
        level(summary.settings.confidence)
    ));
    let clean = clean
        .into_iter()
        .flat_map(|shown| [shown, String::new()])
        .chain(clean_ood.map(|share| format!("({share})")));
    let clean = ["clean".to_owned(), String::new()].into_iter().chain(clean).collect();
    let rows = rows.into_iter().map(|row| {
        let cells = row
            .cells
            .into_iter()
            .flat_map(|cell| [cell.shown, cell.delta + if cell.is_worse { " !" } else { "" }]);
        [row.stress.to_string(), row.description].into_iter().chain(cells).chain(row.ood).collect()
    });
    let header =
        ["stress", ""].into_iter().chain(metrics.iter().flat_map(|name| [*name, ""])).chain(["OOD notices"]);
    let align = format!("ll{}l", "rl".repeat(metrics.len()));
    page.table(&align, &header.collect_vec(), &[clean].into_iter().chain(rows).collect_vec());
}

pub fn weak_slices(page: &mut Page, summary: &Summary) {
    let Some(search) = summary.slice_search.as_ref().filter(|search| !search.slices.is_empty()) else {
        return;
    };
    let row = |slice: &WeakSlice| {
        let share = |share: f64| show("recall", Some(share));
        vec![
            slice.slice.clone(),
            format!(
                "{} {}",
                HumanCount(slice.frames as u64),
                if slice.is_lesion { "lesion" } else { "normal" }
            ),
            share(slice.error_rate),
            format!("[{}, {}]", share(slice.low), share(slice.high)),
            share(slice.other_error_rate),
        ]
    };
    page.heading("Weak slices");
    page.sentence("They were found on half of the patients. The frames are those of all, and the shares those of the other half.");
    page.table(
        "lrrlr",
        &["slice", "frames", "wrong", "", "elsewhere"],
        &search.slices.iter().map(row).collect_vec(),
    );
}
