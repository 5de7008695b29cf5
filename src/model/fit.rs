//! What has been fitted for a model, as it is stored: its alert rule, temperature and OOD detectors.

use std::collections::BTreeMap;

use anyhow::Result;
use endolake_frames::kind;
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::AlertRule;
use endolake_ood::{Detector, Kind as DetectorKind};
use serde::{Deserialize, Serialize};

use super::Model;

#[derive(Clone, Debug)]
pub struct Fit {
    pub artifact: Artifact,
    pub details: FitDetails,
}

/// The manifest's details, and but for `thresholds` the row of `fits`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FitDetails {
    pub validation_frames: usize,
    pub goal: Option<String>,
    #[serde(flatten)]
    pub rule: Option<AlertRule>,
    /// By class, where each finding has its own.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub thresholds: BTreeMap<String, f64>,
    pub temperature: Option<f64>,
    /// The one that scores predictions.
    pub detector: Option<String>,
    pub ood_threshold: Option<f64>,
    /// Leaks in the dataset, repeated with every result of the fit.
    pub caveats: Vec<String>,
}

impl Fit {
    pub fn open(artifact: Artifact) -> Result<Self> {
        Ok(Self { details: artifact.details()?, artifact })
    }

    /// The latest fit that was made for this model under its name.
    pub fn of_model(lake: &Lake, name: &str, model: &Model) -> Result<Option<Self>> {
        lake.latest_made_from(kind::FIT, name, &model.artifact.id)?.map(Self::open).transpose()
    }

    /// The checksums of the files of the detector that scores predictions.
    pub fn detector_checksums(&self) -> Option<String> {
        let names = detector_file_names(self.details.detector.as_ref()?.parse().ok()?);
        Some(names.iter().flat_map(|name| self.artifact.files_of(name)).map(|file| &*file.sha256).collect())
    }

    pub fn detector(&self, lake: &Lake) -> Result<Option<Detector>> {
        let Some(name) = &self.details.detector else { return Ok(None) };
        let [json, safetensors] =
            detector_file_names(name.parse()?).map(|file| lake.read_blob(&self.artifact, &file));
        Detector::load(&json?, &safetensors?).map(Some)
    }

    pub fn describe(&self) -> String {
        let FitDetails { validation_frames, goal, rule, thresholds, temperature, detector, .. } =
            &self.details;
        let parts = [
            rule.zip(goal.as_ref()).map(|(rule, goal)| format!("alerts at {rule} ({goal})")),
            (!thresholds.is_empty())
                .then(|| format!("{} by finding", text::count(thresholds.len(), "threshold"))),
            temperature.map(|temperature| format!("temperature {temperature:.3}")),
            detector.as_ref().map(|detector| format!("OOD by {detector}")),
            Some(format!("from {}", text::count(*validation_frames, "validation frame"))),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }
}

/// The description and the arrays of a stored detector.
pub fn detector_file_names(kind: DetectorKind) -> [String; 2] {
    ["json", "safetensors"].map(|extension| format!("{}.{extension}", kind.name().replace('+', "p")))
}
