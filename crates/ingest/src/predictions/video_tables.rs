//! Joins the tables of videos among the labels with the frames, and accounts for the videos that they lack.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anyhow::{Result, bail};
use endolake_frames::{ABSENT, Checks};
use endolake_io::text;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::formats::{OnBadRow, Purpose};
use crate::meaning::frame_table::FrameTable;
use crate::meaning::keys::PathRule;
use crate::meaning::label_cells::Ignored;
use crate::meaning::one_hot;
use crate::meaning::source::Source;
use crate::meaning::videos::{self, Fact};

/// Takes the tables of videos out of the labels.
///
/// A video column beside 0/1 columns may also be one-hot labels. It is that if `can_join_by_row` holds of the labels' rows.
pub fn take_from(
    labels: &mut Vec<Source>,
    can_join_by_row: impl Fn(usize) -> bool,
    are_sets: bool,
) -> Vec<Source> {
    let may_be_one_hot = can_join_by_row(labels.iter().map(|source| source.table.len()).sum());
    let is_one_hot = |Source { mut table, mut roles, .. }: Source| {
        !matches!(one_hot::read(&mut table, &mut roles, Purpose::Labels, are_sets, Ignored(&[])), Ok(None))
    };
    let is_of_videos = |source: &mut Source| {
        videos::video_column(&source.table, &source.roles).is_some()
            && !(may_be_one_hot && is_one_hot(source.clone()))
    };
    labels.extract_if(.., is_of_videos).collect()
}

/// The rows of all the tables of videos.
pub struct VideoTables {
    rows: FrameTable,
    /// For each table: the place of its location among the labels, its count of rows, and what it says of a video.
    tables: Vec<(usize, usize, Vec<String>)>,
}

/// Which videos the tables have met. Those of several shards add up.
#[derive(Default, Serialize, Deserialize)]
pub struct Coverage {
    /// By location: the error that it is if none of its videos has a frame, and `None` once one has.
    unmatched: BTreeMap<usize, Option<String>>,
    /// By column, the scored videos that have no row in a table with that column.
    lacking: BTreeMap<String, BTreeSet<String>>,
    without_patient: BTreeSet<String>,
}

impl VideoTables {
    pub fn read(
        sources: &mut [Source],
        on_bad_row: OnBadRow,
        rule: &mut PathRule,
        checks: &mut Checks,
    ) -> Result<Self> {
        let (mut parts, mut tables) = (Vec::new(), Vec::new());
        for Source { location, roles, table, .. } in sources {
            let column = videos::video_column(table, roles).expect("it was taken for a table of videos");
            let rows;
            (rows, *roles) = table.read_good_rows(on_bad_row, |table| {
                let mut roles = roles.clone();
                Ok((videos::read(table, &mut roles, column)?, roles))
            })?;
            tables.push((
                *location,
                rows.len(),
                Fact::all_of(&rows).map(|fact| fact.name().to_owned()).collect(),
            ));
            checks.append(&mut table.checks);
            parts.push(rows);
        }
        let rows = FrameTable::concat(parts);
        rule.learn_videos(&rows.keys);
        Ok(Self { rows, tables })
    }

    /// Gives the scored frames, and the labels that have no score, what the tables say of their videos.
    pub fn describe(mut self, scored: &mut FrameTable, unscored: &mut FrameTable) -> Result<Coverage> {
        if self.tables.is_empty() {
            return Ok(Coverage::default());
        }
        let [of_scored, of_unscored] = [&*scored, unscored].map(|frames| videos::of_each(frames).sorted());
        let scored_videos = of_scored.values();
        let known = scored_videos.iter().cloned().chain(of_unscored.values()).unique().collect_vec();
        self.rows.keys.spell_videos_as(&known);
        for fact in Fact::all_of(&self.rows) {
            fact.pass_on(&self.rows, scored)?;
            fact.pass_on(&self.rows, unscored)?;
        }
        scored.leftovers.extend(self.rows.leftovers.iter().cloned());

        let mut coverage = self.coverage(&known, &scored_videos);
        if self.rows.patient.has_values() {
            let rows = of_scored.codes().iter().zip(scored.patient.codes());
            let with_patient: HashSet<_> =
                rows.filter(|(_, patient)| **patient != ABSENT).map(|(video, _)| *video).dedup().collect();
            let others = (0..).zip(scored_videos).filter(|(code, _)| !with_patient.contains(code));
            coverage.without_patient = others.map(|(_, video)| video).collect();
        }
        Ok(coverage)
    }

    /// `known` has the videos with only labels too.
    fn coverage(&self, known: &[String], scored: &[String]) -> Coverage {
        let theirs = known.first().map_or("name no video".to_owned(), |video| format!("have `{video}`"));
        let known: HashSet<&str> = known.iter().map(String::as_str).collect();
        let (mut coverage, mut listed, mut start) =
            (Coverage::default(), BTreeMap::<_, HashSet<_>>::new(), 0);
        for (location, rows, facts) in &self.tables {
            let own = (start..start + rows).filter_map(|row| self.rows.keys.video.get(row)).collect_vec();
            let problem = (!own.iter().any(|video| known.contains(video))).then(|| {
                format!(
                    "no video of a table of videos has a frame: {} has `{}`, and the frames {theirs}. \
                     --column, --name-pattern and --video-pattern say where a frame's video is",
                    self.rows.origin(start),
                    own.first().unwrap_or(&"")
                )
            });
            coverage.add_problem(*location, problem);
            facts.iter().for_each(|fact| listed.entry(fact).or_default().extend(own.iter().copied()));
            start += rows;
        }
        for (fact, listed) in listed {
            let lacking = scored.iter().filter(|video| !listed.contains(video.as_str()));
            coverage.lacking.insert(fact.clone(), lacking.cloned().collect());
        }
        coverage
    }
}

impl Coverage {
    fn add_problem(&mut self, location: usize, problem: Option<String>) {
        let is_matched = problem.is_none();
        self.unmatched.entry(location).or_insert(problem).take_if(|_| is_matched);
    }

    pub fn merge(mut self, other: Self) -> Self {
        other.unmatched.into_iter().for_each(|(location, problem)| self.add_problem(location, problem));
        other
            .lacking
            .into_iter()
            .for_each(|(fact, videos)| self.lacking.entry(fact).or_default().extend(videos));
        self.without_patient.extend(other.without_patient);
        self
    }

    /// For the coverage of all the frames.
    pub fn checks(self) -> Result<Checks> {
        if let Some(problem) = self.unmatched.into_values().flatten().next() {
            bail!(problem);
        }
        let named = |videos: &BTreeSet<String>| {
            format!("{} ({})", text::count(videos.len(), "scored video"), text::list(videos))
        };
        let (mut checks, mut facts_by_videos) = (Checks::default(), BTreeMap::<_, Vec<_>>::new());
        for (fact, videos) in self.lacking.into_iter().filter(|(_, videos)| !videos.is_empty()) {
            facts_by_videos.entry(videos).or_default().push(fact);
        }
        for (videos, facts) in facts_by_videos {
            checks.note(format!(
                "the table of videos with {} has no row for {}",
                text::list(facts),
                named(&videos)
            ));
        }
        if !self.without_patient.is_empty() {
            checks.note(format!(
                "no patient is given for {}, so each counts as a patient of its own",
                named(&self.without_patient)
            ));
        }
        Ok(checks)
    }
}
