//! Packs every video's frames small enough to embed.
//!
//! Frame numbers, labels and alerts are kept exactly. Only the scores are reduced: to a byte, and in a
//! large evaluation to the lowest and highest of each few frames, so that no spike is averaged away.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use arrow::array::{Array, AsArray, ListArray, RecordBatch};
use arrow::datatypes::{Float64Type, Int64Type};
use endolake_frames::classes::same_class;
use itertools::Itertools;
use serde_json::{Value, json};

use super::filmstrips::Filmstrips;
use super::html::deflate;
use super::stored::Stored;

/// For the probability of any lesion, and as many again for all the findings together.
const MOST_SCORE_BINS: usize = 600_000;
const OVERVIEW_COLUMNS: usize = 400;
const COLUMNS: [&str; 7] = ["video_id", "frame_number", "labels", "is_lesion", "p_lesion", "alert", "is_ood"];

// `FLAG` in `page/videos.js` has the same bits.
const NORMAL: u8 = 1;
const LESION: u8 = 2;
const ALERT: u8 = 4;
const FALSE_ALERT: u8 = 8;
const OOD: u8 = 16;

/// Twice the score in hundredths, plus one if it reaches the threshold. So rounding never moves it across.
pub fn score_code(score: f64, threshold: f64) -> u8 {
    2 * (100.0 * score + 0.5) as u8 + u8::from(score >= threshold)
}

pub fn of_all_videos(stored: &Stored, sides: usize, filmstrips: &mut Filmstrips) -> Result<Vec<Value>> {
    let reader = Reader::new(stored);
    let frames = stored.summary.counts.frames * sides;
    let bins = [frames, frames * reader.findings.len()].map(|scores| scores.div_ceil(MOST_SCORE_BINS).max(1));
    let mut packed = Vec::new();
    reader.for_each_video(None, |video| {
        let in_full = filmstrips.choose(&video.id, &video.numbers);
        packed.push(video.pack(bins, &in_full)?);
        Ok(())
    })?;
    Ok(packed)
}

pub fn of_one_video(stored: &Stored, id: &str) -> Result<Value> {
    let mut packed = None;
    Reader::new(stored).for_each_video(Some(id), |video| {
        packed = Some(video.pack([1, 1], &[])?);
        Ok(())
    })?;
    packed.context("the evaluation has no such video")
}

struct Reader<'a> {
    stored: &'a Stored<'a>,
    /// Empty unless there are several. Each has its place among the probabilities, if it is scored, and its threshold.
    findings: Vec<(Option<usize>, f64)>,
}

#[derive(Default)]
struct Video {
    id: String,
    numbers: Vec<i64>,
    flags: Vec<u8>,
    labels: ClassRuns,
    alerting: ClassRuns,
    /// Of any lesion, and then of each finding that has any.
    scores: Vec<Vec<u8>>,
}

/// A set of classes for each frame, as runs of equal sets.
#[derive(Default)]
struct ClassRuns {
    sets: HashMap<Vec<String>, usize>,
    latest: Vec<String>,
    /// The number of a set, and the length of its run.
    runs: Vec<[usize; 2]>,
}

impl<'a> Reader<'a> {
    fn new(stored: &'a Stored<'a>) -> Self {
        let (summary, findings) = (&stored.summary, stored.findings());
        let finding = |class: &&'a str| {
            let place = summary.class_names.iter().position(|name| same_class(name, class));
            (place.filter(|_| !summary.has_hard_labels), summary.settings.rule_of(class).threshold)
        };
        Self { stored, findings: findings.iter().filter(|_| findings.len() > 1).map(finding).collect() }
    }

    fn for_each_video(&self, only: Option<&str>, mut visit: impl FnMut(Video) -> Result<()>) -> Result<()> {
        let mut columns = COLUMNS.to_vec();
        columns.extend(self.stored.summary.class_names.first().map(|_| "alerting_findings"));
        columns.extend(self.findings.first().map(|_| "probabilities"));
        let mut open: Option<Video> = None;
        for batch in self.stored.lake.read_batches(&self.stored.artifact, "evaluated_frames", &columns) {
            let batch = batch?;
            let mut start = 0;
            for (length, id) in batch["video_id"].as_string::<i32>().iter().dedup_with_count() {
                open.take_if(|video| Some(video.id.as_str()) != id).map(&mut visit).transpose()?;
                if let Some(id) = id.filter(|id| only.is_none_or(|only| only == *id)) {
                    let video = open.get_or_insert_with(|| Video { id: id.to_owned(), ..Video::default() });
                    self.add(&batch.slice(start, length), video);
                }
                start += length;
            }
        }
        open.map_or(Ok(()), visit)
    }

    fn add(&self, rows: &RecordBatch, video: &mut Video) {
        let [truth, alert, ood] = ["is_lesion", "alert", "is_ood"].map(|name| rows[name].as_boolean());
        video.flags.extend((0..rows.num_rows()).map(|row| {
            let flags = match (truth.is_valid(row).then(|| truth.value(row)), alert.value(row)) {
                (None, false) => 0,
                (None, true) => ALERT,
                (Some(true), false) => LESION,
                (Some(true), true) => LESION | ALERT,
                (Some(false), false) => NORMAL,
                (Some(false), true) => NORMAL | ALERT | FALSE_ALERT,
            };
            if ood.is_valid(row) && ood.value(row) { flags | OOD } else { flags }
        }));
        video.numbers.extend(rows["frame_number"].as_primitive::<Int64Type>().values());
        video.labels.add(rows["labels"].as_list());

        video.scores.resize(1 + self.findings.len(), Vec::new());
        let threshold = self.stored.rule(None).threshold;
        let any_lesion = rows["p_lesion"].as_primitive::<Float64Type>().values();
        video.scores[0].extend(any_lesion.iter().map(|&score| score_code(score, threshold)));
        if let Some(alerting) =
            rows.column_by_name("alerting_findings").filter(|lists| lists.null_count() == 0)
        {
            video.alerting.add(alerting.as_list());
        }
        if self.findings.is_empty() {
            return;
        }
        let vectors = rows["probabilities"].as_list::<i32>();
        let (values, starts) =
            (vectors.values().as_primitive::<Float64Type>(), &vectors.value_offsets()[..vectors.len()]);
        for (scores, &(place, threshold)) in video.scores[1..].iter_mut().zip(&self.findings) {
            if let Some(place) = place.filter(|_| vectors.null_count() == 0) {
                scores.extend(
                    starts.iter().map(|&start| score_code(values.value(start as usize + place), threshold)),
                );
            }
        }
    }
}

impl ClassRuns {
    fn add(&mut self, lists: &ListArray) {
        let names = lists.values().as_string::<i32>();
        for ends in lists.value_offsets().windows(2) {
            let classes = (ends[0]..ends[1]).map(|at| names.value(at as usize));
            match self.runs.last_mut() {
                Some([_, length]) if classes.clone().eq(&self.latest) => *length += 1,
                _ => {
                    self.latest = classes.map(str::to_owned).collect();
                    let next = self.sets.len();
                    self.runs.push([*self.sets.entry(self.latest.clone()).or_insert(next), 1]);
                }
            }
        }
    }

    fn pack(&self) -> Result<Value> {
        let sets = self.sets.iter().sorted_by_key(|(_, number)| **number).map(|(set, _)| set).collect_vec();
        let runs = leb128(self.runs.iter().flatten().map(|&number| number as u64));
        Ok(json!({"sets": deflate(&serde_json::to_vec(&sets)?)?, "runs": deflate(&runs)?}))
    }
}

impl Video {
    /// `bins` has the frames that share a pair of bytes, for any lesion and for a finding.
    fn pack(&self, bins: [usize; 2], in_full: &[i64]) -> Result<Value> {
        let reduced = |(track, scores): (usize, &Vec<u8>)| {
            let bin = bins[track.min(1)];
            let extremes =
                |bin: &[u8]| bin.iter().fold([u8::MAX, 0], |[low, high], &p| [low.min(p), high.max(p)]);
            let bytes =
                if bin == 1 { scores.clone() } else { scores.chunks(bin).flat_map(extremes).collect() };
            (!scores.is_empty()).then(|| Ok(json!({"bin": bin, "codes": deflate(&bytes)?}))).transpose()
        };
        let rows = in_full
            .iter()
            .filter(|_| bins != [1, 1])
            .filter_map(|number| self.numbers.binary_search(number).ok());
        let exact: BTreeMap<_, _> = rows
            .map(|row| (self.numbers[row], self.scores.iter().map(|scores| scores.get(row)).collect_vec()))
            .collect();
        let frames = self.flags.len();
        let columns = frames.min(OVERVIEW_COLUMNS);
        let column = |index: usize| {
            self.flags[index * frames / columns..(index + 1) * frames / columns]
                .iter()
                .fold(0, |all, flags| all | flags)
        };
        Ok(json!({
            "video_id": self.id,
            "frames": frames,
            "overview": (0..columns).map(|index| char::from(b'?' + column(index))).collect::<String>(),
            "first_frame": self.numbers[0],
            "steps": deflate(&leb128(self.numbers.windows(2).map(|pair| pair[1].abs_diff(pair[0]))))?,
            "flags": deflate(&self.flags)?,
            "labels": self.labels.pack()?,
            "alerting": (!self.alerting.runs.is_empty()).then(|| self.alerting.pack()).transpose()?,
            "scores": self.scores.iter().enumerate().map(reduced).collect::<Result<Vec<_>>>()?,
            "exact": exact,
        }))
    }
}

fn leb128(numbers: impl Iterator<Item = u64>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for mut number in numbers {
        while number > 127 {
            bytes.push(number as u8 | 128);
            number >>= 7;
        }
        bytes.push(number as u8);
    }
    bytes
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use base64::Engine;
    use base64::engine::general_purpose::STANDARD as BASE64;

    use super::*;

    fn inflate(packed: &Value) -> Vec<u8> {
        let mut bytes = Vec::new();
        let deflated = BASE64.decode(packed.as_str().unwrap()).unwrap();
        flate2::read::ZlibDecoder::new(&deflated[..]).read_to_end(&mut bytes).unwrap();
        bytes
    }

    #[test]
    fn reducing_keeps_every_flag_and_every_spike() {
        let flags = vec![NORMAL, NORMAL | ALERT | FALSE_ALERT, NORMAL, LESION];
        let video = Video {
            numbers: vec![7, 8, 308, 309],
            flags: flags.clone(),
            scores: vec![vec![3, 201, 1, 9]],
            ..Video::default()
        };
        let packed = video.pack([3, 1], &[308]).unwrap();
        assert_eq!(inflate(&packed["flags"]), flags);
        assert_eq!(inflate(&packed["scores"][0]["codes"]), [1, 201, 9, 9]);
        assert_eq!(inflate(&packed["steps"]), [1, 128 + 44, 2, 1]);
        assert_eq!(packed["exact"], json!({"308": [1]}));
    }

    #[test]
    fn a_rounded_score_keeps_its_side_of_the_threshold() {
        assert_eq!([0.9985, 0.999, 0.494, 0.0].map(|score| score_code(score, 0.999)), [200, 201, 98, 0]);
    }
}
