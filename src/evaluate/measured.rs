//! One pass over the frames: alerts, the queries' sums and segments, and the ranking.
//! Every metric, group and draw is then worked out from these.

use anyhow::{Result, bail, ensure};

use super::alerts::Timeline;
use super::bootstrap::Draws;
use super::cells::Cells;
use super::groups::{self, Attribute};
use super::multiclass::Multiclass;
use super::queries::{self, Engine};
use super::ranking::Ranking;
use super::segments::Tally;
use super::settings::Settings;
use super::sums::{FrameSums, TopClassSums};
use crate::scored::Scored;

pub struct Measured<'a> {
    pub scored: &'a Scored,
    /// As used, with every default spelled out.
    pub settings: Settings,
    pub timeline: Timeline<'a>,
    pub alerts: Vec<bool>,
    pub attributes: Vec<Attribute<'a>>,
    pub cells: Cells,
    pub multiclass: Option<Multiclass<'a>>,
    pub engine: Engine,
    pub segments: Vec<Tally>,
    /// By cell.
    pub frame_sums: Vec<Vec<FrameSums>>,
    /// By cell.
    pub top_class_sums: Vec<Vec<TopClassSums>>,
    pub ranking: Ranking,
    pub draws: Option<Draws>,
}

impl<'a> Measured<'a> {
    pub fn new(scored: &'a Scored, settings: &Settings, engine: &Engine) -> Result<Self> {
        let mut settings = settings.as_used()?;
        check_scores(scored, &settings)?;
        settings.by = groups::resolve_names(scored, &settings.by)?;
        let attributes = groups::attributes(scored, &settings.by)?;

        let timeline = Timeline::new(scored, settings.max_gap);
        let rule = settings.rule();
        let (alerts, cells) = rayon::join(
            || timeline.alerts(&timeline.smooth(rule.window), &rule, settings.abstain),
            || Cells::new(scored, &timeline, &settings.normal, &attributes),
        );
        let mut measured = Self {
            draws: Draws::new(cells.clusters, settings.bootstrap, settings.seed)?,
            multiclass: Multiclass::new(scored, &cells),
            engine: engine.clone(),
            segments: Vec::new(),
            frame_sums: Vec::new(),
            top_class_sums: Vec::new(),
            ranking: Ranking::default(),
            scored,
            settings,
            timeline,
            alerts,
            attributes,
            cells,
        };

        let scores = scored.lesion_logit.as_ref().unwrap_or(&scored.p_lesion);
        let (results, ranking) = rayon::join(
            || measured.query([queries::SEGMENTS, queries::FRAME_SUMS, queries::TOP_CLASS_SUMS]),
            || Ranking::new(&measured.cells, |row| scores[row]),
        );
        let ([segments, frame_sums, top_class_sums], cells) = (results?, measured.cells.cells.len());
        measured.segments = measured.place_segments(&segments)?;
        measured.frame_sums = FrameSums::by_cell(&frame_sums, cells)?;
        measured.top_class_sums = TopClassSums::by_cell(&top_class_sums, cells)?;
        Ok(Self { ranking, ..measured })
    }

    pub fn has_labels(&self) -> bool {
        !self.cells.cells.is_empty()
    }
}

pub fn check_scores(scored: &Scored, settings: &Settings) -> Result<()> {
    ensure!(!scored.p_lesion.is_empty(), "there are no scored frames to evaluate");
    if let Some(row) = scored.p_lesion.iter().position(|p| !(0.0..=1.0).contains(p)) {
        bail!(
            "frame `{}` has the score {}, which is no probability",
            scored.frame_key(row),
            scored.p_lesion[row]
        );
    }
    ensure!(
        settings.abstain.is_none() || scored.is_ood.is_some(),
        "`abstain` needs frames flagged as out of distribution: a column `is_ood`, or a model with a fitted detector"
    );
    Ok(())
}
