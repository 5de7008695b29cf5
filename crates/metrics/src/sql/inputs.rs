//! The three tables that an evaluation hands to the files of `sql/`.
//!
//! A file of the same name makes each from a stored evaluation, for analysts. Here numbers stand for videos, cells and
//! classes, since text would slow every window and group.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use endolake_lake::schema::ColumnType;

pub const JUDGED_FRAMES: &str = "judged_frames";
pub const FRAME_RUNS: &str = "frame_runs";
pub const JUDGED_LABELS: &str = "judged_labels";

pub fn input_schema(name: &str) -> Option<SchemaRef> {
    use DataType::{Boolean, Float64, Int64, UInt32, Utf8};
    let (required, optional) =
        (|name, kind| Field::new(name, kind, false), |name, kind| Field::new(name, kind, true));
    let fields = match name {
        JUDGED_FRAMES => vec![
            optional("video_id", DataType::Null),
            optional("labels", DataType::Null),
            optional("is_lesion", Boolean),
            optional("cell", UInt32),
            required("alert", Boolean),
            required("p_lesion", Float64),
            required("top_class", UInt32),
            required("confidence", Float64),
        ],
        FRAME_RUNS => vec![
            required("video_id", UInt32),
            required("first_frame", Int64),
            required("last_frame", Int64),
            required("n_frames", Int64),
            required("max_gap", Int64),
            required("cell", UInt32),
            optional("labels", ColumnType::TextList.data_type()),
            optional("is_lesion", Boolean),
            required("alert", Boolean),
            required("peak", Float64),
            optional("lesion_id", Utf8),
            optional("attributes", ColumnType::Map.data_type()),
            required("shown_alert", Boolean),
            required("shown_peak", Float64),
        ],
        JUDGED_LABELS => vec![
            required("video_id", UInt32),
            required("first_frame", Int64),
            required("last_frame", Int64),
            required("step", Int64),
            required("max_gap", Int64),
            required("is_lesion", Boolean),
            optional("lesion_id", Utf8),
            required("has_score", Boolean),
        ],
        _ => return None,
    };
    Some(Arc::new(Schema::new(fields)))
}
