//! Who was judged, and who was not, in counts that add up.

use anyhow::Result;
use endolake_ingest::DatasetSummary;
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::{Metric, Summary, UnscoredLesions, repeats_of};
use indicatif::HumanCount;

use super::document::Document;

fn shown(count: usize) -> String {
    HumanCount(count as u64).to_string()
}

fn sum_of(metrics: &[Metric], names: &[&str]) -> usize {
    // Means over repeats add up only before they are rounded.
    names.iter().filter_map(|name| Metric::find(metrics, name)?.value).sum::<f64>().round() as usize
}

pub fn cohort(document: &mut Document, summary: &Summary) {
    document.section("The cohort");
    let (count, roles) = (|names: &[&str]| sum_of(&summary.metrics, names), &summary.roles);
    let (patients, positive) = (count(&["patients"]), count(&["positive_patients"]));
    if patients > 0 {
        let named = if summary.counts.patients == 0 {
            " The data names no patient, so each video counts as one."
        } else {
            ""
        };
        document.paragraph(&format!(
            "The results cover {} with {}: {} with a lesion, and {} without.{named}",
            text::count(patients, "patient"),
            text::count(count(&["videos"]) + summary.counts.silent_videos.len(), "video"),
            shown(positive),
            shown(patients - positive),
        ));
    }
    let stills = (summary.counts.stills > 0)
        .then(|| format!(" The scored frames include {}.", text::count(summary.counts.stills, "still")));
    document.paragraph(&format!(
        "Of the {} that were judged, {} show a lesion and {} do not.{}",
        text::count(count(&["frames"]), "labelled frame"),
        shown(count(&["tp", "fn"])),
        shown(count(&["fp", "tn"])),
        stills.unwrap_or_default()
    ));
    let classes = [
        ("Lesions", &roles.lesion),
        ("Normal", &roles.normal),
        ("Context, which counts as no lesion", &roles.context),
    ];
    document.terms(
        classes
            .into_iter()
            .filter(|(_, classes)| !classes.is_empty())
            .map(|(role, classes)| (role, classes.join(", "))),
    );
    if summary.findings.len() < 2 {
        return;
    }
    let row = |name: &str, metrics: &[Metric]| {
        let counts = [&["positive_patients"][..], &["lesions"], &["tp", "fn"]]
            .map(|names| shown(sum_of(metrics, names)));
        [name.to_owned()].into_iter().chain(counts).collect()
    };
    let findings = summary
        .findings
        .iter()
        .map(|finding| row(finding.group_value.as_deref().unwrap_or_default(), &finding.metrics));
    let kinds = if patients > 0 { "lrrr" } else { "l  r" };
    document.table(
        kinds,
        &["Finding", "Patients", "Lesions", "Frames"],
        findings.chain([row("Any lesion", &summary.metrics)]),
    );
    document.paragraph(
        "The findings need not add up to the last row. A patient or a frame may have several, and findings that touch are one lesion there.",
    );
}

/// The rows that are not 0, and their total.
fn account(document: &mut Document, title: &str, rows: Vec<(String, usize)>) {
    let total = ("In all".to_owned(), rows.iter().map(|(_, count)| count).sum());
    let rows = rows.into_iter().chain([total]).filter(|(_, count)| *count > 0);
    document.table("lr", &[title, "Count"], rows.map(|(what, count)| vec![what, shown(count)]));
}

pub fn left_out(
    document: &mut Document,
    summary: &Summary,
    lake: &Lake,
    evaluation: &Artifact,
) -> Result<()> {
    document.section("What was left out");
    let (count, Summary { counts, settings, .. }) = (|name| Metric::count(&summary.metrics, name), summary);
    let excluded = evaluation.details::<Summary>()?.provenance.excluded;
    let inputs = repeats_of(lake, evaluation)?.remove(0).recipe.inputs;
    // Folds have a model each, and leave out no split.
    if let Some(dataset) = inputs.get("dataset").filter(|_| inputs.contains_key("model")) {
        let DatasetSummary { splits, frames, .. } = lake.artifact(dataset)?.details()?;
        let unsplit = ("In no split".to_owned(), frames - splits.values().sum::<usize>());
        let of_split = |(split, frames): (String, usize)| match summary
            .split
            .as_ref()
            .is_none_or(|judged| *judged == split)
        {
            true => (format!("In the split {split}, which the tables below cover"), frames),
            false => (format!("In the split {split}"), frames),
        };
        account(
            document,
            "Frames of the dataset",
            splits.into_iter().map(of_split).chain([unsplit]).collect(),
        );
    }

    let is_silent = settings.unscored == Some(UnscoredLesions::Missed);
    let unscored = if is_silent {
        "Judged with no score: every lesion counts as missed"
    } else {
        "Left out: labelled, with no score"
    };
    let mut videos: Vec<_> =
        excluded.iter().map(|own| (format!("Left out: {}", own.why.replace('`', "")), own.videos)).collect();
    let mut frames: Vec<_> = videos
        .iter()
        .zip(&excluded)
        .map(|((why, _), own)| (format!("{why}, with a score"), own.scored_frames))
        .collect();
    let unlabelled = counts.videos.saturating_sub(counts.silent_videos.len() + count("videos"));
    let of_videos = [
        ("Left out: scored, with no label", unlabelled),
        (unscored, count("unscored_videos")),
        ("Judged", count("videos")),
    ];
    videos.extend(of_videos.map(|(what, count)| (what.to_owned(), count)));
    account(document, "Videos", videos);
    let of_frames = [
        ("Left out: scored, with no label", counts.unlabelled),
        ("Left out: labelled, with no score", if is_silent { 0 } else { count("unscored_frames") }),
        ("Judged", count("frames")),
    ];
    frames.extend(of_frames.map(|(what, count)| (what.to_owned(), count)));
    account(document, "Frames", frames);
    if !excluded.is_empty() {
        document.paragraph("Of what was not chosen, that table counts only the frames that have a score.");
    }

    let (found, without_score) = (count("lesions_found"), count("unscored_lesions"));
    let (missed, apart) =
        if settings.counts_unscored_lesions() { (without_score, 0) } else { (0, without_score) };
    let lesions = [
        ("Left out: no frame has a score", apart),
        ("Missed: no frame has a score", missed),
        ("Missed: scored, with no alert", count("lesions").saturating_sub(found + missed)),
        ("Found", found),
    ];
    account(
        document,
        "Lesions of the judged videos",
        lesions.map(|(what, count)| (what.to_owned(), count)).into(),
    );
    if is_silent {
        document.paragraph(&format!(
            "There is no score for {}. Those that the model skipped in a scored video, and the lesion frames of the other videos, are judged as frames with no alert.",
            text::count(count("unscored_frames"), "labelled frame")
        ));
    }
    if summary.metric("unscored_frames").is_none_or(|metric| metric.value.is_none()) {
        document.paragraph("The labels came in the same files as the scores, so a frame or a video that those files lack is in none of these counts.");
    }
    Ok(())
}
