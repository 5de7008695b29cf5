//! The report: one HTML file that needs no network.
//!
//! This module gathers a stored evaluation into JSON (`page/types.d.ts` describes it), and the
//! scripts in `page/` draw that. Nothing is measured here.

mod background;
mod cases;
mod comparison;
mod evaluation;
mod filmstrips;
mod html;
mod outdated;
mod overviews;
mod rules;
mod similar;
mod stills;
mod stored;
mod study;
mod timeline;
mod why;

use anyhow::Result;
use endolake_io::hash::sha256;
use endolake_io::{Location, describe_error, memory, text};
use endolake_lake::{Artifact, Lake};
use endolake_metrics::compare::{Comparison, Verdict};
use serde_json::{Value, json};

use self::filmstrips::Filmstrips;
pub use self::html::check_path;
use self::html::{Delivery, Kind};
pub use self::outdated::{mark_current, mark_outdated};
pub use self::overviews::{index_page, write_leaderboard};
pub use self::similar::similar_frames;
use self::stored::Stored;
pub use self::study::StudyFile;
use crate::headline::Headline;
use crate::pictures::{Drawing, Overlay, Pictures};

/// Raise it when a pipeline should draw its reports again.
const LOGIC: &str = "7";
const LARGEST_PAGE_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub name: &'a str,
    pub evaluation: &'a Artifact,
    pub verdict: &'a Verdict,
    /// With `evaluation` as its candidate.
    pub comparison: Option<&'a Comparison>,
    /// The rows of `history`, for a series of releases.
    pub history: &'a [Value],
}

impl Report<'_> {
    pub fn write(&self, lake: &Lake, location: &Location) -> Result<()> {
        html::write(location, Kind::Evaluation, || self.data(lake, Delivery::File))
    }

    /// The page that `view` serves, which asks for its frames.
    pub fn served_page(&self, lake: &Lake) -> Result<String> {
        Ok(html::page(Kind::Evaluation, Delivery::Served, self.data(lake, Delivery::Served)?))
    }

    /// Whether the file is a report of the same results.
    pub fn is_at(&self, location: &Location) -> bool {
        location
            .read(LARGEST_PAGE_BYTES)
            .is_ok_and(|page| String::from_utf8_lossy(&page).contains(&self.fingerprint()))
    }

    fn fingerprint(&self) -> String {
        let Self { name, evaluation, verdict, comparison, history } = self;
        let baseline = comparison.map(|comparison| &comparison.baseline);
        let version = [env!("CARGO_PKG_VERSION"), LOGIC];
        sha256(json!([version, name, evaluation.id, verdict, baseline, history.len()]).to_string())
    }

    fn data(&self, lake: &Lake, delivery: Delivery) -> Result<Value> {
        // The evaluation may just have ended.
        memory::give_back();
        let candidate = Stored::open(lake, self.name, self.evaluation.clone())?;
        let baseline = self
            .comparison
            .map(|comparison| comparison::complete(lake, comparison, self.evaluation))
            .transpose()?;
        let lists = cases::lists(&candidate, baseline.as_ref().map(|(_, comparison)| comparison))?;
        let sides = 1 + usize::from(baseline.is_some());
        let mut filmstrips = Filmstrips::new(cases::first_places(&lists));
        let view = candidate.view(sides, &mut filmstrips)?;

        let mut roots = vec![self.evaluation.clone()];
        let (mut verdict, mut comparison_view) = (self.verdict.clone(), Value::Null);
        if let Some((baseline, comparison)) = &baseline {
            comparison_view = comparison::view(comparison, baseline.view(sides, &mut filmstrips)?);
            roots.push(baseline.artifact.clone());
        }

        // A comparison shows the baseline's pictures where the candidate has none.
        let sources = [Some(&candidate), baseline.as_ref().map(|(baseline, _)| baseline)];
        let pictured = sources.into_iter().flatten().find(|side| Pictures::exist(&side.artifact));
        let mut pictures = json!({"of_videos": {}, "stills": []});
        let source = pictured.map(|side| Pictures::of(lake, &side.artifact)).transpose()?;
        if let Some(source) = &source {
            let mut failures = Vec::new();
            let can_draw_heat_maps = Overlay::can_draw_heat_maps(&candidate.artifact);
            let has_heat_maps =
                can_draw_heat_maps && candidate.summary.settings.heat_maps && delivery == Delivery::File;
            let overlay = &mut Overlay::new(
                lake,
                &candidate.artifact,
                if has_heat_maps { Drawing::HeatMaps } else { Drawing::Boxes },
            )?;
            pictures["has_boxes"] = overlay.has_boxes(lake)?.into();
            pictures["has_heat_maps"] =
                (has_heat_maps || (can_draw_heat_maps && delivery == Delivery::Served)).into();
            pictures["stills"] = stills::worst(&candidate, source, overlay, &mut failures)?.into();
            if delivery == Delivery::File {
                pictures["of_videos"] = filmstrips.thumbnails(lake, source, overlay, &mut failures)?;
            }
            // The frames may have moved since, and the rest of the report does not need them.
            if let Some(error) = failures.first() {
                let files = text::count(failures.len(), "file");
                verdict.checks.note(format!(
                    "the pictures of {files} are missing; for the first, {}",
                    describe_error(error)
                ));
            }
        }
        let mut data = json!({
            "headline": Headline::new(&candidate.summary, self.verdict),
            "evaluation": view,
            "comparison": comparison_view,
            "lists": cases::pack(&lists)?,
            "pictures": pictures,
            "why": why::view(&candidate, self.evaluation, source.as_ref())?,
            "pictures_from": pictured.map(Stored::reference),
            "training": background::training(lake, self.evaluation)?,
            "ood": background::ood(lake, self.evaluation)?,
            "audits": background::audits(lake, self.evaluation)?,
            "provenance": background::provenance(lake, roots)?,
            "history": self.history,
            "fingerprint": self.fingerprint(),
        });
        verdict.add_to(&mut data);
        Ok(data)
    }
}

/// One video's timeline as JSON, with a score for every frame.
pub fn exact_timeline(lake: &Lake, evaluation: &Artifact, video: &str) -> Result<String> {
    Ok(timeline::of_one_video(&Stored::open(lake, "", evaluation.clone())?, video)?.to_string())
}
