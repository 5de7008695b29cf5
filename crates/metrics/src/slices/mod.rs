//! Weak slices: kinds of frames on which the model makes markedly more mistakes. They are searched for on half of the
//! patients and confirmed on the others, so that the search cannot vouch for itself.

mod conditions;
mod confirmation;
mod counts;
mod examples;
mod shortlist;
#[cfg(test)]
mod tests;
mod walk;

use anyhow::Result;
use itertools::Itertools;
use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_chacha::ChaCha8Rng;
use serde::{Deserialize, Serialize};

use self::conditions::{Condition, SurveyColumns, conditions_of};
use self::confirmation::{Confirmed, CountByPatient, Counted};
use self::counts::FEWEST_CONFIRMING;
use self::examples::{Example, FindExamples, most_confident};
use self::shortlist::{CountEverySlice, shortlist};
use self::walk::{Walking, walk_parts};
use crate::parts::{Asking, Parts, WorkOrder};
use crate::study::{Study, Wanted};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SliceSearch {
    /// Those that were searched.
    pub columns: Vec<String>,
    pub slices: Vec<WeakSlice>,
}

/// A row of the table `weak_slices`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WeakSlice {
    pub rank: usize,
    pub slice: String,
    pub is_lesion: bool,
    pub predicate: String,
    pub frames: usize,
    pub mistakes: usize,
    pub clusters: usize,
    /// These are on the confirming half alone.
    pub error_rate: f64,
    pub low: f64,
    pub high: f64,
    pub other_error_rate: f64,
}

/// `None` if there is no column to search, or too few patients to confirm anything.
pub fn search(parts: &Parts, study: &Study) -> Result<Option<(SliceSearch, Vec<Example>)>> {
    if !study.has_labels || !study.any_lesion.judges_lesions() || study.clusters < 2 * FEWEST_CONFIRMING {
        return Ok(None);
    }
    let conditions = conditions_of(parts, study.settings().roles())?;
    if conditions.is_empty() {
        return Ok(None);
    }
    // The walks need no groups, whose columns would only cut the runs short.
    let study = &Study { grouped_columns: Vec::new(), wanted: Wanted::Summary, ..study.clone() };
    let mut discovers = (0..study.clusters).map(|cluster| cluster % 2 == 1).collect_vec();
    discovers.shuffle(&mut ChaCha8Rng::seed_from_u64(study.settings().seed));

    let slices = shortlist(walk_parts(parts, study, &conditions, CountEverySlice(discovers.clone()))?);
    let (mut confirmed, mut examples) = (Vec::new(), Vec::new());
    if !slices.is_empty() {
        let cells = walk_parts(parts, study, &conditions, CountByPatient(slices.clone()))?.concat();
        confirmed = Counted { slices: &slices, discovers: &discovers, cells }.confirmed();
    }
    if !confirmed.is_empty() {
        let finder = FindExamples(confirmed.iter().map(|own| own.slice).collect());
        examples =
            most_confident(walk_parts(parts, study, &conditions, finder)?.into_iter().flatten().collect());
    }
    let row = |(rank, confirmed)| WeakSlice::new(rank, confirmed, &conditions, study.settings().tail());
    let columns =
        conditions.iter().map(|condition| condition.source.name().to_owned()).sorted().dedup().collect();
    Ok(Some((SliceSearch { columns, slices: (1..).zip(confirmed).map(row).collect() }, examples)))
}

impl WeakSlice {
    fn new(
        rank: usize,
        Confirmed { slice, on_all, on_confirming }: Confirmed,
        conditions: &[Condition],
        tail: f64,
    ) -> Self {
        let own = || {
            slice.conditions.iter().filter_map(|number| conditions.get(usize::from(number.checked_sub(1)?)))
        };
        let truth = if slice.is_lesion { "is_lesion" } else { "NOT is_lesion" };
        let ([all, _], [inside, rest], [low, high]) =
            (on_all.totals(), on_confirming.totals(), on_confirming.interval(tail));
        Self {
            rank,
            slice: own().join(" and "),
            is_lesion: slice.is_lesion,
            predicate: format!("{truth} AND {}", own().map(Condition::as_sql).join(" AND ")),
            frames: all.frames,
            mistakes: all.mistakes,
            clusters: on_all.clusters()[0],
            error_rate: inside.rate(),
            low,
            high,
            other_error_rate: rest.rate(),
        }
    }
}

/// Does an executor's task. `None` if it is none of the search's.
pub fn fulfil(order: &WorkOrder) -> Option<Result<()>> {
    let kinds = [
        WorkOrder::fulfil::<Asking<SurveyColumns>>,
        WorkOrder::fulfil::<Walking<CountEverySlice>>,
        WorkOrder::fulfil::<Walking<CountByPatient>>,
        WorkOrder::fulfil::<Walking<FindExamples>>,
    ];
    kinds.iter().find_map(|fulfil| fulfil(order))
}
