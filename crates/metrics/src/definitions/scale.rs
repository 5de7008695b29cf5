//! How a metric's values are read: their section, their unit, and which way is better.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Better {
    Higher,
    Lower,
    /// The metric describes the data, not the model.
    Neither,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    Count,
    /// Around 0 to 1.
    Share,
    Rate,
}

/// The heading that a metric stands under, in the order in which a reader needs them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    Patients,
    Lesions,
    Events,
    Stability,
    Burden,
    Frames,
    Boxes,
    HeatMaps,
    Calibration,
    Classes,
    Own,
    Findings,
    Input,
}

impl Section {
    pub fn title(self) -> &'static str {
        match self {
            Self::Patients => "Patients",
            Self::Own => "Your own metrics",
            Self::Lesions => "Lesions",
            Self::Events => "Events",
            Self::Stability => "Stability",
            Self::Burden => "Burden",
            Self::Frames => "Frames",
            Self::Boxes => "Boxes",
            Self::HeatMaps => "Where the model looks",
            Self::Calibration => "Calibration",
            Self::Classes => "The most probable class",
            Self::Findings => "Means over the findings",
            Self::Input => "What was judged",
        }
    }
}
