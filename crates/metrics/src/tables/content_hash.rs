//! The identity of scored frames that come from outside the lake.

use arrow::datatypes::ToByteSlice;
use endolake_frames::{ClassScores, Scored};
use endolake_io::hash::sha256;
use rayon::prelude::*;
use serde_json::json;

/// Pieces of this size are hashed side by side.
const PIECE_BYTES: usize = 4 << 20;

/// Changes whenever anything that an evaluation stores would.
pub fn content_hash(scored: &Scored) -> String {
    // With no `..`, a new field cannot be forgotten.
    let Scored {
        video,
        frame_number,
        still_keys,
        patient,
        labels,
        p_lesion,
        lesion_logit,
        class_scores,
        raw,
        has_hard_labels,
        were_float32: _,
        ood_score,
        is_ood,
        attributes,
        unscored,
        checks,
    } = scored;
    let floats = |values: Option<&Vec<f64>>| values.map(|values| hash_column(values.to_byte_slice()));
    let attributes: Vec<_> = attributes
        .iter()
        .map(|(name, column)| json!([name, column.values(), hash_column(column.codes().to_byte_slice())]))
        .collect();
    let is_ood = is_ood
        .as_ref()
        .map(|flags| hash_column(&flags.iter().map(|&flag| u8::from(flag)).collect::<Vec<_>>()));
    let by_class = |scores: &Option<ClassScores>| {
        scores.as_ref().map(|ClassScores { classes, columns, is_multi_label }| {
            json!([
                classes,
                is_multi_label,
                columns.iter().map(|column| floats(Some(column))).collect::<Vec<_>>()
            ])
        })
    };
    let parts = json!({
        "video": [video.values(), hash_column(video.codes().to_byte_slice())],
        "frame_number": hash_column(frame_number.to_byte_slice()),
        "still_keys": still_keys,
        "patient": [patient.values(), hash_column(patient.codes().to_byte_slice())],
        "labels": [labels.values(), hash_column(labels.codes().to_byte_slice())],
        "p_lesion": floats(Some(p_lesion)),
        "lesion_logit": floats(lesion_logit.as_ref()),
        "class_scores": by_class(class_scores),
        "raw": raw.as_ref().map(|raw| json!([floats(Some(&raw.p_lesion)), by_class(&raw.class_scores)])),
        "has_hard_labels": has_hard_labels,
        "unscored": unscored,
        "ood_score": floats(ood_score.as_ref()),
        "is_ood": is_ood,
        "attributes": attributes,
        "checks": checks.identity(),
    });
    sha256(parts.to_string())
}

fn hash_column(bytes: &[u8]) -> Vec<String> {
    bytes.par_chunks(PIECE_BYTES).map(sha256).collect()
}
