//! What lets a reviewer repeat the study: its definitions, its statistics and its inputs.

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::{Summary, repeats_of};
use itertools::Itertools;
use serde::Deserialize;

use super::document::Document;
use crate::shown::level;

const SOURCES: [(&str, &str); 7] = [
    ("Clopper and Pearson (1934)", "Biometrika 26, 404–413"),
    ("DeLong, DeLong and Clarke-Pearson (1988)", "Biometrics 44, 837–845"),
    ("Fay and Feuer (1997)", "Statistics in Medicine 16, 791–801"),
    ("Fay and Lumbard (2021)", "Statistics in Medicine 40, 1147–1159"),
    ("Hesterberg (2015)", "The American Statistician 69, 371–386"),
    ("Newcombe (1998)", "Statistics in Medicine 17, 873–890"),
    ("Rubin (1981)", "The Annals of Statistics 9, 130–134"),
];

pub fn methods(document: &mut Document, summary: &Summary) {
    let (settings, frames) = (&summary.settings, |count: u32| text::count(count as usize, "frame"));
    document.section("Methods");
    document.heading("Terms");
    let own_thresholds = settings
        .thresholds
        .iter()
        .map(|(class, threshold)| format!(" For {class}, the threshold is {threshold}."))
        .join("");
    let of_folds = settings
        .fold_rules
        .iter()
        .map(|(fold, own)| format!("In fold {fold}, a frame alerts at {}.", own.rule))
        .join(" ");
    let alert = match summary.has_hard_labels {
        true => "The model gives classes and no scores. A frame alerts when the model gives it the class that is judged.".to_owned(),
        false if !of_folds.is_empty() => format!("With p as the model's probability: {of_folds}"),
        false => format!("With p as the model's probability, a frame alerts at {}.{own_thresholds}", settings.rule()),
    };
    let near = if settings.tolerance > 0 {
        format!(", or within {} of it", frames(settings.tolerance))
    } else {
        String::new()
    };
    let joined = (settings.lesion_gap > 0)
        .then(|| format!(" Runs with up to {} between them are one lesion.", frames(settings.lesion_gap)));
    let of_videos = [
        (
            "Lesion",
            format!(
                "A run of neighbouring frames that the reference standard marks, or the frames that it gives one id.{} It is found when an alert lies on it{near}.",
                joined.unwrap_or_default()
            ),
        ),
        (
            "Event",
            format!("A run of neighbouring frames that alert. It is false unless it lies on a lesion{near}."),
        ),
        (
            "Reading",
            format!(
                "A reader looks at each alert and at {} on either side, at {} frames a second. The top frames of a video lie further apart than that.",
                frames(settings.context),
                settings.reading_rate
            ),
        ),
    ];
    let place = settings.min_iou.map(|min_iou| {
        format!(
            "The model draws boxes, and p is the highest confidence among a frame's boxes, or 0. On a frame with true boxes, a box counts \
             only if its intersection over union with one of them is at least {min_iou}. What a reader is shown takes every box."
        )
    });
    document.terms(
        [("Alert", alert)]
            .into_iter()
            .chain(place.map(|words| ("Place", words)))
            .chain(of_videos.into_iter().filter(|_| summary.counts.videos > 0)),
    );

    document.heading("Metrics");
    let (definitions, shown) = (settings.definitions(), document.metrics.clone());
    let rows = shown
        .iter()
        .unique()
        .filter_map(|name| definitions.iter().find(|definition| definition.name == *name));
    document.table(
        "llc",
        &["Metric", "Definition", "Its name"],
        rows.map(|metric| vec![metric.title.clone(), metric.meaning.to_owned(), metric.name.clone()]),
    );
    document.terms(settings.metrics.iter().map(|(name, query)| (name.as_str(), query.clone())));

    document.heading("Intervals");
    document.paragraph(&format!(
        "Intervals are two-sided at {}, and are not adjusted for the number of metrics or subgroups. The unit is the patient, since one \
         patient's frames are not independent. There is no interval for a worst case, or where fewer than five patients contribute.",
        level(settings.confidence)
    ));
    document.paragraph(
        "A share of patients, or of independent stills, has the exact interval of Clopper and Pearson (1934), and a paired difference of \
         such shares that of Fay and Lumbard (2021). The ranking of independent stills has the interval of DeLong and others (1988) on the \
         logit scale, with a low end no higher than a faultless share of the scarcer class would have.",
    );
    document.paragraph(&format!(
        "Every other interval is from the Bayesian bootstrap of Rubin (1981), with {} and the seed {}: each draw gives each patient an \
         exponential weight. For each end, a draw gains one more patient (after Fay and Feuer, 1997): a copy of the one who pulls it furthest \
         that way, or one with a single error. The end is read at the expanded percentile of Hesterberg (2015), at the effective number of \
         patients. The low end of a sensitivity also allows for an average patient in whom nothing is found. Two models on the same frames \
         share their draws; on other frames, their intervals are joined as by Newcombe (1998).",
        text::count(settings.bootstrap, "draw"),
        settings.seed
    ));
    if !summary.repeats.is_empty() {
        document.paragraph("Each value is a mean over the repeats, but a worst case is the worst of any. Student's interval for that mean is added, in quadrature, to the one over patients.");
    }
    document.table(
        "ll",
        &["Source", "Where"],
        SOURCES.map(|(authors, place)| vec![authors.to_owned(), place.to_owned()]),
    );
}

pub fn inputs(document: &mut Document, lake: &Lake, evaluation: &Artifact) -> Result<()> {
    document.section("Inputs");
    let provenance = evaluation.details::<Summary>()?.provenance;
    let mut rows =
        provenance.files.into_iter().map(|(file, hash)| vec![format!("The file {file}"), hash]).collect_vec();
    rows.extend(
        provenance.labels_hash.clone().map(|hash| vec!["The labels, as they were judged".to_owned(), hash]),
    );
    let repeats = repeats_of(lake, evaluation)?;
    let as_read = repeats.iter().filter_map(|repeat| repeat.recipe.inputs.get("scored_frames"));
    rows.extend(
        as_read.map(|hash| vec!["The scores with the labels, as they were read".to_owned(), hash.clone()]),
    );
    let kinds = [kind::DATASET, kind::MODEL, kind::FIT, kind::PREDICTIONS];
    let stored = lake
        .lineage(vec![evaluation.clone()])?
        .into_iter()
        .filter(|input| kinds.iter().any(|kind| input.recipe.kind == *kind));
    rows.extend(
        stored.map(|input| vec![format!("The {}, by its id in the lake", input.recipe.kind), input.id]),
    );
    document.table("lc", &["Input", "SHA-256, or for an id its start"], rows);

    document.heading("Use of these labels");
    let videos = videos_of(lake, &repeats[0])?;
    let (mut same, mut overlapping) = (0, 0);
    let pointers = lake.all_pointers()?.into_iter().filter(|pointer| pointer.kind == kind::EVALUATION);
    for id in pointers.map(|pointer| pointer.artifact).unique() {
        let Some(other) = lake.stored(&id)? else { continue };
        let Summary { metrics, repeats, provenance: theirs, .. } = other.details()?;
        if metrics.is_empty() || !repeats.is_empty() {
            continue;
        }
        if other.id == evaluation.id
            || (theirs.labels_hash.is_some() && theirs.labels_hash == provenance.labels_hash)
        {
            same += 1;
        } else {
            overlapping +=
                usize::from(videos_of(lake, &other)?.iter().any(|video| videos.binary_search(video).is_ok()));
        }
    }
    document.paragraph(&format!(
        "This lake holds {} on exactly these labels, this one included, and {} on videos with some of the same names. Each further look \
         at the same labels makes a lucky pass more likely. Evaluations that were never stored, or that are in another lake, are not counted.",
        text::count(same, "evaluation"),
        match overlapping { 0 => "no other".to_owned(), count => format!("{count} more") }
    ));
    Ok(())
}

/// Sorted.
fn videos_of(lake: &Lake, evaluation: &Artifact) -> Result<Vec<String>> {
    #[derive(Deserialize)]
    struct Row {
        video_id: Option<String>,
    }
    Ok(lake
        .read_rows::<Row>(evaluation, "video_counts")?
        .into_iter()
        .filter_map(|row| row.video_id)
        .sorted()
        .collect())
}
