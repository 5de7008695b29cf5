//! A dataset's labelled frames that have no pixels, and so no score.

use endolake_frames::{Frame, LESION_ID, LabelRun, Unscored, most_common_step};

/// Takes frames in the order of their table.
#[derive(Default)]
pub struct UnscoredBuilder {
    unscored: Unscored,
    /// The current video's labelled frames, and the numbers of its scored ones.
    labelled: Vec<LabelRun>,
    scored_numbers: Vec<i64>,
    video_id: Option<String>,
}

impl UnscoredBuilder {
    pub fn push(&mut self, frame: &Frame) {
        if frame.video_id != self.video_id {
            self.end_video();
            self.video_id.clone_from(&frame.video_id);
        }
        self.unscored.frames += usize::from(!frame.labels.is_empty() && !frame.has_pixels());
        let Some((video_id, number)) = frame.video_id.as_ref().zip(frame.frame_number) else { return };
        self.scored_numbers.extend(frame.has_pixels().then_some(number));
        if !frame.labels.is_empty() {
            self.labelled.push(LabelRun {
                video_id: video_id.clone(),
                first_frame: number,
                last_frame: number,
                step: 1,
                labels: frame.labels.clone(),
                lesion_id: frame.attributes.get(LESION_ID).cloned(),
                has_score: frame.has_pixels(),
            });
        }
    }

    pub fn finish(mut self) -> Unscored {
        self.end_video();
        self.unscored
    }

    fn end_video(&mut self) {
        let (labelled, scored) =
            (std::mem::take(&mut self.labelled), std::mem::take(&mut self.scored_numbers));
        if labelled.iter().all(|frame| frame.has_score) {
            return;
        }
        if scored.is_empty() {
            self.unscored.videos += 1;
            return;
        }
        let numbers: Vec<i64> = labelled.iter().map(|frame| frame.first_frame).collect();
        let step = most_common_step(&numbers).min(most_common_step(&scored));
        self.unscored.add_video(labelled.into_iter().map(|frame| LabelRun { step, ..frame }));
    }
}
