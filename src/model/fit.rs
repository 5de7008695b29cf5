//! What has been fitted for a model, as it is stored: its alert rule, temperature, smoothing and OOD detectors.

use std::collections::BTreeMap;

use anyhow::Result;
use endolake_frames::classes::is_among;
use endolake_frames::{Checks, kind};
use endolake_io::text;
use endolake_lake::{Artifact, Lake};
use endolake_metrics::{AlertRule, Parts, Settings, Smoother, finding_classes};
use endolake_ood::{Detector, Kind as DetectorKind};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Model;

pub const SMOOTHER_FILE: &str = "smoother.json";

#[derive(Clone, Debug)]
pub struct Fit {
    pub artifact: Artifact,
    pub details: FitDetails,
}

/// The manifest's details.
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
    /// Describes the smoother, which is a file of the artifact.
    pub smoothing: Option<String>,
    /// The one that scores predictions.
    pub detector: Option<String>,
    pub ood_threshold: Option<f64>,
    /// Repeated with every result of the fit.
    #[serde(flatten)]
    pub checks: Checks,
}

impl FitDetails {
    /// As the table `fits` has it, where the text of the checks is `caveats`.
    pub fn row(&self) -> Value {
        let mut row = json!(self);
        row.as_object_mut()
            .into_iter()
            .for_each(|fields| fields.retain(|name, _| !["checks", "warnings"].contains(&name.as_str())));
        row["caveats"] = json!(self.checks.texts());
        row
    }

    /// The row, with the checks whole.
    pub fn to_json(&self) -> Value {
        let mut json = json!(self);
        json["caveats"] = json!(self.checks.texts());
        json
    }
}

impl Fit {
    pub fn open(artifact: Artifact) -> Result<Self> {
        Ok(Self { details: artifact.details()?, artifact })
    }

    /// The latest fit that was made for this model under its name.
    pub fn of_model(lake: &Lake, name: &str, model: &Model) -> Result<Option<Self>> {
        lake.latest_about(&model.artifact, (kind::FIT, name), |fit| fit.is_made_from(&model.artifact.id))?
            .map(Self::open)
            .transpose()
    }

    /// Those that every result of the fit repeats. `known` are left out.
    pub fn inherited_checks(&self, known: &Checks) -> Checks {
        let new = self.details.checks.iter().filter(|check| !known.contains(check));
        new.map(|check| check.clone().prefixed("in the fit, ")).collect()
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

    pub fn smoother(&self, lake: &Lake) -> Result<Option<Smoother>> {
        let read = |_| Ok(serde_json::from_slice(&lake.read_blob(&self.artifact, SMOOTHER_FILE)?)?);
        self.details.smoothing.as_ref().map(read).transpose()
    }

    /// Takes the thresholds and the parts of the alert rule that `settings` leave open.
    pub fn complete(&self, mut settings: Settings) -> Settings {
        let FitDetails { thresholds, rule, .. } = &self.details;
        if settings.threshold.is_none() {
            let mut open = thresholds.clone();
            open.retain(|class, _| settings.threshold_of(class).is_none());
            settings.thresholds.extend(open);
        }
        match rule {
            Some(rule) => settings.or_rule(rule),
            None => settings,
        }
    }

    /// A fit may have thresholds for classes that these labels do not speak of. Those that were `given` stay.
    pub fn drop_idle_thresholds(settings: &mut Settings, given: &Settings, parts: &Parts) {
        let findings = finding_classes(parts, settings);
        settings
            .thresholds
            .retain(|class, _| given.threshold_of(class).is_some() || is_among(class, &findings));
    }

    pub fn describe(&self) -> String {
        let FitDetails {
            validation_frames, goal, rule, thresholds, temperature, smoothing, detector, ..
        } = &self.details;
        let parts = [
            rule.zip(goal.as_ref()).map(|(rule, goal)| format!("alerts at {rule} ({goal})")),
            (!thresholds.is_empty())
                .then(|| format!("{} by finding", text::count(thresholds.len(), "threshold"))),
            temperature.map(|temperature| format!("temperature {temperature:.3}")),
            smoothing.as_ref().map(|smoothing| format!("smoothing over {smoothing}")),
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
