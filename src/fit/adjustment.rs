//! What a fit does to the scores of each part.

use std::collections::BTreeSet;

use anyhow::Result;
use endolake_frames::Frame;
use endolake_metrics::parts::{Change, Contents, Edits};
use endolake_metrics::{Parts, Settings, Smoother};
use serde::{Deserialize, Serialize};

use super::temperature;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Adjustment {
    /// Only the classes' roles count.
    pub settings: Settings,
    pub temperature: Option<f64>,
    pub smoother: Option<Smoother>,
    /// The videos and the stills that the fit learnt from. One file often has their labels too, which are not due a score.
    pub learnt_from: [BTreeSet<String>; 2],
}

impl Adjustment {
    pub fn smoothing(smoother: Smoother, settings: &Settings) -> Self {
        Self { smoother: Some(smoother), settings: settings.clone(), ..Self::default() }
    }

    pub fn apply_to(self, mut parts: Parts) -> Result<Parts> {
        parts
            .checks
            .extend(self.smoother.as_ref().and_then(|smoother| smoother.note_on_step(&parts.overview)));
        Ok(parts.change(self)?.0)
    }
}

impl Change for Adjustment {
    const NAME: &str = "Applying the fit";
    type Output = ();

    fn apply(&self, (mut scored, mut missing): Contents) -> Result<(Contents, ())> {
        if let Some(temperature) = self.temperature {
            temperature::apply(&mut scored, temperature, self.settings.roles())?;
        }
        self.smoother.iter().try_for_each(|smoother| smoother.apply(&mut scored, &self.settings))?;
        let [videos, stills] = &self.learnt_from;
        let is_learnt = |frame: &Frame| {
            frame
                .video_id
                .as_ref()
                .map_or_else(|| stills.contains(&frame.frame_key), |video| videos.contains(video))
        };
        missing.labels.retain(|label| !is_learnt(&label.about));
        Ok(((scored, missing), ()))
    }

    fn edits(&self) -> Edits {
        if self.temperature.is_some() || self.smoother.is_some() { Edits::Scores } else { Edits::Nothing }
    }
}
