//! Draws a headline in a terminal, or as Markdown.

use super::page::{Page, bracketed};
use crate::headline::{Figure, Findings, Headline};

pub fn write(page: &mut Page, headline: &Headline, interval: &str) {
    headline.roles.iter().for_each(|role| page.sentence(role));
    headline.lead.iter().for_each(|lead| page.heading(lead));
    let row = |figure: &Figure| {
        vec![figure.title.clone(), figure.shown.clone(), bracketed(figure), figure.metric.clone()]
    };
    let header: &[&str] = if page.is_markdown() { &["", "Value", interval, "Metric"] } else { &[] };
    page.table("lrll", header, &headline.figures.iter().map(row).collect::<Vec<_>>());
    for remark in &headline.remarks {
        page.sentence(&format!("{}: {}.", remark.lead, remark.text));
    }
    headline.findings.iter().for_each(|findings| write_findings(page, findings));
}

/// Only the share that was found has room for its interval.
fn write_findings(page: &mut Page, Findings { by, caption, rows }: &Findings) {
    const SHARE: usize = 1;
    let cells = |name: &str, figures: &[Figure], parts: fn(&Figure) -> [String; 2], last: String| {
        let of_figures = figures
            .iter()
            .enumerate()
            .flat_map(|(place, figure)| parts(figure).into_iter().take(1 + usize::from(place == SHARE)));
        [name.to_owned()].into_iter().chain(of_figures).chain([last]).collect::<Vec<_>>()
    };
    let header = cells(
        by,
        &rows[0].figures,
        |figure| [figure.title.to_lowercase(), String::new()],
        "threshold".to_owned(),
    );
    let rows = rows.iter().map(|row| {
        let threshold = row.threshold.map_or(String::new(), |threshold| threshold.to_string());
        cells(&row.name, &row.figures, |figure| [figure.shown.clone(), bracketed(figure)], threshold)
    });
    page.heading(&format!("By {by}: {caption}"));
    page.table("lrrlrrr", &header.iter().map(String::as_str).collect::<Vec<_>>(), &rows.collect::<Vec<_>>());
}
