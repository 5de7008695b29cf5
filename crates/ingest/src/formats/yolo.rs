//! YOLO's text files: one for each picture, with a class number and a box or a polygon on each line, in shares of the picture.

use anyhow::{Context, Result, bail, ensure};
use endolake_frames::classes::BINARY_NORMAL;
use endolake_frames::{LARGEST_SHARE, Rectangle};

use super::box_rows::BoxRows;
use super::cells::{parse_integer, parse_number};
use super::table::{BoxUnit, Table};
use super::wanted::Purpose;

pub struct Line {
    class: i64,
    sides: [f64; 4],
    confidence: f64,
}

/// By its first line. pandas' header `0 1 2 3 4` is none.
pub fn is_labels(text: &str) -> bool {
    let words: Vec<&str> = text.trim_start().lines().next().unwrap_or_default().split_whitespace().collect();
    words.len() >= 5
        && words.iter().all(|word| parse_number(word).is_some())
        && words.iter().zip(0..).any(|(word, place)| *word != place.to_string())
}

pub fn read_lines(text: &str, purpose: Purpose) -> Result<Vec<Line>> {
    // Windows' line ends are two characters, and an old Mac's are one that `lines` does not know.
    let lines =
        text.lines().flat_map(|line| line.split('\r')).zip(1..).filter(|(line, _)| !line.trim().is_empty());
    lines.map(|(line, number)| read_line(line, purpose).with_context(|| format!("line {number}"))).collect()
}

fn read_line(line: &str, purpose: Purpose) -> Result<Line> {
    let mut words = line.split_whitespace();
    let class = words.next().and_then(parse_integer).filter(|class| *class >= 0);
    let class = class.context("it does not start with the number of a class, from 0")?;
    let number = |word: &str| {
        parse_number(word)
            .filter(|number| number.is_finite())
            .with_context(|| format!("`{word}` is not a number"))
    };
    let mut numbers: Vec<f64> = words.map(number).collect::<Result<_>>()?;
    // A tracker writes its id after the confidence.
    let has_track = purpose == Purpose::Predictions && numbers.len() >= 6 && numbers.len().is_multiple_of(2);
    numbers.pop_if(|id| has_track && id.fract() == 0.0 && *id >= 1.0);
    let has_confidence = !numbers.len().is_multiple_of(2);
    let confidence = numbers.pop_if(|_| has_confidence);
    let sides = match numbers[..] {
        [x, y, width, height] => {
            ensure!(
                width >= 0.0 && height >= 0.0,
                "its width or height is negative; a box is `class cx cy w h`"
            );
            [x - width / 2.0, y - height / 2.0, x + width / 2.0, y + height / 2.0]
        }
        _ => match Rectangle::around(numbers.as_chunks().0.iter().copied(), None)
            .filter(|_| numbers.len() > 4)
        {
            Some(around) => around.sides,
            None => bail!("it has too few numbers; a box is `class cx cy w h`"),
        },
    };
    if let Some(pixels) = numbers.iter().find(|number| number.abs() > LARGEST_SHARE) {
        bail!(
            "`{pixels}` looks like pixels, and YOLO's numbers are shares of the picture; divide them by its width and height"
        );
    }
    if purpose == Purpose::Predictions {
        let confidence =
            confidence.context("it has no confidence; save the detections with `save_conf=True`, and give true boxes as --labels")?;
        ensure!(
            (0.0..=1.0).contains(&confidence),
            "its last number, `{confidence}`, is no confidence from 0 to 1; a tracker writes only its id without `save_conf=True`"
        );
    }
    Ok(Line { class, sides, confidence: confidence.unwrap_or(f64::NAN) })
}

/// Each file comes with its path. An empty one is a picture with nothing on it. `class_list` has a name on each line.
pub fn table(files: Vec<(&str, Vec<Line>)>, class_list: Option<&str>, purpose: Purpose) -> Result<Table> {
    let mut rows = BoxRows::default();
    for (path, lines) in files {
        if lines.is_empty() {
            rows.push(path, BINARY_NORMAL, [f64::NAN; 4], f64::NAN)?;
        }
        lines
            .iter()
            .try_for_each(|line| rows.push(path, &line.class.to_string(), line.sides, line.confidence))?;
    }
    let mut table = rows.finish(["path", "class"], purpose == Purpose::Predictions);
    let names = class_list.into_iter().flat_map(|list| list.trim_end().lines()).zip(0..);
    table.declared.class_of_number =
        names.map(|(name, number): (_, usize)| (number.to_string(), name.trim().to_owned())).collect();
    (table.declared.box_unit, table.declared.numbers_classes) = (Some(BoxUnit::Shares), true);
    Ok(table)
}
