//! Reads each table of predictions or labels, and puts those of a kind together.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Context, Result, ensure};
use arrow::array::UInt32Array;
use endolake_frames::classes::BINARY_LESION;
use endolake_frames::{ABSENT, Agreement, Check, Checks, ClassRoles, Code, Dictionary, LESION_ID};
use endolake_io::text::simplified;
use itertools::Itertools;

use super::blank_labels::BlankLabels;
use super::doubts::{Clues, Evidence};
use super::input::PredictionInput;
use super::video_tables::Coverage;
use super::{by_position, intervals};
use crate::formats::{Cells, OnBadRow, Purpose, Table};
use crate::meaning::class_names::{ClassNames, parse_flag};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::PathRule;
use crate::meaning::label_cells::{Ignored, label_sets};
use crate::meaning::leftovers::GroupSample;
use crate::meaning::readers::{self, Ballot, Vote};
use crate::meaning::roles::{self, ColumnNames, Role, Roles};
use crate::meaning::scores::class_columns::Family;
use crate::meaning::scores::top_class::{self, Rank};
use crate::meaning::scores::{Hints, ScoreKind, Scores, hard_labels, has_scores};
use crate::meaning::source::Source;
use crate::meaning::{leftovers, one_hot, tracks, true_boxes};
use crate::settings::Unlabelled;

pub struct Reader<'a> {
    pub input: &'a PredictionInput,
    pub roles: ClassRoles<'a>,
    pub is_multi_label: bool,
    /// Whether some table of labels has frames. A table of videos does not count.
    pub has_labels_apart: bool,
    pub is_of_detector: bool,
    pub columns: &'a ColumnNames,
    pub rule: PathRule,
    pub names: ClassNames<'a>,
    pub checks: Checks,
    pub agreement: Option<Agreement>,
    /// `None` when the input is read whole.
    pub shard: Option<ShardReading<'a>>,
}

/// What reading one shard has to know of the whole input, and what it finds out for the whole.
pub struct ShardReading<'a> {
    /// Whether the labels of a video that have no score are this shard's to account for.
    pub owns: &'a dyn Fn(&str) -> bool,
    /// How often the whole input has each cell of the labels' column. Empty where the shard has all the labels.
    pub label_cells: &'a [(String, usize)],
    /// The error that it would be if no other shard had a label with a prediction either.
    pub lacks_matches: Option<String>,
    /// A label could belong to a frame of another shard, as when they join by path.
    pub needs_whole: bool,
    pub groups: GroupSample,
    pub evidence: Option<Evidence>,
    pub coverage: Coverage,
    /// By file, for the labels that stand beside the scores.
    pub blank_labels: RefCell<BTreeMap<String, BlankLabels>>,
}

impl Reader<'_> {
    /// Whether a frame may have any number of labels, none included.
    pub fn has_label_sets(&self) -> bool {
        self.is_multi_label || !self.roles.lesion.is_empty()
    }

    /// Where several readers have labelled `rows`, leaves what they decide, and returns the rows that this came from.
    pub fn vote(&mut self, rows: &mut FrameTable) -> Option<UInt32Array> {
        let unlabelled_is_normal = self.input.unlabelled == Unlabelled::Normal;
        let ballot = Ballot { rule: self.input.readers, names: &self.names, unlabelled_is_normal };
        let Vote { rows: voted, taken, agreement, check } = readers::vote(rows, ballot)?;
        (*rows, self.agreement) = (voted, Some(agreement));
        self.checks.extend(check);
        Some(taken)
    }

    /// Takes the labels out of the predictions, where a label must outlast its row's score or move to another row.
    pub fn own_labels(&self, predictions: &mut [Source]) -> Vec<Source> {
        let are_parted = self.input.on_bad_row == OnBadRow::Skip
            || self.input.label_offset.is_some_and(|offset| offset != 0);
        let can_be_joined = |Source { roles, .. }: &Source| {
            roles.has(Role::Label)
                && (roles.has(Role::Path) || (roles.has(Role::Video) && roles.has(Role::Frame)))
        };
        if !are_parted || !predictions.iter().all(can_be_joined) {
            return Vec::new();
        }
        let labels_of = |source: &mut Source| {
            let mut labels = source.clone();
            labels.roles.keep_only(&[
                Role::Video,
                Role::Frame,
                Role::Path,
                Role::Label,
                Role::LesionId,
                Role::Patient,
                Role::Reader,
            ]);
            source.roles.claim(source.roles.get(Role::Label).as_slice(), "label");
            labels
        };
        predictions.iter_mut().map(labels_of).collect()
    }

    pub fn labels(&mut self, sources: &mut [Source]) -> Result<FrameTable> {
        let mut parts = Vec::new();
        for Source { location, roles, table, .. } in sources {
            // `ingest` has settled a dataset's other columns, and its frames that have no label.
            let is_stored = self.input.dataset.as_ref().is_some_and(|dataset| dataset.location == *location);
            for column in roles.others().filter(|_| is_stored).collect_vec() {
                roles.set(column, Role::Attribute);
            }
            let rows;
            (rows, *roles) = table.read_good_rows(self.input.on_bad_row, |table| {
                let (mut roles, mut one_hot) = (roles.clone(), None);
                if !roles.has(Role::Label) {
                    let ignored = Ignored(&self.input.ignore);
                    one_hot =
                        one_hot::read(table, &mut roles, Purpose::Labels, self.has_label_sets(), ignored)?;
                    ensure!(
                        one_hot.is_some(),
                        roles::missing(table, Role::Label, ", and no 0/1 column for each class")
                    );
                }
                table.checks.extend(leftovers::check_presence(table, &roles));
                let outlines = match true_boxes::outlines(table, &roles) {
                    // A classifier's figures do not depend on the boxes, which are only drawn.
                    Err(error) if !self.is_of_detector => {
                        table.checks.note(format!("the boxes are not read: {error}"));
                        Vec::new()
                    }
                    outlines => outlines?,
                };
                let mut rows = leftovers::read_rows(table, &roles, &self.rule)?;
                rows.labels = one_hot.unwrap_or(rows.labels);
                rows.boxes = true_boxes::with_classes(outlines, &rows.labels);
                if !is_stored {
                    self.check_blank_labels(table, &roles, &rows);
                }
                Ok((rows, roles))
            })?;
            parts.push(rows);
            self.checks.append(&mut table.checks);
            table.columns.clear();
        }
        let mut labels = FrameTable::concat(parts);
        self.vote(&mut labels);
        tracks::to_lesion_ids(&mut labels, &self.names);
        if let Some(offset) = self.input.label_offset.filter(|offset| *offset != 0) {
            labels.keys.shift(offset.into());
        }
        self.rule.learn_videos(&labels.keys);
        Ok(labels)
    }

    pub fn predictions(
        &mut self,
        sources: &mut [Source],
        mut labels: Option<&mut FrameTable>,
    ) -> Result<(FrameTable, Scores, Clues)> {
        let has_intervals = sources.iter().any(|source| source.roles.has_intervals());
        match &labels {
            Some(labels) => by_position::number_as_labelled(sources, &labels.keys)?,
            None if sources.iter().all(|source| source.table.is_of_arrays) => {
                by_position::number_each_file(sources)?
            }
            None => {}
        }
        if let Some(Source { table, video: Some(video), .. }) = sources.iter().find(|source| {
            labels.is_none() && !has_intervals && source.video.is_some() && source.roles.has(Role::Video)
        }) {
            let seen = format!("{} has no video column, so its name makes it the video", table.origin.name);
            self.checks.note(format!("{seen} `{video}`; --column video=NAME or --stills says otherwise"));
        }
        let has_other_labels = self.has_labels_apart;
        let class_column = top_class::class_column(&sources[0], has_other_labels);
        // A `label` of 0 and 1 is far more often the truth.
        let is_truth = |column: &usize| {
            let cells = sources[0].table.columns[*column].dictionary().values();
            sources[0].roles.get(Role::Label) == Some(*column)
                && cells.iter().all(|cell| parse_flag(cell).is_some())
        };
        let class_column = class_column
            .filter(|column| !is_truth(column))
            .map(|column| sources[0].table.headers[column].clone());
        let is_confidence = self.input.scores == Some(ScoreKind::Confidence) && !has_intervals;
        let ranks: Vec<_> = sources
            .iter_mut()
            .map(|source| top_class::ranks(source, is_confidence, has_other_labels))
            .try_collect()?;

        let spellings = self.labelled_spellings(sources, labels.as_deref());
        let chosen = sources
            .iter()
            .zip(&ranks)
            .flat_map(|(source, ranks)| top_class::chosen_classes(&source.table, ranks));
        let ranked_classes = top_class::all_classes(chosen.collect(), &spellings, &self.names, self.roles);
        let are_logits = matches!(self.input.scores, Some(ScoreKind::Logit | ScoreKind::NormalLogit));
        sources.iter().for_each(|source| self.name_family(source, &spellings, are_logits));
        let labelled: HashSet<_> =
            spellings.iter().chain(self.roles.lesion).map(|spelling| self.names.identity(spelling)).collect();
        let hints = Hints {
            kind: self.input.scores,
            are_logits,
            is_multi_label: self.is_multi_label,
            labelled: &labelled,
            names: &self.names,
            class_names: &self.input.classes,
            ranked_classes: &ranked_classes,
        };

        let (mut parts, mut all) = (Vec::new(), None::<(String, Scores)>);
        for (Source { roles, table, .. }, ranks) in sources.iter_mut().zip(&ranks) {
            ensure!(
                roles.has_intervals() == has_intervals,
                "{} has a row for each frame, and another file has intervals",
                table.origin.name
            );
            let (rows, scores);
            (rows, scores, *roles) = table.read_good_rows(self.input.on_bad_row, |table| {
                let mut roles = roles.clone();
                let (scores, predicted) = self.scores(table, &mut roles, ranks, &hints)?;
                let rows = FrameTable { predicted, ..leftovers::read_rows(table, &roles, &self.rule)? };
                if !self.has_labels_apart {
                    self.check_blank_labels(table, &roles, &rows);
                }
                Ok((rows, scores, roles))
            })?;
            let name = &table.origin.name;
            let has_half_a_key =
                roles.has(Role::Video) != roles.has(Role::Frame) && !matches!(self.rule, PathRule::Stills);
            if has_half_a_key && rows.keys.video.codes().contains(&ABSENT) {
                let lacking = if roles.has(Role::Video) { "frame" } else { "video" };
                let seen = format!("{name} has no {lacking} column, so its rows are stills");
                self.checks.note(format!("{seen}; --column {lacking}=NAME names one"));
            }
            match &mut all {
                None => all = Some((name.clone(), scores)),
                Some((first, all)) => {
                    all.append(scores, &self.names)
                        .with_context(|| format!("{first} and {name} do not go together"))?;
                }
            }
            parts.push(rows);
            // A lost row of scores loses no label, and the checks on unscored frames take it from here.
            let is_harmless = |check: &Check| labels.is_some() && check.code == Code::UnmatchedLabels;
            let checks = std::mem::take(&mut table.checks).into_iter();
            self.checks.extend(checks.map(|check| {
                if is_harmless(&check) { Check { code: Code::Input, ..check.into_note() } } else { check }
            }));
            table.columns.clear();
        }
        let (mut rows, (_, mut scores)) =
            (FrameTable::concat(parts), all.context("there is no predictions file")?);
        labels.iter_mut().for_each(|labels| labels.keys.spell_videos_as(&rows.keys.video.values()));
        if has_intervals {
            ensure!(!rows.keys.video.codes().contains(&ABSENT), "a predicted interval is in no video");
            // Only the labels tell lesions apart.
            rows.attributes.retain(|(name, _)| name != LESION_ID);
            scores = self.by_class(scores, &rows.predicted)?;
            (rows, scores) = intervals::spread(
                &rows,
                scores,
                labels.as_deref(),
                self.input.unlabelled == Unlabelled::Normal,
            )?;
        }
        let vague_score = scores.header.clone().filter(|header| simplified(header) != "plesion");
        Ok((rows, scores, Clues { vague_score, class_column, leftovers: Vec::new() }))
    }

    fn check_blank_labels(&self, table: &mut Table, roles: &Roles, rows: &FrameTable) {
        if self.input.unlabelled == Unlabelled::Normal
            || !rows.keys.last_frame.is_empty()
            || !roles.has(Role::Label)
        {
            return;
        }
        let advice = "fill in the class, remove the row, or give --unlabelled normal if it is normal";
        let blanks = rows.labels.codes().iter().filter(|code| **code == ABSENT).count();
        let check = (blanks > 0).then(|| rows.blank_labels(table, roles, "a frame", advice)).flatten();
        let found = BlankLabels { blanks, rows: rows.len(), check };
        match &self.shard {
            _ if self.has_labels_apart => table.checks.extend(found.check),
            None => table.checks.extend(found.unless_meant()),
            Some(shard) => _ = shard.blank_labels.borrow_mut().insert(table.origin.name.clone(), found),
        }
    }

    /// A table's scores, and the classes that the model chose where they count.
    fn scores(
        &self,
        table: &mut Table,
        roles: &mut Roles,
        ranks: &[Rank],
        hints: &Hints,
    ) -> Result<(Scores, Dictionary<Vec<String>>)> {
        let (scores, predicted) = if roles.has_intervals() {
            // With no other labels, those of scored intervals are their truth.
            let is_scored = has_scores(table, roles, hints);
            let label = roles.get(Role::Label).filter(|_| !is_scored || self.has_labels_apart);
            let column = roles.prediction(&table.headers).or(label);
            let predicted = column.map(|column| hard_labels::read(table, column)).transpose()?;
            roles.claim(column.as_slice(), if column == label { "label" } else { "prediction" });
            if is_scored {
                let scores = Scores::read(table, roles, ranks, hints)?.0;
                let says_the_class = scores.classes.is_empty()
                    && matches!(hints.kind, None | Some(ScoreKind::Confidence | ScoreKind::Logit));
                (scores, predicted.filter(|_| says_the_class))
            } else {
                let scores =
                    Scores { are_hard: true, is_multi_label: self.is_multi_label, ..Scores::default() };
                (
                    scores,
                    predicted.or(Some(Dictionary::repeated(vec![BINARY_LESION.to_owned()], table.len()))),
                )
            }
        } else {
            Scores::read(table, roles, ranks, hints)?
        };
        let predicted = predicted.unwrap_or_default();
        let are_decisions = scores.columns.iter().flatten().all(|score| *score == 0.0 || *score == 1.0);
        if are_decisions && !self.columns.is_chosen(Role::Prediction) && !self.columns.is_chosen(Role::Score)
        {
            let decided = |row: usize| {
                scores
                    .columns
                    .first()
                    .map_or_else(|| predicted.codes()[row] == 0, |column| column[row] == 0.0)
            };
            table.checks.extend(leftovers::check_confidence(table, roles, decided));
        }
        Ok((scores, predicted))
    }

    /// An interval that has a class and a score is a proposal for that class alone.
    fn by_class(&self, scores: Scores, predicted: &Dictionary<Vec<String>>) -> Result<Scores> {
        if scores.are_hard || !predicted.has_values() {
            return Ok(scores);
        }
        let (mut classes, mut columns) = hard_labels::to_columns(&self.with_one_spelling(predicted))?;
        let is_normal = |class: &String| !self.names.is_lesion(class) && !self.names.is_context(class);
        ensure!(
            !classes.iter().any(is_normal) || self.input.scores.is_some(),
            "a normal interval has a score, which may be the confidence in its class or the probability of a lesion; \
             give --scores confidence or --scores probability"
        );
        let lowest = if scores.are_logits { f64::MIN } else { 0.0 };
        for column in &mut columns {
            column
                .iter_mut()
                .zip(&scores.columns[0])
                .for_each(|(mark, score)| *mark = if *mark > 0.0 { *score } else { lowest });
        }
        if classes.iter().all(|class| self.names.identity(class) == "1") {
            classes = vec![BINARY_LESION.to_owned()];
        }
        Ok(Scores { classes, columns, is_multi_label: true, ..scores })
    }

    /// The classes that the labels have, where a table's columns may be named as they are.
    fn labelled_spellings(&self, sources: &[Source], labels: Option<&FrameTable>) -> Vec<String> {
        let mut spellings = labels.map(|labels| labels.labels.values().concat()).unwrap_or_default();
        for Source { roles, table, .. } in sources.iter().filter(|source| !source.roles.has(Role::Score)) {
            let own = roles
                .get(Role::Label)
                .map(|label| label_sets(&table.columns[label].dictionary(), &table.class_names));
            spellings.extend(own.into_iter().flat_map(|labels| labels.values().concat()));
        }
        let ignored = self.names.ignored();
        spellings.retain(|spelling| !Ignored(&ignored).has(spelling));
        spellings.into_iter().unique().collect()
    }

    /// Lets `prob_1` stand for the class `1`.
    fn name_family(&mut self, Source { roles, table, .. }: &Source, labelled: &[String], are_logits: bool) {
        let family = Family::find(table, roles, are_logits).columns;
        let headers = family.iter().map(|(column, _)| &table.headers[*column]).collect_vec();
        let has_header = |names: &[String]| {
            names.iter().any(|name| headers.iter().any(|header| simplified(header) == simplified(name)))
        };
        // Beside `--normal prob_1`, labels of 0 and 1 say whether there is a lesion, and are no numbers of classes.
        let are_flags = labelled.iter().all(|label| parse_flag(label).is_some());
        let is_listed = has_header(self.roles.normal) || has_header(self.roles.lesion);
        let is_labelled = |class: &str| {
            labelled.iter().any(|label| self.names.identity(label) == self.names.identity(class))
        };
        let keeps_headers = is_listed && (are_flags || !family.iter().any(|(_, class)| is_labelled(class)));
        if !(roles.has(Role::Score) || has_header(labelled) || keeps_headers) {
            headers
                .iter()
                .zip(&family)
                .for_each(|(header, (_, class))| self.names.add_synonym(header, class));
        }
    }

    /// One spelling for each predicted class. A frame with none is predicted to be normal.
    pub fn with_one_spelling(&self, predicted: &Dictionary<Vec<String>>) -> Dictionary<Vec<String>> {
        let named = predicted.values();
        let mut spellings: Vec<String> = named.concat();
        let are_flags = spellings.iter().all(|class| parse_flag(class).is_some());
        let normal = if are_flags { "0".to_owned() } else { self.roles.plain_normal() };
        spellings.push(normal.clone());
        let mut predicted = predicted.to_builder();
        let code = predicted.code(&vec![normal]);
        predicted.codes.iter_mut().filter(|old| **old == ABSENT).for_each(|old| *old = code);
        let first_spelling = |class: &String| {
            let is_same = |other: &&String| match are_flags {
                true => parse_flag(other) == parse_flag(class),
                false => self.names.identity(other) == self.names.identity(class),
            };
            spellings.iter().find(is_same).cloned()
        };
        let respelt =
            |set: &Vec<String>| Vec::from_iter(BTreeSet::from_iter(set.iter().filter_map(first_spelling)));
        // A shard keeps the classes that only other shards predict, so that all have the same columns.
        let in_whole = named.iter().filter(|_| self.shard.is_some()).map(respelt).collect_vec();
        predicted.finish().map(|set| Some(respelt(set))).sorted_keeping(|set| in_whole.contains(set))
    }
}
