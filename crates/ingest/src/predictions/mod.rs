//! Any model's predictions, with their labels, from files.

mod scores;

use std::collections::HashSet;

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::{ABSENT, ClassScores, Dictionary, Scored, classes};
use endolake_io::{Location, text};
use rayon::prelude::*;

use self::scores::{Hints, Scores};
use super::class_names::ClassNames;
use super::join::{BaseNames, Matches, join};
use super::keys::PathRule;
use super::one_hot;
use super::roles::{self, ColumnNames, Purpose, Role, Roles};
use super::settings::{Unlabelled, borrowed, parse_pair};
use super::table::{self, Table, Wanted};
use crate::frame_table::{FrameTable, VIDEO_OF_STILL, two_paths};
use crate::table::Cells;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct PredictionInput {
    /// CSV, xlsx, Parquet or JSON, by path, s3:// or https://; `-` is standard input. Several are read as one
    #[arg(required = true, value_name = "PREDICTIONS")]
    pub files: Vec<Location>,
    /// A table of labels, when the predictions have none. May be repeated
    #[arg(long, value_name = "FILE", help_heading = "Input")]
    pub labels: Vec<Location>,
    /// What the scores are. A column named `logit` holds logits in any case
    #[arg(long, value_enum, default_value_t, help_heading = "Input")]
    pub scores: ScoreKind,
    /// The column for a role: video, frame, path, label, score, class, patient, split, unknown, ood_score,
    /// start_frame or end_frame
    #[arg(long, value_name = "ROLE=NAME", value_parser = parse_pair, help_heading = "Input")]
    pub column: Vec<(String, String)>,
    /// The sheet with the predictions [default: the first that has the columns]
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub sheet: Option<String>,
    /// The sheet with the labels
    #[arg(long, value_name = "NAME", help_heading = "Input")]
    pub labels_sheet: Option<String>,
    /// Finds a path's video and frame, in groups of those names [default: <video>_<digits>.jpg]
    #[arg(long, value_name = "REGEX", help_heading = "Input")]
    pub name_pattern: Option<String>,
    /// Take every row as an image with no place in a video
    #[arg(long, help_heading = "Input")]
    pub stills: bool,
    /// Another spelling of a class
    #[arg(long, value_name = "SPELLING=CLASS", value_parser = parse_pair, help_heading = "Input")]
    pub synonym: Vec<(String, String)>,
    /// What a frame without a label is
    #[arg(long, value_enum, default_value_t, help_heading = "Input")]
    pub unlabelled: Unlabelled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum ScoreKind {
    #[default]
    Probability,
    Logit,
}

pub fn read_predictions(input: &PredictionInput, normal: &[String]) -> Result<Scored> {
    let columns = ColumnNames::new(borrowed(&input.column))?;
    let mut reader = Reader {
        rule: PathRule::new(input.name_pattern.as_deref(), input.stills)?,
        names: ClassNames::new(borrowed(&input.synonym), normal),
        warnings: Vec::new(),
    };
    let read = |files: &[Location], purpose, sheet: &Option<String>| {
        let wanted = Wanted { purpose, names: &columns, sheet: sheet.as_deref() };
        let mut tables = Vec::new();
        for table in files
            .iter()
            .map(|file| table::read(file, wanted))
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .flatten()
        {
            tables.push((columns.assign(&table)?, table));
        }
        anyhow::Ok(tables)
    };
    let predictions = read(&input.files, Purpose::Predictions, &input.sheet)?;
    let labels = read(&input.labels, Purpose::Labels, &input.labels_sheet)?;
    columns.check_all_found()?;

    let labels = (!labels.is_empty()).then(|| reader.labels(labels)).transpose()?;
    let (rows, scores) = reader.predictions(predictions, labels.as_ref(), input.scores)?;
    let (mut rows, mut scores, filed_twice) = reader.merge_repeats(rows, scores)?;
    if let Some(labels) = labels {
        labels.check_one_path_a_frame(|key| filed_twice.contains(key))?;
        reader.attach(&mut rows, &labels)?;
    }
    rows.labels = reader.names.unify(&rows.labels, &mut scores.classes)?;
    input.unlabelled.apply(&mut rows.labels, normal);
    reader.finish(rows, scores, normal)
}

struct Reader<'a> {
    rule: PathRule,
    names: ClassNames<'a>,
    warnings: Vec<String>,
}

impl Reader<'_> {
    fn labels(&mut self, tables: Vec<(Roles, Table)>) -> Result<FrameTable> {
        let mut parts = Vec::new();
        for (mut roles, mut table) in tables {
            let mut one_hot = None;
            if !roles.has(Role::Label) {
                one_hot = one_hot::read(&mut table, &mut roles, Purpose::Labels)?;
                ensure!(
                    one_hot.is_some(),
                    roles::missing(&table, Role::Label, ", and no 0/1 column for each class")
                );
            }
            let mut rows = FrameTable::read(&mut table, &roles, &self.rule)?;
            rows.labels = one_hot.unwrap_or(rows.labels);
            parts.push(rows);
            self.warnings.append(&mut table.warnings);
        }
        Ok(FrameTable::concat(parts))
    }

    fn predictions(
        &mut self,
        tables: Vec<(Roles, Table)>,
        labels: Option<&FrameTable>,
        kind: ScoreKind,
    ) -> Result<(FrameTable, Scores)> {
        let mut spellings: Vec<String> =
            labels.map(|labels| labels.labels.values().concat()).unwrap_or_default();
        for (roles, table) in tables.iter().filter(|(roles, _)| !roles.has(Role::Score)) {
            spellings.extend(
                roles
                    .get(Role::Label)
                    .into_iter()
                    .flat_map(|label| table.columns[label].dictionary().values()),
            );
        }
        let labelled = spellings.iter().map(|spelling| self.names.identity(spelling)).collect();
        let hints = Hints { are_logits: kind == ScoreKind::Logit, names: &self.names, labelled };

        let (mut parts, mut all) = (Vec::new(), None::<(String, Scores)>);
        for (mut roles, mut table) in tables {
            let scores = Scores::read(&mut table, &mut roles, &hints)?;
            let rows = FrameTable::read(&mut table, &roles, &self.rule)?;
            let name = &table.origin.name;
            ensure!(
                rows.keys.last_frame.is_empty(),
                "{name} has intervals, but predictions need a row for each frame"
            );
            let has_half_a_key =
                roles.has(Role::Video) != roles.has(Role::Frame) && !matches!(self.rule, PathRule::Stills);
            if has_half_a_key && rows.keys.video.codes().contains(&ABSENT) {
                let lacking = if roles.has(Role::Video) { "frame" } else { "video" };
                self.warnings.push(format!("{name} has no {lacking} column, so its rows are stills; --column {lacking}=NAME names one"));
            }
            match &mut all {
                None => all = Some((name.clone(), scores)),
                Some((first, all)) => {
                    all.append(scores, &self.names)
                        .with_context(|| format!("{first} and {name} do not go together"))?;
                }
            }
            parts.push(rows);
            self.warnings.append(&mut table.warnings);
        }
        Ok((FrameTable::concat(parts), all.context("there is no predictions file")?.1))
    }

    /// Sorts the rows. Also returns the keys of the frames that came under two paths.
    fn merge_repeats(
        &mut self,
        rows: FrameTable,
        scores: Scores,
    ) -> Result<(FrameTable, Scores, HashSet<String>)> {
        let mut filed_twice = HashSet::new();
        let Some(order) = rows.keys.order() else { return Ok((rows, scores, filed_twice)) };
        for (first, repeat) in order.pairs() {
            match (scores.difference(first, repeat), rows.have_two_paths(first, repeat)) {
                (Some(_), true) => bail!("{}: {}", rows.origin(repeat), two_paths(&rows.keys, first, repeat)),
                (Some(difference), false) => bail!(
                    "{} repeats {} from {}, and the scores differ ({difference}); keep one of the rows",
                    rows.origin(repeat),
                    rows.keys.describe(first),
                    rows.origin(first)
                ),
                (None, true) => _ = filed_twice.insert(rows.keys.key(first)),
                (None, false) => {}
            }
        }
        if let Some((_, repeat)) = order.pairs().next() {
            let repeats = text::count(order.repeats.len(), "repeated row");
            self.warnings
                .push(format!("{repeats} with the same score counted once, such as {}", rows.origin(repeat)));
        }
        Ok((rows.merged(&order), scores.take(&order.kept), filed_twice))
    }

    fn attach(&mut self, rows: &mut FrameTable, labels: &FrameTable) -> Result<()> {
        let Matches { pairs, has_target, has_row } = join(&labels.keys, &rows.keys, BaseNames::Anywhere);
        ensure!(
            !pairs.is_empty(),
            "no label matches a prediction: the predictions have {}, and the labels have {}. They join on video and \
             frame or on the path; --column and --name-pattern say where those are",
            rows.keys.describe(0),
            labels.keys.describe(0)
        );
        if rows.labels.has_values() {
            self.warnings
                .push("the label column of the predictions is not used, since --labels is given".to_owned());
            rows.labels = Dictionary::absent(rows.len());
        }
        rows.absorb(labels, &pairs);
        for (matched, side, noun, lacking) in
            [(has_row, &*rows, "prediction", "label"), (has_target, labels, "label row", "prediction")]
        {
            if let Some(first) = matched.iter().position(|is_matched| !is_matched) {
                let unmatched = text::count(matched.iter().filter(|is_matched| !**is_matched).count(), noun);
                self.warnings
                    .push(format!("{unmatched} matched no {lacking}, such as {}", side.keys.describe(first)));
            }
        }
        Ok(())
    }

    fn finish(mut self, rows: FrameTable, mut scores: Scores, normal: &[String]) -> Result<Scored> {
        let FrameTable { keys, labels, splits, patient, mut attributes, .. } = rows;
        if splits.has_values() {
            attributes.push(("split".to_owned(), splits.map(|set| Some(set.join("+")))));
        }
        // `video_id` is a column of the results, so the video of a still goes by another name there.
        attributes
            .iter_mut()
            .filter(|(name, _)| name == VIDEO_OF_STILL)
            .for_each(|(name, _)| *name = "source_video".to_owned());
        let is_conflict = |set: &Vec<String>| {
            set.iter().any(|class| classes::is_normal(class, normal) != classes::is_normal(&set[0], normal))
        };
        if let Some(row) = labels.position(is_conflict) {
            let example = keys.describe(row);
            self.warnings
                .push(format!("frames labelled both normal and lesion count as lesions, such as {example}"));
        }

        let stills = keys.video.codes().partition_point(|code| *code != ABSENT)..keys.len();
        let mut scored = Scored {
            still_keys: stills.map(|row| keys.key(row)).collect(),
            video: keys.video,
            frame_number: keys.frame,
            patient: patient.sorted(),
            labels,
            ood_score: scores.ood_score.take(),
            is_ood: scores.is_ood.take(),
            attributes: attributes.into_iter().map(|(name, column)| (name, column.sorted())).collect(),
            warnings: self.warnings,
            ..Scored::default()
        };
        set_scores(&mut scored, scores, normal)?;
        Ok(scored)
    }
}

fn set_scores(scored: &mut Scored, scores: Scores, normal: &[String]) -> Result<()> {
    let Scores { classes: names, are_logits, mut columns, .. } = scores;
    let mut lesion_scores = if names.is_empty() {
        columns.remove(0)
    } else {
        if let Some((_, name)) = names.iter().enumerate().find(|(index, name)| names[..*index].contains(name))
        {
            bail!(
                "two columns of scores are for the class `{name}`; remove one, or choose with --column class=NAME"
            );
        }
        let is_normal = classes::normal_mask(&names, normal)?;
        ensure!(
            is_normal.contains(&false),
            "all of the classes {} are normal, so nothing scores a lesion",
            text::list(&names)
        );
        let mut values: Vec<f64> =
            (0..columns[0].len()).flat_map(|row| columns.iter().map(move |column| column[row])).collect();
        let lesion_score = if are_logits { classes::lesion_logit } else { classes::lesion_probability };
        let lesion_scores = values.par_chunks(names.len()).map(|row| lesion_score(row, &is_normal)).collect();
        if are_logits {
            values = values.chunks(names.len()).flat_map(classes::softmax).collect();
        }
        scored.class_scores = Some(ClassScores { classes: names, probabilities: values });
        lesion_scores
    };
    if are_logits {
        scored.lesion_logit = Some(lesion_scores.clone());
        lesion_scores.par_iter_mut().for_each(|score| *score = classes::sigmoid(*score));
    }
    scored.p_lesion = lesion_scores;
    Ok(())
}
