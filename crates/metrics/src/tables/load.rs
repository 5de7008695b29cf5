//! Reads the frames of a stored evaluation back, to evaluate them again.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::{Context, Result};
use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type};
use endolake_frames::{ABSENT, ClassScores, DictionaryBuilder, Scored, Unscored};
use endolake_lake::{Artifact, Lake};

use super::evaluated_frames::TABLE;
use crate::checks::training_rows;
use crate::settings::{Settings, UnscoredLesions};
use crate::sql::columns::column;
use crate::summary::Summary;

/// The frames of a stored evaluation, and the settings that it used.
pub fn load(lake: &Lake, artifact: &Artifact) -> Result<(Scored, Settings)> {
    let summary: Summary = artifact.details()?;
    let mut loader = Loader::default();
    loader.scored.has_hard_labels = summary.has_hard_labels;
    loader.scored.class_scores = (!summary.class_names.is_empty())
        .then(|| ClassScores::new(summary.class_names.clone(), summary.settings.multi_label));
    let count = |name| Some(summary.metric(name)?.value? as usize);
    loader.scored.unscored = Unscored {
        labels_are_apart: count("unscored_frames").is_some(),
        frames: count("unscored_frames").unwrap_or(0),
        videos: count("unscored_videos").unwrap_or(0),
        silent_videos: summary.counts.silent_videos.clone(),
        label_runs: lake.read_rows(artifact, "label_runs")?,
        classes: summary.settings.lesion.iter().cloned().collect(),
    };
    loader.scored.checks = summary.inherited_checks();
    for batch in lake.read_batches(artifact, TABLE, &[]) {
        let batch = batch?;
        loader.add(&batch).with_context(|| format!("evaluation {} is damaged", artifact.id))?;
    }
    let (mut scored, mut settings) = (loader.finish(), summary.settings);
    if artifact.details.get("checks").is_none() {
        upgrade(artifact, &mut scored, &mut settings);
    }
    Ok((scored, settings))
}

/// Reads an evaluation from before there were checks as it would be stored today.
fn upgrade(artifact: &Artifact, scored: &mut Scored, settings: &mut Settings) {
    // `apart` was the default, and labels that came with the scores were taken to be complete.
    settings.unscored.take_if(|unscored| *unscored == UnscoredLesions::Apart);
    let has_own_labels = artifact.recipe.settings["input"]["labels"].as_array().is_some_and(Vec::is_empty);
    scored.unscored.labels_are_apart &= !has_own_labels;
    scored.checks.extend(training_rows(scored));
}

#[derive(Default)]
struct Loader {
    scored: Scored,
    video: DictionaryBuilder<String>,
    patient: DictionaryBuilder<String>,
    labels: DictionaryBuilder<Vec<String>>,
    attributes: BTreeMap<String, DictionaryBuilder<String>>,
}

impl Loader {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let text = |name| Ok::<_, anyhow::Error>(column(batch, name)?.as_string::<i32>());
        let floats = |name| Ok::<_, anyhow::Error>(column(batch, name)?.as_primitive::<Float64Type>());
        let first_row = self.scored.len();
        let scored = &mut self.scored;

        let (keys, videos) = (text("frame_key")?, text("video_id")?);
        let stills = (0..batch.num_rows()).filter(|&row| videos.is_null(row));
        scored.still_keys.extend(stills.map(|row| keys.value(row).to_owned()));
        for (builder, values) in [(&mut self.video, videos), (&mut self.patient, text("patient_id")?)] {
            values.iter().for_each(|value| builder.push(value));
        }
        let numbers = column(batch, "frame_number")?.as_primitive::<Int64Type>();
        scored.frame_number.extend(numbers.iter().map(Option::unwrap_or_default));
        scored.p_lesion.extend(floats("p_lesion")?.values().iter());
        for (name, values) in
            [("lesion_logit", &mut scored.lesion_logit), ("ood_score", &mut scored.ood_score)]
        {
            if floats(name)?.null_count() == 0 {
                values.get_or_insert_default().extend(floats(name)?.values().iter());
            }
        }
        let is_ood = column(batch, "is_ood")?.as_boolean();
        if is_ood.null_count() == 0 {
            scored.is_ood.get_or_insert_default().extend(is_ood.values().iter());
        }

        let lists = column(batch, "probabilities")?.as_list::<i32>();
        let values = lists.values().as_primitive::<Float64Type>().values();
        if let Some(scores) = &mut scored.class_scores {
            spans(lists.offsets()).for_each(|span| scores.push_row(&values[span]));
        }

        let lists = column(batch, "labels")?.as_list::<i32>();
        let names = lists.values().as_string::<i32>();
        for span in spans(lists.offsets()) {
            let classes: Vec<String> = span.map(|at| names.value(at).to_owned()).collect();
            self.labels.push((!classes.is_empty()).then_some(&classes));
        }

        let maps = column(batch, "attributes")?.as_map();
        let (names, values) = (maps.keys().as_string::<i32>(), maps.values().as_string::<i32>());
        for (row, span) in spans(maps.offsets()).enumerate() {
            for at in span {
                let builder = self.attributes.entry(names.value(at).to_owned()).or_default();
                builder.codes.resize(first_row + row, ABSENT);
                builder.push(Some(values.value(at)));
            }
        }
        Ok(())
    }

    fn finish(self) -> Scored {
        let rows = self.scored.len();
        let attribute = |(name, mut builder): (String, DictionaryBuilder<String>)| {
            builder.codes.resize(rows, ABSENT);
            (name, builder.finish())
        };
        Scored {
            video: self.video.finish(),
            patient: self.patient.finish(),
            labels: self.labels.finish(),
            attributes: self.attributes.into_iter().map(attribute).collect(),
            ..self.scored
        }
    }
}

fn spans(offsets: &[i32]) -> impl Iterator<Item = Range<usize>> {
    offsets.windows(2).map(|pair| pair[0] as usize..pair[1] as usize)
}
