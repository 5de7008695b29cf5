//! The result of `sql/reading_sums.sql`: what a reader is shown. It needs no labels, so it covers every scored frame.

use anyhow::Result;
use arrow::array::RecordBatch;

use crate::judged::JudgedFrames;
use crate::sql::columns::counts;

#[derive(Clone, Copy, Default)]
pub struct Shown {
    pub frames: f64,
    pub alerts: f64,
    /// The frames within the setting `context` of an alert.
    pub frames_to_read: f64,
}

impl Shown {
    pub fn minutes(self, reading_rate: f64) -> f64 {
        self.frames_to_read / reading_rate / 60.0
    }

    /// A video that the model left out adds nothing, and a still has no frames around it to read.
    pub fn by_cell(sums: &RecordBatch, frames: &JudgedFrames) -> Result<Vec<Self>> {
        let mut by_cell = vec![Self::default(); frames.cells.cells.len() + frames.cells.unlabelled.len()];
        let [video, cell, all, alerts, to_read] =
            counts(sums, ["video_id", "cell", "frames", "alerts", "frames_to_read"])?;
        for row in (0..sums.num_rows()).filter(|&row| frames.timeline.videos[video[row]].has_scores) {
            by_cell[cell[row]] = Self {
                frames: all[row] as f64,
                alerts: alerts[row] as f64,
                frames_to_read: to_read[row] as f64,
            };
        }
        for still in frames.cells.all_runs().skip_while(|run| run.rows().start < frames.scored.video_frames())
        {
            by_cell[still.cell as usize].frames += 1.0;
            by_cell[still.cell as usize].alerts += f64::from(frames.shown_alerts()[still.rows().start]);
        }
        Ok(by_cell)
    }
}
