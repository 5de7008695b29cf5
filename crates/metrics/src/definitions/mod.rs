//! Every metric by name. `metric` says what one is, and `catalog` lists them all.

mod catalog;
mod formulas;
mod metric;
mod scale;
mod segment;

use std::borrow::Cow;
use std::sync::LazyLock;

use endolake_frames::Scope;

pub use self::metric::{Definition, FROC_RATES, MACRO_PREFIX};
pub(crate) use self::metric::{Formula, Model, PARTS_OF_VIDEOS, Subject};
pub use self::scale::{Better, Section, Unit};
pub use self::segment::{SEGMENT_METRICS, SegmentKind, SegmentMetric, segment_metric_index};
use crate::measure::Sum;

pub fn definition(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name == name)
}

/// That of the catalog, or else one that can show any metric of the user's own.
pub fn definition_or_own(name: &str) -> Cow<'static, Definition> {
    definition(name).map_or_else(|| Cow::Owned(Definition::own(name, Better::Neither, 0)), Cow::Borrowed)
}

/// The means over findings come last.
pub static DEFINITIONS: LazyLock<Vec<Definition>> = LazyLock::new(catalog::definitions);

impl Definition {
    /// The metric itself, or the one that it is the mean of.
    pub(crate) fn base(&self) -> &Self {
        match self.formula {
            Formula::Macro(index) => &DEFINITIONS[index],
            _ => self,
        }
    }

    /// The least and the most that it can be.
    pub(crate) fn range(&self) -> [f64; 2] {
        let base = self.base();
        match (base.segment_metric(), base.name.as_str(), base.unit) {
            (Some(metric), ..) => SEGMENT_METRICS[metric].range.unwrap_or([0.0, f64::INFINITY]),
            _ if base.is_own() => [f64::NEG_INFINITY, f64::INFINITY],
            (_, "tji_pooled", _) => [0.0, 1000.0],
            (_, "mcc" | "uec", _) => [-1.0, 1.0],
            (_, "nll" | "false_boxes_per_frame", _) | (.., Unit::Count | Unit::Rate) => [0.0, f64::INFINITY],
            (.., Unit::Share) => [0.0, 1.0],
        }
    }

    /// Whether it counts labels that have no score, which says more of the data than of the model.
    pub(crate) fn counts_unscored(&self) -> bool {
        matches!(self.base().formula, Formula::UnscoredLesions | Formula::Unscored(_))
    }

    /// Whether a sample of whole lesions and of a few normal frames gives about what all frames would. It has too
    /// many lesions for a precision, and too little of each video for a burden or a worst case. The frames that are
    /// not of one finding are half other lesions there.
    pub(crate) fn suits_a_sample(&self, is_of_finding: bool) -> bool {
        let base = self.base();
        let is_of_lesions = ["lesion_sensitivity", "recall", "tji_pooled"].contains(&base.name.as_str())
            || (matches!(base.formula, Formula::Mean(_)) && base.rests_on == [Sum::LesionSegments]);
        let weighs_each_truth = ["specificity", "auroc", "balanced_accuracy", "multiclass_balanced_accuracy"];
        is_of_lesions
            || (!is_of_finding && !self.is_macro() && weighs_each_truth.contains(&base.name.as_str()))
    }

    /// Whether it is a mean over classes, in which a rare one counts as much as a common one.
    pub(crate) fn weighs_classes_alike(&self) -> bool {
        self.is_macro() || self.name == "multiclass_balanced_accuracy"
    }

    /// Whether a check that is limited to some gates blocks one on this metric.
    pub(crate) fn is_in(&self, scope: Scope) -> bool {
        let base = self.base();
        let is_of_false_events = base.subject == Subject::FalseAlarms
            || matches!(base.formula, Formula::Froc(_) | Formula::PatientAuroc);
        match scope {
            // Nobody knows what a query of the user's own rests on.
            _ if base.is_own() => true,
            Scope::All => true,
            Scope::Lesions => {
                let is_ranking = matches!(base.formula, Formula::Auroc | Formula::Auprc);
                (base.needs_lesions() && !is_ranking)
                    || base.counts_unscored()
                    || ["lesions", "f1", "patient_npv"].contains(&base.name.as_str())
            }
            Scope::FalseEvents => is_of_false_events,
            Scope::Precision => {
                let is_named =
                    |word: &str| ["fp", "false", "precision", "f1", "ap", "accuracy"].contains(&word);
                is_of_false_events || base.name.split('_').any(is_named)
            }
            Scope::Burden => {
                is_of_false_events
                    || base.rests_on.contains(&Sum::ScoredVideos)
                    || base.name.starts_with(catalog::IN_TOP)
            }
        }
    }
}
