//! Numbers that describe a frame's picture, whatever its label and its score.

use std::collections::BTreeMap;

use arrow::array::{Array, AsArray, Float32Array, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float32Type};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Descriptor {
    Brightness,
    Sharpness,
    Glare,
    /// The number of the cluster that its features fall into.
    FeatureCluster,
    /// The share of lesions among the labelled frames with the most similar features.
    SimilarLesionShare,
}

impl Descriptor {
    pub const ALL: [Self; 5] =
        [Self::Brightness, Self::Sharpness, Self::Glare, Self::FeatureCluster, Self::SimilarLesionShare];
    pub const OF_QUALITY: [Self; 3] = [Self::Brightness, Self::Sharpness, Self::Glare];

    /// That of its column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Brightness => "brightness",
            Self::Sharpness => "sharpness",
            Self::Glare => "glare",
            Self::FeatureCluster => "feature_cluster",
            Self::SimilarLesionShare => "similar_lesion_share",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|descriptor| descriptor.name() == name)
    }
}

/// A column for each descriptor that some frame has. It holds NaN where a frame has no value.
pub type Descriptors = BTreeMap<Descriptor, Vec<f32>>;

/// With NULL in place of NaN.
pub fn descriptor_array(values: &[f32]) -> Float32Array {
    values.iter().map(|value| (!value.is_nan()).then_some(*value)).collect()
}

/// Gathers descriptors from batches, any of which may lack a column.
#[derive(Default)]
pub struct DescriptorsBuilder {
    columns: Descriptors,
    rows: usize,
}

impl DescriptorsBuilder {
    pub fn append(&mut self, batch: &RecordBatch) -> Result<(), ArrowError> {
        for descriptor in Descriptor::ALL {
            let given = batch.column_by_name(descriptor.name());
            if let Some(given) = given.filter(|given| given.null_count() < given.len()) {
                let (given, column) =
                    (cast(given, &DataType::Float32)?, self.columns.entry(descriptor).or_default());
                column.resize(self.rows, f32::NAN);
                column.extend(
                    given.as_primitive::<Float32Type>().iter().map(|value| value.unwrap_or(f32::NAN)),
                );
            }
        }
        self.rows += batch.num_rows();
        Ok(())
    }

    pub fn finish(mut self) -> Descriptors {
        self.columns.values_mut().for_each(|column| column.resize(self.rows, f32::NAN));
        self.columns
    }
}
