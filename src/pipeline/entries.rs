//! A pipeline that has been read, and its entries.

use std::collections::HashMap;

use endolake_frames::Code;
use endolake_ingest::DatasetSettings;
use endolake_io::Location;
use endolake_metrics::compare::{Gate, LabelsOf};
use endolake_metrics::{Selection, Settings};

use super::grid::Arrival;
use super::named::Named;
use super::ood::OodEntry;
use super::predictions::PredictionsEntry;
use crate::fit::FitSettings;
use crate::infer::Compute;
use crate::model::ModelSource;
use crate::stress::StressPlan;
use crate::train::TrainSettings;

pub struct Pipeline {
    pub(super) file_name: String,
    pub compute: Compute,
    pub(super) datasets: Named<DatasetSettings>,
    pub(super) models: Named<ModelEntry>,
    pub(super) ood: Named<OodEntry>,
    pub(super) evaluations: Named<EvaluationEntry>,
    pub(super) releases: HashMap<(String, String), Vec<Arrival>>,
}

#[derive(Clone)]
pub struct ModelEntry {
    pub source: ModelSource,
    /// What `train` and `fit` learn from.
    pub dataset: Option<String>,
    pub train: Option<TrainSettings>,
    pub fit: Option<FitSettings>,
    /// What its owner's code predicts for a few frames.
    pub reference: Option<Location>,
}

/// What an evaluation judges.
#[derive(Clone)]
pub enum Subject {
    Model(ModelOnData),
    /// For each fold, the model that has not seen it.
    Folds(Vec<ModelOnData>),
    /// The mean of these evaluations.
    Repeats(Vec<String>),
    Files(Box<PredictionsEntry>),
}

#[derive(Clone, PartialEq)]
pub struct ModelOnData {
    pub model: String,
    /// The model's own when left out.
    pub dataset: Option<String>,
}

/// What `delta.` and `drift.` gates compare with.
#[derive(Clone, PartialEq)]
pub enum Baseline {
    /// In a series, both the last release that passed and the first that did.
    NotNamed,
    LastPassed,
    /// An evaluation of the file, or else of the lake.
    Named(String),
    /// This is the release that the series names, so it is judged on its own gates alone.
    Itself,
}

#[derive(Clone)]
pub struct EvaluationEntry {
    pub subject: Subject,
    pub selection: Selection,
    pub baseline: Baseline,
    pub labels_of: Option<LabelsOf>,
    /// The name under which the verdicts on successive releases are kept.
    pub series: Option<String>,
    pub gates: Vec<Gate>,
    pub stress: Option<StressPlan>,
    pub report: Option<Location>,
    pub settings: Settings,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Section {
    Datasets,
    Models,
}

impl Pipeline {
    /// The releases that an entry stands for or depends on.
    pub(super) fn releases_of(&self, section: &str, name: &str) -> &[Arrival] {
        self.releases.get(&(section.to_owned(), name.to_owned())).map_or(&[], Vec::as_slice)
    }

    pub(super) fn members_of(&self, series: &str) -> impl Iterator<Item = &(String, EvaluationEntry)> {
        self.evaluations.iter().filter(move |(_, entry)| entry.series.as_deref() == Some(series))
    }

    /// Adds to every evaluation's `accept`.
    pub fn accept(&mut self, codes: &[Code]) {
        self.evaluations.iter_mut().for_each(|(_, entry)| entry.settings.accept.extend(codes));
    }

    /// Leaves out what comes after a section.
    pub fn stop_after(&mut self, section: Section) {
        self.evaluations.clear();
        self.ood.clear();
        if section == Section::Datasets {
            self.models.clear();
        }
    }
}
