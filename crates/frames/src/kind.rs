//! The kinds of artifact. Their names are part of the stored format.

use endolake_lake::Kind;

pub const DATASET: Kind = Kind("dataset");
/// The hashes of a dataset's source files.
pub const LISTING: Kind = Kind("listing");
/// Which dataset came of some files and settings.
pub const READING: Kind = Kind("reading");
pub const AUDIT: Kind = Kind("audit");
pub const MODEL: Kind = Kind("model");
pub const CHECKPOINT: Kind = Kind("checkpoint");
pub const FIT: Kind = Kind("fit");
/// The network's output for one unit of work.
pub const FEATURES: Kind = Kind("features");
/// One unit's features turned into logits, probabilities and OOD scores.
pub const SCORES: Kind = Kind("scores");
pub const PREDICTIONS: Kind = Kind("predictions");
/// For each frame of a dataset, the cluster of its features and the labels of the frames that are like it.
pub const NEIGHBOURS: Kind = Kind("neighbours");
/// Where a model's heat maps peak, on the frames that have true boxes.
pub const HEAT_MAP_PEAKS: Kind = Kind("peaks");
pub const EVALUATION: Kind = Kind("evaluation");
pub const COMPARISON: Kind = Kind("comparison");
/// What gates and checks made of an evaluation.
pub const VERDICT: Kind = Kind("verdict");
/// Whether a model gave the scores that its owner's code gives.
pub const REFERENCE: Kind = Kind("reference");
/// The verdicts on a series of releases so far.
pub const HISTORY: Kind = Kind("history");
pub const OOD: Kind = Kind("ood");
pub const RUN: Kind = Kind("run");
