//! What a clinical lead decides from, in words and figures. The terminal, Markdown, Python and the page only draw it.

mod figure;
mod findings;
mod remarks;
mod stress;

use endolake_frames::classes::{BINARY_LESION, BINARY_NORMAL};
use endolake_metrics::compare::Verdict;
use endolake_metrics::{ClassesByRole, Metric, Section, Summary};
use serde::Serialize;

pub use self::figure::Figure;
pub use self::findings::Findings;
use self::remarks::Remark;
pub use self::stress::StressTable;

#[derive(Serialize)]
pub struct Headline {
    /// As in `FAIL: 1 of 3 gates failed`.
    pub verdict: String,
    /// A sentence for each of the lesions, the normal classes and the context.
    pub roles: Vec<String>,
    /// What the figures are about, as in `73 of 332 lesions found, in 3 labelled videos`.
    pub lead: Option<String>,
    pub figures: Vec<Figure>,
    pub remarks: Vec<Remark>,
    pub findings: Option<Findings>,
}

impl Headline {
    pub fn new(summary: &Summary, verdict: &Verdict) -> Self {
        let (metrics, has_lesions) = (&summary.metrics, summary.settings.roles().has_lesions());
        let judges_lesions = has_lesions && Metric::count(metrics, "videos") > 0;
        let (lead, names) = if judges_lesions {
            let lead = match Metric::count(metrics, "lesions") {
                0 => "There are no lesions to find".to_owned(),
                1 => format!("{} lesion found", Figure::lesions_found(metrics).shown),
                _ => format!("{} lesions found", Figure::lesions_found(metrics).shown),
            };
            (
                format!("{lead}, {}", summary.basis()),
                &[
                    "lesion_sensitivity",
                    "patient_sensitivity",
                    "false_events_per_video",
                    "reading_minutes",
                    "review_fraction",
                ][..],
            )
        } else if has_lesions {
            (
                format!("{} lesion frames found", Figure::frames_found(metrics).shown),
                &["recall", "specificity", "precision", "auroc"][..],
            )
        } else {
            (
                Section::Classes.title().to_owned(),
                &["multiclass_accuracy", "macro_f1", "class_changes", "edit_score"][..],
            )
        };
        let of_places: &[&str] = match summary.settings.min_iou {
            Some(_) => &["box_ap_50"],
            None if summary.settings.heat_maps => &["pointing_accuracy", "pointing_chance"],
            None => &[],
        };
        let is_judged = !metrics.is_empty();
        Self {
            verdict: verdict.headline(),
            roles: roles(&summary.roles),
            lead: is_judged.then_some(lead),
            figures: names
                .iter()
                .chain(of_places)
                .filter(|_| is_judged)
                .map(|name| Figure::of(metrics, name))
                .collect(),
            remarks: if is_judged { remarks::remarks(summary, judges_lesions) } else { Vec::new() },
            findings: Findings::of(summary, judges_lesions),
        }
    }
}

fn roles(ClassesByRole { lesion, normal, context }: &ClassesByRole) -> Vec<String> {
    let roles =
        [("Lesions", lesion, BINARY_LESION), ("Normal", normal, BINARY_NORMAL), ("Context", context, "")];
    // Labels of 0 and 1 have no names to tell.
    let named =
        roles.into_iter().filter(|(_, classes, own_name)| classes.iter().any(|class| class != own_name));
    named.map(|(role, classes, _)| format!("{role}: {}.", classes.join(", "))).collect()
}
