//! A leaderboard as one screen, as Markdown, as JSON or as CSV.

use anyhow::Result;
use endolake_io::text;
use endolake_metrics::compare::{Entry, Leaderboard, PairTest};

use super::screen::signed;
use crate::cli::eval::page::Page;
use crate::cli::output::{Format, print_json, print_rows};
use crate::shown::show;

pub fn print(board: &Leaderboard, format: Format) -> Result<()> {
    endolake_io::log::warn_all(board.checks.iter());
    if matches!(format, Format::Json | Format::Csv) {
        board.unlike.iter().for_each(|unlike| tracing::warn!("not like for like: {unlike}"));
    }
    match format {
        Format::Json => print_json(board),
        Format::Csv => print_rows(format, &board.entries),
        Format::Table | Format::Markdown => page(board, format).print(),
    }
}

fn page(
    Leaderboard { metric, shared_frames, entries, pairs, unlike, checks }: &Leaderboard,
    format: Format,
) -> Page {
    let mut page = Page::new(format);
    let entry_row = |entry: &Entry| {
        let has_lesions = entry.lesions > Some(0.0);
        let found =
            format!("{} of {}", show("lesions_found", entry.lesions_found), show("lesions", entry.lesions));
        vec![
            entry.rank.to_string(),
            entry.name.clone(),
            show(metric, Some(entry.value)),
            entry.low.map_or(String::new(), |_| {
                format!("[{}, {}]", show(metric, entry.low), show(metric, entry.high))
            }),
            match entry.best_rank == entry.worst_rank {
                true => entry.best_rank.to_string(),
                false => format!("{} to {}", entry.best_rank, entry.worst_rank),
            },
            if has_lesions { found } else { String::new() },
            entry
                .false_events_per_video
                .map_or(String::new(), |rate| show("false_events_per_video", Some(rate))),
            entry.specificity.map_or(String::new(), |share| show("specificity", Some(share))),
        ]
    };
    page.heading(&format!("Ranked by {metric}, on {}", text::count(*shared_frames, "shared frame")));
    let header = [
        "rank",
        "evaluation",
        metric,
        "95% interval",
        "could be",
        "lesions found",
        "false events a video",
        "specificity",
    ];
    page.table("rlrllrrr", &header, &entries.iter().map(entry_row).collect::<Vec<_>>());

    let pair_row = |pair: &PairTest| {
        vec![
            pair.ahead.clone(),
            pair.behind.clone(),
            signed(metric, Some(pair.delta)),
            format!("[{}, {}]", signed(metric, pair.low), signed(metric, pair.high)),
            pair.p_value
                .map_or(String::new(), |p| if p < 1e-4 { "< 0.0001".to_owned() } else { format!("{p:.4}") }),
        ]
    };
    let rows: Vec<_> = pairs.iter().filter(|pair| pair.is_significant).map(pair_row).collect();
    page.heading(&format!("Differences that survive Holm's correction: {} of {}", rows.len(), pairs.len()));
    if !rows.is_empty() {
        page.table("llrlr", &["ahead", "behind", "difference", "95% interval", "corrected p"], &rows);
    }
    if !unlike.is_empty() {
        page.heading("Not like for like");
        page.items(unlike.clone());
    }
    if page.is_markdown() && !checks.is_empty() {
        page.heading("Checks");
        page.items(checks.iter().map(ToString::to_string));
    }
    page
}
