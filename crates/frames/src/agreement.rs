//! How far several readers agree, and how many of them make a lesion.

use std::fmt;

use endolake_io::text;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Readers {
    Any,
    /// At least half, so that a tie hides no lesion
    Majority,
    All,
}

impl Readers {
    pub fn carries(self, marks: usize, readers: usize) -> bool {
        match self {
            _ if marks == 0 => false,
            Self::Any => true,
            Self::Majority => 2 * marks >= readers,
            Self::All => marks == readers,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agreement {
    /// The column that names the readers. Empty where each file is a reader's.
    pub column: String,
    pub rule: Option<Readers>,
    /// The most that one frame has.
    pub readers: usize,
    /// Those with two readers or more.
    pub frames: u64,
    /// Those in which the readers do not name the same lesions.
    pub disputed_frames: u64,
    /// Fleiss' kappa, for a lesion against none. `None` unless the labels have frames that all call normal, and lesions.
    pub kappa: Option<f64>,
    #[serde(skip)]
    sums: Sums,
}

#[derive(Clone, Debug, Default, PartialEq)]
struct Sums {
    agreeing_shares: f64,
    marks: f64,
    votes: f64,
    has_normal_frames: bool,
}

impl Agreement {
    pub fn new(column: &str, rule: Option<Readers>) -> Self {
        Self { column: column.to_owned(), rule, ..Self::default() }
    }

    /// Adds frames in which `marks` of the `readers` see a lesion.
    pub fn add(&mut self, marks: usize, readers: usize, is_disputed: bool, frames: u64) {
        if readers < 2 {
            return;
        }
        self.readers = self.readers.max(readers);
        self.frames = self.frames.saturating_add(frames);
        self.disputed_frames = self.disputed_frames.saturating_add(if is_disputed { frames } else { 0 });
        let (sums, weight, pairs) =
            (&mut self.sums, frames as f64, |count: usize| (count * count.saturating_sub(1)) as f64);
        sums.agreeing_shares += weight * (pairs(marks) + pairs(readers - marks)) / pairs(readers);
        sums.marks += weight * marks as f64;
        sums.votes += weight * readers as f64;
        sums.has_normal_frames |= marks == 0;
        let share = sums.marks / sums.votes;
        let by_chance = share.powi(2) + (1.0 - share).powi(2);
        let kappa = (sums.agreeing_shares / self.frames as f64 - by_chance) / (1.0 - by_chance);
        self.kappa = (sums.has_normal_frames && sums.marks > 0.0).then_some(kappa);
    }
}

impl fmt::Display for Agreement {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let frames = text::count(self.frames as usize, "frame");
        write!(
            out,
            "{} readers disagree on {} of {frames}",
            self.readers,
            indicatif::HumanCount(self.disputed_frames)
        )?;
        self.kappa.map_or(Ok(()), |kappa| write!(out, " (Fleiss' kappa {kappa:.2})"))?;
        match self.rule {
            Some(Readers::Any) => write!(out, ", and any mark counts"),
            Some(Readers::Majority) => write!(out, ", and the majority decides"),
            Some(Readers::All) => write!(out, ", and a lesion needs them all"),
            None => Ok(()),
        }
    }
}
