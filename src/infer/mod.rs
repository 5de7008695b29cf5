//! Batched inference. The network runs once for each video and backbone ([`features`]); logits,
//! probabilities and OOD scores are then worked out from the stored features ([`Scorer`]).

mod compute;
mod decoding;
mod features;
mod feed;
mod join;
mod named;
mod neighbourhoods;
mod pending;
mod predictions;
mod reference;
mod scorer;
mod shard;
mod tasks;
mod worker;

pub use self::compute::Compute;
pub use self::features::{Features, feature_values, features, stored_features};
pub use self::feed::quality_columns;
pub use self::join::{DropClassScores, FindUnits, ReadUnits, drop_other_classes, labelled_scores};
pub use self::named::{infer_named, stored_predictions};
pub use self::neighbourhoods::{Neighbourhoods, ROWS_OF_A_BLOCK};
pub use self::pending::PendingFeatures;
pub use self::predictions::{note_on, precision_of, predict};
pub use self::reference::verify;
pub use self::scorer::Scorer;
pub use self::shard::Shard;
pub use self::worker::worker;

const LOGIC: &str = "1";
