//! An evaluation's settings: the flags of `eval`, and the keys of `[evaluations.NAME]`.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use endolake_frames::classes::same_class;
use endolake_frames::{ClassRoles, Code, Silence};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::rule::AlertRule;

pub const DEFAULT_DRAWS: usize = 1000;
/// The attribute with the fold in which a frame was scored.
pub const FOLD: &str = "fold";
pub const DEFAULT_CONFIDENCE: f64 = 0.95;
const DEFAULT_THRESHOLD: f64 = 0.5;
const DEFAULT_MIN_SEGMENT: usize = 30;
/// As in REAL-Colon.
const DEFAULT_MIN_IOU: f64 = 0.2;
const DEFAULT_BINS: usize = 15;
const DEFAULT_CONTEXT: u32 = 5;
const DEFAULT_READING_RATE: f64 = 10.0;
const MOST_DRAWS: usize = 20_000;
const MOST_BINS: usize = 1000;
const LONGEST_WINDOW: usize = 1000;

#[derive(Clone, Debug, PartialEq, clap::Args, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[group(skip)]
pub struct Settings {
    /// One flag gives this and the next; see [`Self::set_threshold`].
    #[arg(skip)]
    pub threshold: Option<f64>,
    /// By class.
    #[arg(skip)]
    pub thresholds: BTreeMap<String, f64>,
    /// Average the probability over this many frames, looking backwards [default: 1]
    #[arg(long, value_name = "FRAMES", help_heading = "Alerts")]
    pub window: Option<usize>,
    /// Show an alert from this many frames in a row [default: 1]
    #[arg(long, value_name = "FRAMES", help_heading = "Alerts")]
    pub min_run: Option<usize>,
    /// Keep an alert on until the probability falls below this [default: the threshold]
    #[arg(long, value_name = "P", help_heading = "Alerts")]
    pub off_threshold: Option<f64>,
    /// First take the median probability of this odd count of frames around each one. Looks ahead
    #[arg(long, value_name = "FRAMES", help_heading = "Alerts")]
    pub median: Option<usize>,
    /// Fill gaps of up to this many frames between alerts. Looks ahead
    #[arg(long, value_name = "FRAMES", help_heading = "Alerts")]
    pub close_gaps: Option<usize>,
    /// Then drop events of fewer frames than this. Looks ahead
    #[arg(long, value_name = "FRAMES", help_heading = "Alerts")]
    pub min_event: Option<usize>,
    /// What frames flagged as out of distribution do
    #[arg(long, value_enum, help_heading = "Alerts")]
    pub abstain: Option<Abstain>,

    /// A class that is no lesion; repeat for more [default: classes that start with "normal"]
    #[arg(long, value_name = "CLASS", help_heading = "Classes")]
    pub normal: Vec<String>,
    /// Only these classes are lesions, and the others are context; repeat for more. `none` gives class metrics alone
    #[arg(long, value_name = "CLASS", help_heading = "Classes")]
    pub lesion: Vec<String>,
    /// Each class has a score of its own, from a sigmoid, and a frame may have several classes
    #[arg(long, help_heading = "Classes")]
    pub multi_label: bool,

    /// Runs of lesion frames with at most this many frames between them are one lesion
    #[arg(long, value_name = "FRAMES", default_value_t, help_heading = "Lesions and events")]
    pub lesion_gap: u32,
    /// An alert this near to a lesion finds it, and is not false
    #[arg(long, value_name = "FRAMES", default_value_t, help_heading = "Lesions and events")]
    pub tolerance: u32,
    /// A detector's box is in the right place from this intersection over union with a true box [default: 0.2]
    #[arg(long, value_name = "IOU", help_heading = "Lesions and events")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_iou: Option<f64>,
    /// For a model in the lake: work out where it looks, for `pointing_accuracy` and the report's pictures
    #[arg(long, help_heading = "Lesions and events")]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub heat_maps: bool,
    /// What becomes of labels with no score [default: a scored video's lesions are missed, and skipped frames and videos keep the gates from passing]
    #[arg(long, value_enum, help_heading = "Lesions and events")]
    pub unscored: Option<UnscoredLesions>,
    /// Frames that a reader looks at before and after an alert
    #[arg(long, value_name = "FRAMES", default_value_t = DEFAULT_CONTEXT, help_heading = "Lesions and events")]
    pub context: u32,
    /// Frames that a reader looks at in a second
    #[arg(long, value_name = "RATE", default_value_t = DEFAULT_READING_RATE, help_heading = "Lesions and events")]
    pub reading_rate: f64,

    /// Shorter segments are stored, but left out of means and tails
    #[arg(long, value_name = "FRAMES", default_value_t = DEFAULT_MIN_SEGMENT, help_heading = "Metrics")]
    pub min_segment: usize,
    /// A larger step between frame numbers ends a segment; `auto` is each video's most common step
    #[arg(long, value_name = "N|none|auto", default_value_t, help_heading = "Metrics")]
    pub max_gap: MaxGap,
    /// Frames captured a second, for rates per hour. A column `capture_rate` gives a video its own
    #[arg(long, value_name = "RATE", help_heading = "Metrics")]
    pub capture_rate: Option<f64>,
    /// Bins of the calibration error
    #[arg(long, value_name = "N", default_value_t = DEFAULT_BINS, help_heading = "Metrics")]
    pub bins: usize,
    /// What the jitter's count of changes is divided by
    #[arg(long, value_enum, default_value_t, help_heading = "Metrics")]
    pub tji_denominator: TjiDenominator,
    /// Also give every metric for each value of this column, each `finding` or each `length` of lesion. `site,finding`
    /// crosses two, and `age:40:60` or `age/10` bins numbers. Repeat for more
    #[arg(long, value_name = "COLUMN", help_heading = "Metrics")]
    pub by: Vec<String>,
    /// The user's own metrics, each with its query; see [`Self::add_metric`].
    #[arg(skip)]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub metrics: BTreeMap<String, String>,
    /// The level of the intervals
    #[arg(long, value_name = "LEVEL", default_value_t = DEFAULT_CONFIDENCE, help_heading = "Metrics")]
    pub confidence: f64,
    /// Draws behind the intervals; 0 turns them off
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DRAWS, help_heading = "Metrics")]
    pub bootstrap: usize,
    /// Seed of the draws
    #[arg(long, value_name = "N", default_value_t, help_heading = "Metrics")]
    pub seed: u64,
    /// Let the gates pass though the check with this code is open. The verdict shows it. Repeat for more
    #[arg(long, value_name = "CODE", value_delimiter = ',', help_heading = "Verdict")]
    #[serde(skip_serializing)]
    pub accept: Vec<Code>,
    /// The one part of `accept` that changes the figures, and so the one that is stored with them.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub accepts_partial_videos: bool,
    /// `by` has `finding` only for a gate on every finding, which does not ask for the context classes.
    #[arg(skip)]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub skips_context: bool,
    /// Where the scores come from a model for each fold, the rule that was fitted with it.
    #[arg(skip)]
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub fold_rules: BTreeMap<String, FoldRule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FoldRule {
    pub rule: AlertRule,
    /// By class.
    pub thresholds: BTreeMap<String, f64>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threshold: None,
            thresholds: BTreeMap::new(),
            window: None,
            min_run: None,
            off_threshold: None,
            median: None,
            close_gaps: None,
            min_event: None,
            abstain: None,
            normal: Vec::new(),
            lesion: Vec::new(),
            multi_label: false,
            lesion_gap: 0,
            tolerance: 0,
            min_iou: None,
            heat_maps: false,
            unscored: None,
            context: DEFAULT_CONTEXT,
            reading_rate: DEFAULT_READING_RATE,
            min_segment: DEFAULT_MIN_SEGMENT,
            max_gap: MaxGap::default(),
            capture_rate: None,
            bins: DEFAULT_BINS,
            tji_denominator: TjiDenominator::default(),
            by: Vec::new(),
            metrics: BTreeMap::new(),
            confidence: DEFAULT_CONFIDENCE,
            bootstrap: DEFAULT_DRAWS,
            seed: 0,
            accept: Vec::new(),
            accepts_partial_videos: false,
            skips_context: false,
            fold_rules: BTreeMap::new(),
        }
    }
}

impl Settings {
    /// Refuses values that are wrong whatever the data.
    pub fn check(&self) -> Result<()> {
        let rule = self.rule();
        for (name, value) in [("threshold", rule.threshold), ("off_threshold", rule.off_threshold)] {
            ensure!((0.0..=1.0).contains(&value), "`{name}` is a probability from 0 to 1, not {value}");
        }
        for (class, value) in &self.thresholds {
            ensure!(
                (0.0..=1.0).contains(value),
                "the threshold of `{class}` is a probability from 0 to 1, not {value}"
            );
            let spellings = self.thresholds.keys().filter(|other| same_class(other, class));
            ensure!(spellings.count() == 1, "`{class}` has two thresholds");
        }
        // A threshold that is not set may yet be fitted.
        ensure!(
            self.threshold.is_none() || rule.off_threshold <= rule.threshold,
            "`off_threshold` {} cannot be above `threshold` {}",
            rule.off_threshold,
            rule.threshold
        );
        let counts = [
            ("window", rule.window, 1, LONGEST_WINDOW),
            ("min_run", rule.min_run, 1, i32::MAX as usize),
            ("median", rule.median, 1, LONGEST_WINDOW),
            ("close_gaps", rule.close_gaps, 0, i32::MAX as usize),
            ("min_event", rule.min_event, 1, i32::MAX as usize),
            ("min_segment", self.min_segment, 0, i32::MAX as usize),
            ("bins", self.bins, 1, MOST_BINS),
            ("bootstrap", self.bootstrap, 0, MOST_DRAWS),
        ];
        for (name, value, least, most) in counts {
            ensure!(value >= least, "`{name}` is at least {least}, not {value}");
            ensure!(value <= most, "`{name}` is at most {most}, not {value}");
        }
        ensure!(
            rule.median % 2 == 1,
            "`median` is centred, so it takes an odd count of frames, not {}",
            rule.median
        );
        for (name, rate) in [("capture_rate", self.capture_rate), ("reading_rate", Some(self.reading_rate))] {
            if let Some(rate) = rate {
                ensure!(
                    (1e-6..=1e6).contains(&rate),
                    "`{name}` is a positive count of frames a second, not {rate}"
                );
            }
        }
        ensure!(
            (0.5..=0.999).contains(&self.confidence),
            "`confidence` is a level from 0.5 to 0.999, such as 0.95, not {}",
            self.confidence
        );
        ensure!(
            self.min_iou() > 0.0 && self.min_iou() <= 1.0,
            "`min_iou` is above 0 and at most 1, not {}",
            self.min_iou()
        );
        self.roles().check()
    }

    pub fn min_iou(&self) -> f64 {
        self.min_iou.unwrap_or(DEFAULT_MIN_IOU)
    }

    /// The chance outside each end of an interval.
    pub(crate) fn tail(&self) -> f64 {
        (1.0 - self.confidence) / 2.0
    }

    /// These settings with the rule of one fold.
    pub(crate) fn of_fold(&self, FoldRule { rule, thresholds }: &FoldRule) -> Self {
        let Self { abstain, normal, lesion, multi_label, .. } = self.clone();
        Self { abstain, normal, lesion, multi_label, thresholds: thresholds.clone(), ..Self::default() }
            .or_rule(rule)
    }

    pub fn roles(&self) -> ClassRoles<'_> {
        ClassRoles { normal: &self.normal, lesion: &self.lesion }
    }

    pub fn silence(&self) -> Silence {
        if self.unscored == Some(UnscoredLesions::Missed) { Silence::Skipped } else { Silence::Nothing }
    }

    /// Whether a lesion with no scored frame is among those that sensitivity is taken over.
    pub fn counts_unscored_lesions(&self) -> bool {
        self.unscored != Some(UnscoredLesions::Apart)
    }

    /// These settings with another model's way to alert, and with its classes.
    pub fn for_model_of(&self, other: &Self) -> Self {
        let Self {
            threshold,
            thresholds,
            window,
            min_run,
            off_threshold,
            median,
            close_gaps,
            min_event,
            abstain,
            normal,
            lesion,
            multi_label,
            fold_rules,
            ..
        } = other.clone();
        Self {
            threshold,
            thresholds,
            window,
            min_run,
            off_threshold,
            median,
            close_gaps,
            min_event,
            abstain,
            normal,
            lesion,
            multi_label,
            fold_rules,
            ..self.clone()
        }
    }

    /// Takes `P`, or `CLASS=P`.
    pub fn set_threshold(&mut self, text: &str) -> Result<()> {
        let (class, value) =
            text.rsplit_once('=').map_or((None, text), |(class, value)| (Some(class), value));
        let Ok(value) = value.trim().parse() else {
            bail!("`threshold` is a probability such as 0.8, or CLASS=0.8, not `{text}`");
        };
        let earlier = match class {
            Some(class) => self.thresholds.insert(class.trim().to_owned(), value),
            None => self.threshold.replace(value),
        };
        ensure!(earlier.is_none(), "`threshold` is given twice, the second time as `{text}`");
        Ok(())
    }

    pub fn threshold_of(&self, class: &str) -> Option<f64> {
        self.thresholds.iter().find(|(other, _)| same_class(other, class)).map(|(_, threshold)| *threshold)
    }

    /// The alert rule at a class's own threshold. The off threshold keeps its proportion to it.
    pub fn rule_of(&self, class: &str) -> AlertRule {
        let common = self.rule();
        let Some(threshold) = self.threshold_of(class) else { return common };
        let has_hysteresis = common.off_threshold < common.threshold;
        let off_share = if has_hysteresis { common.off_threshold / common.threshold } else { 1.0 };
        AlertRule { threshold, off_threshold: threshold * off_share, ..common }
    }

    /// The alert rule, with defaults for the parts that are not set.
    pub fn rule(&self) -> AlertRule {
        let threshold = self.threshold.unwrap_or(DEFAULT_THRESHOLD);
        AlertRule {
            threshold,
            off_threshold: self.off_threshold.unwrap_or(threshold),
            window: self.window.unwrap_or(1),
            min_run: self.min_run.unwrap_or(1),
            median: self.median.unwrap_or(1),
            close_gaps: self.close_gaps.unwrap_or(0),
            min_event: self.min_event.unwrap_or(1),
        }
    }

    /// Takes the parts of the rule that are not set from `rule`.
    pub fn or_rule(mut self, rule: &AlertRule) -> Self {
        // An off threshold belongs to the threshold that it was fitted with.
        if self.threshold.is_none() {
            self.threshold = Some(rule.threshold);
            self.off_threshold.get_or_insert(rule.off_threshold);
        }
        self.window.get_or_insert(rule.window);
        self.min_run.get_or_insert(rule.min_run);
        self.median.get_or_insert(rule.median);
        self.close_gaps.get_or_insert(rule.close_gaps);
        self.min_event.get_or_insert(rule.min_event);
        self
    }

    /// These settings with every default spelled out, checked.
    pub fn as_used(&self) -> Result<Self> {
        let rule = self.rule();
        let mut used = self.clone().or_rule(&rule);
        used.off_threshold = Some(rule.off_threshold);
        used.check()?;
        used.accepts_partial_videos |= used.accept.contains(&Code::PartialVideos);
        // A part of the rule that does nothing is not spelled out.
        used.median.take_if(|frames| *frames == 1);
        used.close_gaps.take_if(|frames| *frames == 0);
        used.min_event.take_if(|frames| *frames == 1);
        Ok(used)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Abstain {
    /// They never alert
    Suppress,
    /// They always alert
    Review,
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnscoredLesions {
    /// A lesion with no scored frame counts only in `unscored_lesions`
    Apart,
    /// Skipped frames do not alert, and every lesion of a video with no score is missed
    Missed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TjiDenominator {
    /// Pairs of neighbours: one fewer than the frames
    #[default]
    Pairs,
    /// Frames
    Frames,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum MaxGap {
    /// Each video's most common step.
    #[default]
    Auto,
    /// No gap ends a segment.
    Unlimited,
    Frames(i64),
}

impl MaxGap {
    /// For a video whose most common step is `step`.
    pub(crate) fn frames(self, step: i64) -> i64 {
        match self {
            Self::Auto => step,
            Self::Unlimited => i64::MAX,
            Self::Frames(frames) => frames,
        }
    }
}

impl FromStr for MaxGap {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        Ok(match (text.trim().to_lowercase().as_str(), text.trim().parse()) {
            ("auto", _) => Self::Auto,
            ("none", _) => Self::Unlimited,
            (_, Ok(frames @ 1..)) => Self::Frames(frames),
            _ => bail!("`max_gap` is a step of 1 or more frames, `none` or `auto`, not `{text}`"),
        })
    }
}

impl fmt::Display for MaxGap {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Auto => out.write_str("auto"),
            Self::Unlimited => out.write_str("none"),
            Self::Frames(frames) => frames.fmt(out),
        }
    }
}

impl Serialize for MaxGap {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Frames(frames) => out.serialize_i64(*frames),
            word => out.collect_str(word),
        }
    }
}

impl<'de> Deserialize<'de> for MaxGap {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        parse_value(input)
    }
}

/// Reads text or a number as its flag would be read.
pub fn parse_value<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err = anyhow::Error>,
{
    let text = match serde_json::Value::deserialize(input)? {
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(serde::de::Error::custom)
}
