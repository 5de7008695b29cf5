//! The samples that detectors learn from, and the loop that fits them.

use std::rc::Rc;

use anyhow::{Result, ensure};
use endolake_image::Rgb;
use endolake_io::progress::Progress;
use endolake_io::{describe_error, text};
use endolake_ood::{Detector, Fitter, GradientNetwork, Images, Kind, Matrix, Model, Need, Samples, Settings};

use super::choice::Wanted;

const TRUE_LOGITS: &str =
    "logits, which probabilities do not give back; export the values before the softmax";

pub type Stream = Box<dyn Fn(&mut dyn FnMut(&[Rgb]) -> Result<()>) -> Result<()>>;

/// What a model gives for a set of frames.
#[derive(Default)]
pub struct Outputs {
    pub features: Option<Matrix>,
    pub logits: Option<Matrix>,
    /// Indices into the model's classes. OOD frames have none.
    pub labels: Option<Vec<u32>>,
    pub images: Option<(Rc<GradientNetwork>, Stream)>,
}

impl Outputs {
    pub fn samples(&self) -> Samples<'_> {
        Samples {
            features: self.features.as_ref(),
            logits: self.logits.as_ref(),
            images: self.images.as_ref().map(|(network, batches)| Images { network, batches: &**batches }),
        }
    }
}

pub struct Study {
    pub model: Model,
    /// The logits are only logarithms of probabilities.
    pub lacks_logits: bool,
    pub train: Outputs,
    pub id_validation: Option<Outputs>,
    pub ood_validation: Option<Outputs>,
}

impl Study {
    /// Hands over each detector in turn. Returns a line for those that were skipped, by reason.
    pub fn fit_each(
        &self,
        wanted: &[Wanted],
        settings: &Settings,
        mut take: impl FnMut(&Detector) -> Result<()>,
    ) -> Result<Vec<String>> {
        let mut fitter = Fitter::new(&self.model, self.train.samples(), self.train.labels.as_deref())?;
        if let Some(id) = &self.id_validation {
            fitter =
                fitter.with_validation(id.samples(), self.ood_validation.as_ref().map(Outputs::samples))?;
        }
        let (unfit, wanted): (Vec<Wanted>, Vec<_>) =
            wanted.iter().partition(|wanted| self.lacks_logits && needs_true_logits(wanted.kind));
        if let Some(Wanted { kind, .. }) =
            unfit.iter().find(|wanted| wanted.is_named || !settings.of(wanted.kind).is_empty())
        {
            anyhow::bail!("{kind} needs {TRUE_LOGITS}");
        }
        for wanted in wanted.iter().filter(|wanted| wanted.is_named) {
            if let Some(need) = fitter.missing(wanted.kind) {
                anyhow::bail!("{} needs {need}{}", wanted.kind, remedy(need));
            }
        }

        let progress = Progress::new("fitting", wanted.len() as u64, "detectors");
        let (mut skipped, mut lacking, mut fitted) = (Vec::new(), Vec::<(Need, Vec<String>)>::new(), 0);
        for Wanted { kind, is_named } in wanted {
            let is_required = is_named || !settings.of(kind).is_empty();
            match (fitter.missing(kind).filter(|_| !is_required), || fitter.fit(kind, settings)) {
                // A model has at most one of these heads, so the lack of one is not worth a word.
                (Some(Need::ConfBranchTraining | Need::GOdinTraining), _) => {}
                (Some(need), _) => match lacking.iter_mut().find(|(other, _)| *other == need) {
                    Some((_, names)) => names.push(kind.name()),
                    None => lacking.push((need, vec![kind.name()])),
                },
                (None, fit) => match fit() {
                    Ok(detector) => {
                        take(&detector)?;
                        fitted += 1;
                    }
                    // Reading images can fail for a passing reason, which must not be stored as a result.
                    Err(error) if is_required || kind.needs_images() => return Err(error),
                    Err(error) => {
                        skipped.push(format!("skipped `{}`: {}", kind.name(), describe_error(&error)))
                    }
                },
            }
            progress.advance(1);
        }
        for (need, names) in lacking {
            skipped.push(format!("skipped {} for lack of {need}{}", text::list(names), remedy(need)));
        }
        if !unfit.is_empty() {
            let names = text::list(unfit.iter().map(|wanted| wanted.kind.name()));
            skipped.push(format!("skipped {names} for lack of {TRUE_LOGITS}"));
        }
        ensure!(fitted > 0, "no detector can be fitted: {}", skipped.join("; "));
        Ok(skipped)
    }
}

/// Probabilities have lost the offset that an image's logits share, which is all that energy measures.
fn needs_true_logits(kind: Kind) -> bool {
    let reads_logits = kind.needs().iter().any(|need| matches!(need, Need::Logits | Need::Head));
    reads_logits && !kind.needs_images() && ![Kind::Msp, Kind::Gen].contains(&kind)
}

fn remedy(need: Need) -> &'static str {
    match need {
        Need::Head => "; give it with --head",
        Need::Images => "; a pipeline file's [ood.NAME] has them, for a ResNet with a linear head",
        Need::ConfBranchTraining => " (train.output = \"confbranch\")",
        Need::GOdinTraining => " (train.output = \"g-odin\")",
        Need::Logits | Need::Features | Need::Labels => "",
    }
}

/// As in `percentile=90.0 variant=b`.
pub fn describe_settings(detector: &Detector) -> String {
    let pair = |(name, value): (&String, &serde_json::Value)| {
        format!("{name}={}", value.to_string().trim_matches('"'))
    };
    detector.settings().iter().map(pair).collect::<Vec<_>>().join(" ")
}
