//! What a model's weights mean: its classes, its preprocessing, and the doubts about both.

use endolake_frames::classes::{largest_lesion_score, lesion_logit};
use endolake_frames::{Check, Checks, ClassRole, ClassRoles, Code};
use endolake_nn::{Architecture, Preprocessing, Weights};
use serde::{Deserialize, Serialize};
use serde_json::json;

/// The `method` of a model that came from a file.
pub const IMPORTED: &str = "imported";
/// The settings that are guessed when no configuration comes with the weights.
pub const PREPROCESSING_SETTINGS: [&str; 4] = ["size", "filter", "mean", "std"];
pub const PROOF: &str = "show with --reference that endolake gives your own code's scores";

/// Stored beside the weights, and as the manifest's details.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModelCard {
    /// Of a ResNet.
    pub depth: Option<usize>,
    /// Of any other network.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub architecture: Option<Architecture>,
    pub feature_width: usize,
    /// A hash of all but the head. Models that share it share their stored features.
    pub backbone: String,
    #[serde(flatten)]
    pub usage: Usage,
}

/// What the weights alone do not tell.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub method: String,
    pub classes: Vec<String>,
    /// The model's own files gave the order of `classes`, so no setting may change it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_own_order: bool,
    /// Those of `classes` that are no lesion.
    pub normal: Vec<String>,
    /// Those of `classes` that are neither normal nor a lesion, such as organs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub context: Vec<String>,
    /// Each output goes through a sigmoid of its own, and not all through a softmax.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub multi_label: bool,
    pub preprocessing: Preprocessing,
    /// Repeated with every result of the model.
    #[serde(flatten)]
    pub checks: Checks,
    /// The settings of its preprocessing that nobody stated.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assumed: Vec<String>,
    /// For a graph that normalises its own input: the value of a white pixel there, 1 or 255.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub input_range: Option<u8>,
    /// Its logits are only the logarithms of a graph's probabilities.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub lacks_logits: bool,
    /// What its import took from the file, such as which of several networks. Said whenever the model is used.
    #[serde(default, rename = "notes", skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

impl ModelCard {
    /// Such as `ResNet-18`, `ViT-S/14` or `ONNX`.
    pub fn network(&self) -> String {
        let resnet = Architecture::ResNet { depth: self.depth.unwrap_or_default() };
        self.architecture.as_ref().unwrap_or(&resnet).to_string()
    }
}

impl Usage {
    /// For weights of which nothing else is known.
    pub(super) fn bare(method: &str, weights: &Weights) -> Self {
        let usual = Preprocessing::default();
        let [width, height] = weights.input_size().unwrap_or(usual.framing().size);
        Self {
            method: method.to_owned(),
            classes: (0..weights.classes()).map(|index| format!("class {index}")).collect(),
            preprocessing: Preprocessing { width, height, ..usual },
            ..Self::default()
        }
    }

    /// If the graph normalises its own input and the preprocessing does too: the std that, with a mean of 0, does not.
    pub(super) fn needed_std(&self) -> Option<f32> {
        let (plain, Preprocessing { mean, std, .. }) =
            (1.0 / f32::from(self.input_range?), &self.preprocessing);
        (*mean != [0.0; 3] || std.iter().any(|std| (std / plain - 1.0).abs() > 0.01)).then_some(plain)
    }

    /// What stands for it in a fingerprint. Wording is no part of that.
    pub fn identity(&self) -> serde_json::Value {
        let mut identity = json!(self);
        identity.as_object_mut().into_iter().for_each(|fields| {
            fields.retain(|name, _| !["checks", "warnings", "notes"].contains(&name.as_str()))
        });
        identity["caveats"] = json!(self.checks.identity());
        identity
    }

    /// `None` unless the classes give a probability of a lesion: a softmax needs some that are lesions and some that are not.
    pub fn lesion_odds(&self) -> Option<LesionOdds> {
        let is_harmless = |class| self.normal.contains(class) || self.context.contains(class);
        let is_harmless: Vec<bool> = self.classes.iter().map(is_harmless).collect();
        (is_harmless.contains(&false) && (self.multi_label || is_harmless.contains(&true)))
            .then_some(LesionOdds { is_harmless, multi_label: self.multi_label })
    }
}

/// How a model's logits give the log-odds of a lesion.
#[derive(Clone)]
pub struct LesionOdds {
    /// By class.
    pub is_harmless: Vec<bool>,
    pub multi_label: bool,
}

impl LesionOdds {
    pub fn of(&self, logits: &[f64]) -> f64 {
        match self.multi_label {
            true => largest_lesion_score(logits, &self.is_harmless),
            false => lesion_logit(logits, &self.is_harmless),
        }
    }
}

pub fn classes_with_role(classes: &[String], roles: ClassRoles, role: ClassRole) -> Vec<String> {
    classes.iter().filter(|class| roles.of(class) == role).cloned().collect()
}

/// For a reason why the weights might not be read as they were trained.
pub fn unverified(seen: &str) -> Check {
    Check::block(Code::UnverifiedModel, seen, PROOF)
}
