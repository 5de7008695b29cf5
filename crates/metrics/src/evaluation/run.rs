//! Runs an evaluation's tasks in turn, here or on a cluster.

use anyhow::Result;
use endolake_io::memory;
use endolake_lake::{Draft, SharedDraft, StoredFile};
use itertools::Itertools;

use super::result::Evaluation;
use super::tasks::{Conclude, Measure, Merge, Pieces};
use crate::boxes::{AddPeaks, Locate, PictureSizes};
use crate::checks::check_classes;
use crate::parts::{Account, Asking, Changing, HashVideos, Parts, WorkOrder};
use crate::selection::{KeepSplit, KeepVideos};
use crate::settings::Settings;
use crate::slices;
use crate::study::{Clusters, Study, Wanted};
use crate::summary::{Opening, Summary};

/// Frames with no labels at all are valid: they give alerts, and no metrics.
pub fn evaluate(parts: &Parts, settings: &Settings) -> Result<Summary> {
    check_classes(&parts.overview, settings.roles())?;
    evaluate_unchecked(parts, settings)
}

/// For frames whose classes are known to be right.
pub fn evaluate_unchecked(parts: &Parts, settings: &Settings) -> Result<Summary> {
    summarise(parts, Study::new(&parts.overview, settings, Wanted::Summary)?, None)
}

/// Writes every table. The summary that it returns is for the manifest, and lacks the groups.
pub fn evaluate_and_store(parts: &Parts, settings: &Settings, draft: &mut Draft) -> Result<Summary> {
    check_classes(&parts.overview, settings.roles())?;
    let study = Study::new(&parts.overview, settings, Wanted::Tables)?;
    let mut summary = summarise(parts, study.clone(), Some(draft))?;
    if let Some((search, examples)) = slices::search(parts, &study)? {
        draft.write_rows("weak_slices", &search.slices)?;
        draft.write_rows("slice_frames", examples)?;
        summary.slice_search = Some(search);
    }
    Ok(summary)
}

pub fn summarise(parts: &Parts, study: Study, draft: Option<&mut Draft>) -> Result<Summary> {
    let (opening, shared) = (Opening::new(parts, &study), draft.as_deref().map(Draft::share));
    let (pieces, of_parts) = measure_and_merge(parts, study, shared.as_ref())?;
    let (summary, of_totals) = parts.workspace.run_one(Conclude { pieces, opening, draft: shared })?;
    if let Some(draft) = draft {
        draft.adopt([of_parts, of_totals].concat());
    }
    Ok(summary)
}

/// With every draw, for a caller that takes differences.
pub fn judge(parts: &Parts, settings: &Settings, wanted: Wanted) -> Result<Evaluation> {
    let (pieces, _) = measure_and_merge(parts, Study::new(&parts.overview, settings, wanted)?, None)?;
    pieces.gather(&parts.workspace.scratch)
}

fn measure_and_merge(
    parts: &Parts,
    study: Study,
    draft: Option<&SharedDraft>,
) -> Result<(Pieces, Vec<StoredFile>)> {
    let clusters = Clusters::new(&parts.overview);
    let measures = parts.with_rows().map(|(part, videos, stills)| Measure {
        study: study.clone(),
        part: part.clone(),
        clusters: clusters.of_part(videos, stills),
        draft: draft.cloned(),
    });
    let merge = |problem| Merge { study: study.clone(), problem, states: Vec::new(), traces: Vec::new() };
    let (mut merges, mut tallies, mut files) =
        (study.problems().cloned().map(merge).collect_vec(), Vec::new(), Vec::new());
    for ((part, ..), measured) in parts.with_rows().zip(parts.workspace.run(measures.collect())?) {
        for (merge, (state, trace)) in merges.iter_mut().zip(measured.states) {
            merge.states.push(state);
            merge.traces.push((part.clone(), trace));
        }
        tallies.push(measured.tally);
        files.extend(measured.files);
    }
    if draft.is_some() {
        memory::give_back();
    }
    Ok((Pieces { estimates: parts.workspace.run(merges)?, study, tallies }, files))
}

/// Does an executor's task. `None` if it is none of this crate's.
pub fn fulfil(order: &WorkOrder) -> Option<Result<()>> {
    let kinds = [
        WorkOrder::fulfil::<Measure>,
        WorkOrder::fulfil::<Merge>,
        WorkOrder::fulfil::<Conclude>,
        WorkOrder::fulfil::<Changing<Account>>,
        WorkOrder::fulfil::<Changing<Locate>>,
        WorkOrder::fulfil::<Changing<PictureSizes>>,
        WorkOrder::fulfil::<Changing<AddPeaks>>,
        WorkOrder::fulfil::<Changing<KeepSplit>>,
        WorkOrder::fulfil::<Changing<KeepVideos>>,
        WorkOrder::fulfil::<Asking<HashVideos>>,
        slices::fulfil,
    ];
    kinds.iter().find_map(|fulfil| fulfil(order))
}
