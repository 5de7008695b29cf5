//! Headings, sentences and small tables, laid out for a terminal or as Markdown.

use anyhow::Result;
use comfy_table::CellAlignment;
use endolake_frames::Reading;
use endolake_io::text;
use endolake_metrics::{Metric, Segment};

use crate::cli::output::{Format, markdown_text, print_line, printable};
use crate::formats::{Gaps, aligned};
use crate::headline::Figure;

pub struct Page {
    is_markdown: bool,
    lines: Vec<String>,
}

impl Page {
    pub fn new(format: Format) -> Self {
        Self { is_markdown: format == Format::Markdown, lines: Vec::new() }
    }

    pub fn is_markdown(&self) -> bool {
        self.is_markdown
    }

    pub fn print(self) -> Result<()> {
        print_line(self.lines.join("\n").trim_matches('\n'))
    }

    fn escape(&self, text: &str) -> String {
        if self.is_markdown { markdown_text(text) } else { printable(text) }
    }

    pub fn blank_line(&mut self) {
        self.lines.extend((!self.is_markdown).then(String::new));
    }

    pub fn heading(&mut self, text: &str) {
        let text = self.escape(text);
        self.lines.push(if self.is_markdown { format!("\n### {text}") } else { format!("\n{text}") });
    }

    pub fn sentence(&mut self, text: &str) {
        let text = self.escape(text);
        self.lines.push(if self.is_markdown { format!("\n{text}") } else { text });
    }

    /// The line that a result opens with.
    pub fn reading(&mut self, reading: &Reading) {
        reading.line().inspect(|line| self.sentence(line));
    }

    /// A line to be copied as it is.
    pub fn code(&mut self, text: &str) {
        self.lines.push(format!("{}{}", if self.is_markdown { "\n    " } else { "  " }, printable(text)));
    }

    pub fn items(&mut self, items: impl IntoIterator<Item = String>) {
        self.lines.extend(self.is_markdown.then(String::new));
        for item in items {
            self.lines.push(format!("{} {}", if self.is_markdown { "-" } else { " " }, self.escape(&item)));
        }
    }

    /// `align` has `l` or `r` for each column. A terminal gets no line for a blank header,
    /// and a column that is blank in every row is left out.
    pub fn table(&mut self, align: &str, header: &[&str], rows: &[Vec<String>]) {
        let cell = |row: &Vec<String>, column: usize| self.escape(row.get(column).map_or("", String::as_str));
        let is_filled = |&(column, _): &(usize, char)| rows.iter().any(|row| !cell(row, column).is_empty());
        let (columns, alignments): (Vec<usize>, Vec<_>) = (align.chars().enumerate().filter(is_filled))
            .map(|(column, align)| {
                (column, if align == 'r' { CellAlignment::Right } else { CellAlignment::Left })
            })
            .unzip();
        let has_header = self.is_markdown || header.iter().any(|title| !title.is_empty());
        let header: Vec<String> = header.iter().map(|title| title.to_string()).collect();
        let rows = has_header.then_some(&header).into_iter().chain(rows);
        let cells: Vec<Vec<String>> =
            rows.map(|row| columns.iter().map(|&column| cell(row, column)).collect()).collect();
        if self.is_markdown {
            let rule: Vec<_> = alignments
                .iter()
                .map(|side| if *side == CellAlignment::Right { "--:" } else { "---" })
                .collect();
            let mut lines = aligned(&cells, &alignments, Gaps::Markdown).into_iter();
            self.lines.extend([
                String::new(),
                lines.next().unwrap_or_default(),
                format!("| {} |", rule.join(" | ")),
            ]);
            self.lines.extend(lines);
        } else {
            self.lines
                .extend(aligned(&cells, &alignments, Gaps::Spaces(2)).iter().map(|line| format!("  {line}")));
        }
    }

    /// Why values are undefined, from pairs of metric and reason: a line a reason.
    pub fn undefined<'a>(&mut self, reasons: impl Iterator<Item = (&'a str, &'a str)>) {
        let mut by_reason: Vec<(&str, Vec<&str>)> = Vec::new();
        for (metric, reason) in reasons {
            match by_reason.iter_mut().find(|(known, _)| *known == reason) {
                Some((_, metrics)) => metrics.push(metric),
                None => by_reason.push((reason, vec![metric])),
            }
        }
        if !by_reason.is_empty() {
            self.heading("Undefined");
            self.items(by_reason.iter().map(|(reason, metrics)| format!("{}: {reason}", metrics.join(", "))));
        }
    }
}

/// A figure's interval, or nothing.
pub fn bracketed(figure: &Figure) -> String {
    figure.interval.as_ref().map_or(String::new(), |[low, high]| format!("[{low}, {high}]"))
}

/// A metric's value, and its interval or nothing.
pub fn with_interval(metrics: &[Metric], name: &str) -> [String; 2] {
    let figure = Figure::of(metrics, name);
    [figure.shown.clone(), bracketed(&figure)]
}

/// The video, the frame range, the length and the class.
pub fn place(segment: &Segment) -> Vec<String> {
    vec![
        segment.video_id.clone(),
        format!("{}-{}", segment.first_frame, segment.last_frame),
        text::count(segment.n_frames, "frame"),
        segment.class.clone(),
    ]
}
