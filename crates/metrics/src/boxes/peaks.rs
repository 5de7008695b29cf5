//! Gives a classifier's frames their true boxes, and the points at which its heat maps peak.

use std::collections::BTreeMap;

use anyhow::Result;
use endolake_frames::{BoxKind, BoxesBuilder, FrameBox, Rectangle};
use serde::{Deserialize, Serialize};

use crate::parts::{Change, Contents, Edits};

/// By frame key, each box or peak with its class. The peak of any lesion has the class `lesion`.
pub type Peaks = BTreeMap<String, Vec<(BoxKind, String, Rectangle)>>;

#[derive(Clone, Serialize, Deserialize)]
pub struct AddPeaks(pub Peaks);

impl Change for AddPeaks {
    const NAME: &str = "Adding the peaks of the heat maps";
    type Output = ();

    fn apply(&self, (mut scored, missing): Contents) -> Result<(Contents, ())> {
        let mut boxes = BoxesBuilder::with_capacity(0);
        for row in 0..scored.len() {
            for (kind, class, rectangle) in self.0.get(&scored.frame_key(row)).into_iter().flatten() {
                let class = boxes.class(class);
                boxes.push(FrameBox::new(*kind, class, *rectangle));
            }
            boxes.end_frame();
        }
        scored.boxes = Some(boxes.finish());
        Ok(((scored, missing), ()))
    }

    fn edits(&self) -> Edits {
        Edits::LabelsAndAttributes
    }
}
