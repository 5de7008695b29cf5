//! The three kinds of task in an evaluation. They hand each other only what lies in the scratch space.

use std::mem;

use anyhow::Result;
use endolake_lake::{Kept, Scratch, SharedDraft, StoredFile};
use itertools::Itertools;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::result::Evaluation;
use crate::estimate::{Estimates, Sources};
use crate::judged::JudgedFrames;
use crate::measure::{Measurements, parameters, with_inputs};
use crate::parts::{Part, Task};
use crate::schemas::TABLES;
use crate::state::{ProblemState, Tally, Trace};
use crate::study::{Clusters, Problem, Study};
use crate::summary::{Opening, Summary};
use crate::tables::{PartTables, own_totals, write_totals};

/// Judges one part under every problem, and writes its rows of the large tables.
#[derive(Serialize, Deserialize)]
pub struct Measure {
    pub study: Study,
    pub part: Part,
    pub clusters: Clusters,
    pub draft: Option<SharedDraft>,
}

#[derive(Serialize, Deserialize)]
pub struct Measured {
    /// By problem.
    pub states: Vec<(Kept<ProblemState>, Kept<Trace>)>,
    pub tally: Kept<Tally>,
    pub files: Vec<StoredFile>,
}

impl Task for Measure {
    const NAME: &str = "Measuring the videos";
    type Output = Measured;

    fn run(self, scratch: &Scratch) -> Result<Measured> {
        let (study, contents) = (&self.study, self.part.load(scratch)?);
        let frames = JudgedFrames::new(&contents.0, study, &self.clusters)?;
        let measure = |frames: &JudgedFrames| {
            let parameters = parameters(frames)?;
            let mut results = with_inputs(frames, &parameters)?;
            let mut measurements = Measurements::new(frames, &mut results)?;
            measurements.own_totals = own_totals(frames, &measurements, &mut results)?;
            let boxes = mem::take(&mut measurements.boxes.ranking);
            let (state, trace) =
                (ProblemState::new(frames, &measurements, boxes), Trace::new(frames, &measurements));
            let (state_bytes, trace_bytes) = (state.bytes(), trace.bytes());
            let tally = frames
                .problem
                .finding
                .is_none()
                .then(|| Tally::new(frames, &measurements, &mut results))
                .transpose()?;
            let tables = self
                .draft
                .is_some()
                .then(|| PartTables::new(frames, &measurements, &mut results))
                .transpose()?;
            anyhow::Ok((
                (scratch.keep(state, state_bytes)?, scratch.keep(trace, trace_bytes)?),
                (tally, tables),
            ))
        };
        let (states, (tallies, tables)): (Vec<_>, (Vec<_>, Vec<_>)) = {
            let of_findings =
                study.problems_of_findings.par_iter().map(|problem| measure(&frames.of_finding(problem)));
            let any_lesion = measure(&frames)?;
            [any_lesion].into_iter().chain(of_findings.collect::<Result<Vec<_>>>()?).unzip()
        };
        let tally = tallies.into_iter().flatten().next().unwrap_or_default();
        let write = |draft: &SharedDraft| {
            draft.write(&TABLES, |draft| PartTables::write(tables.into_iter().flatten(), &frames, draft))
        };
        let (files, bytes) =
            (self.draft.as_ref().map(write).transpose()?.unwrap_or_default().1, tally.bytes());
        Ok(Measured { states, tally: scratch.keep(tally, bytes)?, files })
    }
}

/// Merges one problem's states, and ranks its scores.
#[derive(Serialize, Deserialize)]
pub struct Merge {
    pub study: Study,
    pub problem: Problem,

    /// These two are by part.
    pub states: Vec<Kept<ProblemState>>,
    pub traces: Vec<(Part, Kept<Trace>)>,
}

impl Task for Merge {
    const NAME: &str = "Ranking the scores";
    type Output = Kept<Estimates>;

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        let state =
            ProblemState::merge(&self.study, self.states.into_iter().map(|state| state.take(scratch)))?;
        let sources = Sources { parts: &self.traces, state: &state, scratch };
        let estimates = Estimates::new(&self.study, &self.problem, &sources)?;
        let bytes = estimates.bytes();
        scratch.keep(estimates, bytes)
    }
}

/// An evaluation whose pieces still lie in the scratch space.
#[derive(Serialize, Deserialize)]
pub struct Pieces {
    pub study: Study,
    /// By part.
    pub tallies: Vec<Kept<Tally>>,
    /// By problem.
    pub estimates: Vec<Kept<Estimates>>,
}

impl Pieces {
    pub fn gather(self, scratch: &Scratch) -> Result<Evaluation> {
        let mut tally = Tally::default();
        for of_part in self.tallies {
            tally.add(of_part.take(scratch)?);
        }
        let estimates = self.estimates.into_iter().map(|estimates| estimates.take(scratch)).try_collect()?;
        Ok(Evaluation::new(self.study, tally, estimates))
    }
}

/// Gives the summary, and writes the small tables. The draws and the states never reach a cluster's client.
#[derive(Serialize, Deserialize)]
pub struct Conclude {
    pub pieces: Pieces,
    pub opening: Opening,
    pub draft: Option<SharedDraft>,
}

impl Task for Conclude {
    const NAME: &str = "Concluding the evaluation";
    type Output = (Summary, Vec<StoredFile>);

    fn run(self, scratch: &Scratch) -> Result<Self::Output> {
        let evaluation = self.pieces.gather(scratch)?;
        let summary = self.opening.complete(&evaluation);
        let Some(draft) = self.draft else { return Ok((summary, Vec::new())) };
        let ((), files) = draft.write(&TABLES, |draft| write_totals(&evaluation, &summary, draft))?;
        // The table `metrics` has the groups, of which there may be very many.
        Ok((Summary { groups: Vec::new(), ..summary }, files))
    }
}
