//! An evaluation's summary as one screen, as Markdown, as JSON or as CSV.

use anyhow::Result;
use endolake_io::text;
use endolake_metrics::compare::Verdict;
use endolake_metrics::stress::StressTest;
use endolake_metrics::{
    Abstain, Abstention, GroupMetrics, Metric, SEGMENT_METRICS, Section, Segment, SegmentKind, Summary,
    definition, definition_or_own,
};
use indicatif::HumanCount;
use serde_json::{Map, Value, json};

use super::page::{Page, place, with_interval};
use super::{headline, repeats, why};
use crate::cli::output::{Format, print_json, print_rows};
use crate::cli::verdict;
use crate::headline::{Figure, Headline};
use crate::shown::{level, show};

const WORST_OF_EACH_KIND: usize = 2;
const GROUP_COLUMNS: [&str; 9] =
    ["frames", "videos", "false_events", "auroc", "recall", "specificity", "ece", "tji_mean", "vrbi_mean"];

/// Prints the results, with the checks on standard error too.
pub fn print_summary(summary: &Summary, verdict: &Verdict, format: Format) -> Result<()> {
    verdict::log(verdict, format);
    match format {
        Format::Json => print_json(&summary_json(summary, verdict)),
        Format::Csv => print_rows(format, summary.rows()),
        Format::Table | Format::Markdown => {
            let mut screen = Screen { summary, page: Page::new(format), shown: Vec::new() };
            screen.page.reading(&summary.reading);
            verdict::write(&mut screen.page, verdict);
            if !verdict.gates.is_empty() || summary.reading.is_empty() {
                screen.page.blank_line();
            }
            screen.write(&Headline::new(summary, verdict));
            if !summary.repeats.is_empty() {
                repeats::write(&mut screen.page, &[("", summary, verdict)]);
            }
            screen.page.print()
        }
    }
}

pub fn summary_json(summary: &Summary, verdict: &Verdict) -> Value {
    let group = |group: &GroupMetrics| {
        let mut json = metrics_json(&group.metrics);
        json["group_by"] = json!(group.group_by);
        json["group_value"] = json!(group.group_value);
        json
    };
    let mut json = metrics_json(summary.known_metrics());
    verdict.add_to(&mut json);
    json["headline"] = json!(Headline::new(summary, verdict));
    json["reading"] = json!(summary.reading.line());
    json["readers"] = json!(summary.reading.readers);
    json["repeats"] = json!(summary.repeats);
    json["split"] = json!(summary.split);
    json["limits"] = json!(summary.limits());
    json["looks_ahead"] = summary.looks_ahead().into();
    json["counts"] = json!(summary.counts);
    json["settings"] = json!(summary.settings);
    json["groups"] = summary.groups.iter().map(group).collect();
    json["findings"] = summary.findings.iter().map(group).collect();
    json["lesions_by_class"] = json!(summary.lesions_by_class);
    json["roles"] = json!(summary.roles);
    json["classes"] = json!(summary.classes);
    json["worst_segments"] = json!(summary.worst_segments);
    json["abstention"] = json!(summary.abstention);
    if let Some(search) = &summary.slice_search {
        json["weak_slices"] = json!(search.slices);
    }
    if !summary.stress.is_empty() {
        json["stress"] = summary.stress.iter().map(stress_json).collect();
    }

    json
}

fn stress_json(test: &StressTest) -> Value {
    let mut json = json!(test);
    json["repeat"] = json!(test.repeat);
    json["metrics"] = json!(test.metrics);
    json
}

fn metrics_json(metrics: &[Metric]) -> Value {
    let by_name = |part: fn(&Metric) -> Option<Value>| {
        metrics
            .iter()
            .filter_map(|metric| Some((metric.metric.clone(), part(metric)?)))
            .collect::<Map<_, _>>()
    };
    json!({
        "metrics": by_name(|metric| Some(match metric.value {
            Some(count) if count.fract() == 0.0 && definition_or_own(&metric.metric).is_count() => json!(count as i64),
            value => json!(value),
        })),
        "intervals": by_name(|metric| Some(json!(metric.interval()?))),
        "sd": by_name(|metric| Some(json!(metric.sd?))),
        "undefined": by_name(|metric| Some(json!(metric.why_undefined.as_ref()?))),
        "dropped_draws": by_name(|metric| (metric.dropped_draws > 0).then(|| json!(metric.dropped_draws))),
    })
}

struct Screen<'a> {
    summary: &'a Summary,
    page: Page,
    /// The metrics on the page so far.
    shown: Vec<&'a Metric>,
}

impl Screen<'_> {
    fn write(&mut self, headline: &Headline) {
        self.introduce();
        if self.summary.metrics.is_empty() {
            return;
        }
        let interval = self.interval();
        headline::write(&mut self.page, headline, &interval);
        if self.summary.settings.roles().has_lesions() {
            self.alerts();
        }
        if !self.summary.classes.is_empty() {
            self.classes();
        }
        let own: Vec<&str> = self.summary.settings.metrics.keys().map(String::as_str).collect();
        if !own.is_empty() {
            self.page.heading(Section::Own.title());
            self.two_a_line(&own);
        }
        self.groups();
        why::weak_slices(&mut self.page, self.summary);
        why::stress_tests(&mut self.page, self.summary);
        let reasons = self
            .shown
            .iter()
            .filter_map(|metric| Some((&metric.metric[..], metric.why_undefined.as_deref()?)));
        self.page.undefined(reasons);
    }

    /// The metrics of any lesion against none.
    fn alerts(&mut self) {
        if self.number("videos") > 0 {
            self.patients();
            self.page.heading(&format!(
                "{}: {}, of which {} false",
                Section::Events.title(),
                self.value("events"),
                self.value("false_events")
            ));
            let mut names = vec![
                "event_f1_10",
                "event_f1_50",
                "event_ap_50",
                "sensitivity_at_4",
                "sensitivity_in_top_10",
                "sensitivity_in_top_100",
                "false_events_per_1000",
                "tji_pooled",
                "specificity_worst",
                "reading_minutes_worst",
                "false_alarms",
                "false_alarms_per_video",
            ];
            let has_hours =
                self.summary.metric("false_events_per_hour").is_some_and(|metric| metric.value.is_some());
            if has_hours || self.summary.settings.capture_rate.is_some() {
                names.extend(["false_events_per_hour", "false_alarms_per_hour"]);
            }
            self.two_a_line(&names);
            self.segments();
        } else {
            self.page.heading("Lesions, stability and burden are undefined: stills form no segments.");
        }
        let [tp, fp, tn, missed] = ["tp", "fp", "tn", "fn"].map(|name| self.value(name));
        self.page.heading(&format!("{}: tp {tp}, fp {fp}, tn {tn}, fn {missed}", Section::Frames.title()));
        self.two_a_line(&[
            "auroc",
            "auprc",
            "recall",
            "specificity",
            "precision",
            "f1",
            "accuracy",
            "balanced_accuracy",
        ]);
        if self.summary.settings.min_iou.is_some() {
            self.page.heading(&format!(
                "{}, at an IoU of {}",
                Section::Boxes.title(),
                self.summary.settings.min_iou()
            ));
            self.two_a_line(&[
                "box_ap",
                "box_recall",
                "box_ap_50",
                "box_precision",
                "box_ap_75",
                "false_boxes_per_frame",
                "misplaced_frames",
            ]);
        } else if !self.summary.has_hard_labels {
            self.page.heading(Section::Calibration.title());
            self.two_a_line(&["ece", "ece_top_label", "brier", "nll", "uec", "uwds"]);
        }
        if self.summary.settings.heat_maps {
            self.page.heading(Section::HeatMaps.title());
            self.two_a_line(&["pointing_accuracy", "pointing_chance"]);
        }
        self.abstention();
        self.worst_segments();
    }

    fn patients(&mut self) {
        let [all, positive] = ["patients", "positive_patients"].map(|name| self.value(name));
        self.page.heading(&format!("{}: {all}, of whom {positive} with a lesion", Section::Patients.title()));
        self.two_a_line(&["patient_sensitivity", "patient_specificity", "patient_npv", "patient_auroc"]);
    }

    fn classes(&mut self) {
        let mut names = vec![
            "multiclass_accuracy",
            "multiclass_balanced_accuracy",
            "macro_f1",
            "mcc",
            "multiclass_auroc",
        ];
        if self.number("videos") > 0 {
            names.extend(["edit_score", "class_changes", "true_class_changes"]);
        }
        // Where no class is a lesion, the headline has that heading.
        self.page.heading(if self.summary.settings.roles().has_lesions() {
            Section::Classes.title()
        } else {
            "In full"
        });
        self.two_a_line(&names);
    }

    fn introduce(&mut self) {
        let Summary { counts, settings, .. } = self.summary;
        let mut parts = vec![text::count(counts.videos, "video"), text::count(counts.stills, "still")];
        parts.extend((counts.patients > 0).then(|| text::count(counts.patients, "patient")));
        parts.extend(
            (counts.unlabelled > 0)
                .then(|| format!("{} without a label", HumanCount(counts.unlabelled as u64))),
        );
        parts.extend(counts.flagged_ood.map(|flagged| {
            let treatment = match settings.abstain {
                Some(Abstain::Suppress) => " and suppressed",
                Some(Abstain::Review) => " and sent to review",
                None => "",
            };
            format!("{} out of distribution{treatment}", HumanCount(flagged as u64))
        }));
        let split =
            self.summary.split.as_ref().map(|split| format!(" of the split `{split}`")).unwrap_or_default();
        self.page.sentence(&format!("{}{split}: {}.", text::count(counts.frames, "frame"), parts.join(", ")));

        let mut alerts = match self.summary.has_hard_labels {
            true => "The predictions are hard labels, with no ranking or calibration.".to_owned(),
            false if !settings.roles().has_lesions() => "No class is a lesion.".to_owned(),
            false if settings.thresholds.is_empty() => format!("Alerts at {}.", settings.rule()),
            false => format!("Alerts at {}, or at a finding's own threshold.", settings.rule()),
        };
        if self.summary.is_smoothed {
            alerts.insert_str(0, "The scores are smoothed over time. ");
        }
        if self.summary.metrics.is_empty() {
            alerts += &format!(
                " That gives alerts on {}; any metric but `reading_minutes` and `review_fraction` needs labels.",
                text::count(counts.alerts, "frame")
            );
        } else if self.summary.metrics.iter().any(|metric| metric.low.is_some()) {
            let unit = match (counts.patients, counts.videos, counts.stills) {
                (1.., ..) => "patients",
                (_, 0, _) => "stills",
                (.., 0) => "videos",
                _ => "videos and stills",
            };
            alerts += &format!(
                " In brackets: {} intervals from {} of {unit}.",
                level(settings.confidence),
                text::count(settings.bootstrap, "draw")
            );
        }
        self.page.sentence(&alerts);
        self.summary.limits().iter().for_each(|limit| self.page.sentence(limit));
    }

    fn segments(&mut self) {
        let long = format!("of {} or more", text::count(self.summary.settings.min_segment.max(1), "frame"));
        let (lesions, normals) = (self.number("lesion_segments"), self.number("normal_segments"));
        let missed = self.value("missed_segments");
        self.page.heading(&format!(
            "{}: {} {long}, {missed} missed",
            Section::Stability.title(),
            text::count(lesions, "lesion segment")
        ));
        if lesions > 0 {
            self.tails(SegmentKind::Lesion);
        }
        self.page.heading(&format!(
            "{}: {} {long}",
            Section::Burden.title(),
            text::count(normals, "normal segment")
        ));
        if normals > 0 {
            self.tails(SegmentKind::Normal);
        }
    }

    /// A row for each metric of these segments.
    fn tails(&mut self, kind: SegmentKind) {
        let mut rows = Vec::new();
        for metric in SEGMENT_METRICS.iter().filter(|metric| metric.kind == kind) {
            let (name, (tail, _)) = (metric.name, metric.tail());
            let mut row = vec![format!("{name} ({})", metric.title.to_lowercase())];
            for summary in ["mean", tail, "worst"] {
                row.push(format!("  {summary}"));
                row.extend(self.with_interval(&format!("{name}_{summary}")));
            }
            rows.push(row);
        }
        self.page.table("llrllrllr", &[], &rows);
    }

    fn two_a_line(&mut self, names: &[&str]) {
        let is_markdown = self.page.is_markdown();
        let is_given = |name: &&str| {
            !self.summary.has_hard_labels || !definition(name).is_some_and(|metric| metric.needs_scores)
        };
        let names: Vec<&str> = names.iter().copied().filter(is_given).collect();
        let mut rows = Vec::new();
        for names in names.chunks(if is_markdown { 1 } else { 2 }) {
            let mut row = Vec::new();
            for (column, name) in names.iter().enumerate() {
                row.push(format!("{}{name}", "  ".repeat(column)));
                row.extend(self.with_interval(name));
            }
            rows.push(row);
        }
        let interval = self.interval();
        let header: &[&str] = if is_markdown { &["Metric", "Value", &interval] } else { &[] };
        self.page.table("lrllrl", header, &rows);
    }

    fn abstention(&mut self) {
        let row = |policy: &Abstention| {
            let Abstention {
                abstain, missed_lesions, false_alarms, vrbi_mean, recall, review_fraction, ..
            } = policy;
            let shown = [("vrbi_mean", vrbi_mean), ("recall", recall), ("review_fraction", review_fraction)];
            let name = format!("{abstain}{}", if policy.is_current { " (in use)" } else { "" });
            [
                [name, missed_lesions.to_string(), false_alarms.to_string()],
                shown.map(|(name, value)| show(name, *value)),
            ]
            .concat()
        };
        if self.summary.counts.flagged_ood > Some(0) {
            self.page.heading("Abstaining on frames that are out of distribution");
            let header =
                ["abstain", "missed lesions", "false_alarms", "vrbi_mean", "recall", "review_fraction"];
            self.page.table("lrrrrr", &header, &self.summary.abstention.iter().map(row).collect::<Vec<_>>());
        }
    }

    fn worst_segments(&mut self) {
        let worst = &self.summary.worst_segments;
        let finding = |segment: &Segment| match segment.metric("vrbi") {
            _ if segment.is_missed() && !segment.summarised => "missed, short".to_owned(),
            _ if segment.is_missed() => "missed".to_owned(),
            None => format!("tji {}", show("tji_worst", segment.metric("tji"))),
            vrbi => format!("vrbi {}", show("vrbi_worst", vrbi)),
        };
        let kinds = [&worst.jitter, &worst.burden, &worst.missed];
        let segments = kinds.into_iter().flat_map(|segments| segments.iter().take(WORST_OF_EACH_KIND));
        let rows: Vec<_> =
            segments.map(|segment| [vec![finding(segment)], place(segment)].concat()).collect();
        if !rows.is_empty() {
            self.page.heading("Worst segments");
            self.page.table("lllrl", &["", "video", "frames", "length", "class"], &rows);
        }
    }

    fn groups(&mut self) {
        for groups in self.summary.groups.chunk_by(|a, b| a.group_by == b.group_by) {
            let has_videos = self.number("videos") > 0;
            let row = |group: &GroupMetrics| {
                let value = |name: &str| {
                    show(name, Metric::find(&group.metrics, name).and_then(|metric| metric.value))
                };
                let name = group.group_value.clone().unwrap_or_else(|| "(no value)".to_owned());
                let found =
                    if has_videos { Figure::lesions_found(&group.metrics).shown } else { String::new() };
                [name, found].into_iter().chain(GROUP_COLUMNS.map(value)).collect()
            };
            let by = groups[0].group_by.as_str();
            self.page.heading(&format!("By {by} (JSON and CSV have every metric, with intervals)"));
            let header = [&[by, "lesions found"][..], &GROUP_COLUMNS].concat();
            self.page.table("lrrrrrrrrrr", &header, &groups.iter().map(row).collect::<Vec<_>>());
        }
    }

    fn interval(&self) -> String {
        format!("{} interval", level(self.summary.settings.confidence))
    }

    fn number(&self, name: &str) -> usize {
        Metric::count(&self.summary.metrics, name)
    }

    fn value(&self, name: &str) -> String {
        show(name, self.summary.metric(name).and_then(|metric| metric.value))
    }

    fn with_interval(&mut self, name: &str) -> [String; 2] {
        self.shown.extend(self.summary.metric(name));
        with_interval(&self.summary.metrics, name)
    }
}
