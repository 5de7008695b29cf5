//! What a cluster's executor does with a task: inference, or a step of an evaluation.

use std::sync::Arc;

use anyhow::Context;
use endolake_cluster::Worker;
use endolake_metrics::parts::{Asking, Changing, WorkOrder};

use crate::evaluate::LookForSigns;
use crate::fit::{Adjustment, HashScores};
use crate::infer::{self, Compute, DropClassScores, FindUnits, ReadUnits};
use crate::neighbours::{DescribeBlock, DrawSample};
use crate::prediction_files::{ListFiles, PlanShards, ReadShard, ReadWhole};

/// `own` chooses its devices, of which there are `devices`.
pub fn worker(own: Compute, devices: usize) -> Worker {
    let infer = infer::worker(own, devices);
    Arc::new(move |task| {
        let Ok(order) = serde_json::from_str::<WorkOrder>(task) else { return infer(task) };
        let kinds = [
            endolake_metrics::fulfil,
            WorkOrder::fulfil::<ListFiles>,
            WorkOrder::fulfil::<PlanShards>,
            WorkOrder::fulfil::<ReadShard>,
            WorkOrder::fulfil::<ReadWhole>,
            WorkOrder::fulfil::<FindUnits>,
            WorkOrder::fulfil::<ReadUnits>,
            WorkOrder::fulfil::<DrawSample>,
            WorkOrder::fulfil::<DescribeBlock>,
            WorkOrder::fulfil::<Changing<Adjustment>>,
            WorkOrder::fulfil::<Changing<DropClassScores>>,
            WorkOrder::fulfil::<Asking<HashScores>>,
            WorkOrder::fulfil::<Asking<LookForSigns>>,
        ];
        kinds
            .iter()
            .find_map(|fulfil| fulfil(&order))
            .context("the executor does not know this task; give it the client's version")?
    })
}
