//! The queries and the alert rules against plain loops, on seeded random videos.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

use super::{HEADER, assert_metrics, eval};
use crate::support::Scratch;

const MIN_SEGMENT: usize = 3;

#[derive(Clone)]
struct Frame {
    number: i64,
    truth: Option<bool>,
    p: f64,
}

#[derive(Clone, Copy)]
struct Rule {
    threshold: f64,
    off_threshold: f64,
    window: usize,
    min_run: usize,
    median: usize,
    close_gaps: usize,
    min_event: usize,
    /// `None` is the most common step.
    max_gap: Option<i64>,
}

const RAW: Rule = Rule {
    threshold: 0.5,
    off_threshold: 0.5,
    window: 1,
    min_run: 1,
    median: 1,
    close_gaps: 0,
    min_event: 1,
    max_gap: None,
};

/// With gaps, sampled videos, lone frames, unlabelled frames, and scores that tie with each other and the thresholds.
fn random_videos(seed: u64) -> Vec<Vec<Frame>> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let video = |_| {
        let (step, length) =
            (*[1, 1, 5].choose(&mut random).unwrap(), *[1, 3, 20, 70].choose(&mut random).unwrap());
        let (mut number, mut truth, mut p) = (random.random_range(0..100), random.random(), 0.0);
        let frame = |_| {
            number += if random.random_bool(0.1) { random.random_range(1..9) } else { step };
            truth ^= random.random_bool(0.12);
            if random.random_bool(0.4) {
                p = f64::from(random.random_range(0..=8)) / 8.0;
            }
            Frame { number, truth: random.random_bool(0.95).then_some(truth), p }
        };
        (0..length).map(frame).collect()
    };
    (0..30).map(video).collect()
}

fn name(video: usize) -> String {
    format!("v{video:02}")
}

fn run(scratch: &Scratch, videos: &[Vec<Frame>], rule: Rule) -> Value {
    let mut rows = Vec::new();
    for (video, frames) in videos.iter().enumerate() {
        for Frame { number, truth, p } in frames {
            let label = truth.map_or(String::new(), |truth| u8::from(truth).to_string());
            rows.push(format!("{},{number},{label},{p}\n", name(video)));
        }
    }
    rows.shuffle(&mut ChaCha8Rng::seed_from_u64(0));
    let Rule { threshold, off_threshold, window, min_run, median, close_gaps, min_event, max_gap } = rule;
    let max_gap = match max_gap {
        None => "auto".to_owned(),
        Some(i64::MAX) => "none".to_owned(),
        Some(frames) => frames.to_string(),
    };
    let options = format!(
        "--name run --bootstrap 0 --min-segment {MIN_SEGMENT} --max-gap {max_gap} --threshold {threshold} \
         --off-threshold {off_threshold} --window {window} --min-run {min_run} --median {median} \
         --close-gaps {close_gaps} --min-event {min_event}"
    );
    eval(scratch, &(HEADER.to_owned() + &rows.concat()), &options)
}

fn max_gap(frames: &[Frame], rule: Rule) -> i64 {
    let steps: Vec<i64> = frames.windows(2).map(|pair| pair[1].number - pair[0].number).collect();
    let most_common =
        steps.iter().max_by_key(|step| (steps.iter().filter(|other| other == step).count(), -**step));
    rule.max_gap.or(most_common.copied()).unwrap_or(1)
}

fn alerts(frames: &[Frame], rule: Rule) -> Vec<bool> {
    let max_gap = max_gap(frames, rule);
    let stretches = frames.chunk_by(|a, b| b.number - a.number <= max_gap);
    stretches.flat_map(|stretch| alerts_without_gap(stretch, rule)).collect()
}

fn alerts_without_gap(frames: &[Frame], rule: Rule) -> Vec<bool> {
    let (mut seen, mut states, mut alerts) = (Vec::new(), Vec::new(), Vec::new());
    for at in 0..frames.len() {
        let around =
            (0..rule.median).map(|place| (at + place).saturating_sub(rule.median / 2).min(frames.len() - 1));
        let mut around: Vec<f64> = around.map(|other| frames[other].p).collect();
        around.sort_by(f64::total_cmp);
        seen.push(around[rule.median / 2]);
        let mean = seen.iter().rev().take(rule.window).sum::<f64>() / seen.len().min(rule.window) as f64;
        states.push(if states.last() == Some(&true) {
            mean >= rule.off_threshold
        } else {
            mean >= rule.threshold
        });
        alerts.push(states.iter().rev().take_while(|is_on| **is_on).count() >= rule.min_run);
    }
    let runs: Vec<_> = alerts.chunk_by(|a, b| a == b).collect();
    let closed = runs.iter().enumerate().flat_map(|(at, run)| {
        vec![run[0] || (at > 0 && at + 1 < runs.len() && run.len() <= rule.close_gaps); run.len()]
    });
    let closed: Vec<bool> = closed.collect();
    closed
        .chunk_by(|a, b| a == b)
        .flat_map(|run| vec![run[0] && run.len() >= rule.min_event; run.len()])
        .collect()
}

fn segments(videos: &[Vec<Frame>], rule: Rule) -> Vec<Value> {
    let mut rows = Vec::new();
    for (video, frames) in videos.iter().enumerate() {
        let max_gap = max_gap(frames, rule);
        let labelled: Vec<_> =
            frames.iter().zip(alerts(frames, rule)).filter(|(frame, _)| frame.truth.is_some()).collect();
        for segment in
            labelled.chunk_by(|(a, _), (b, _)| a.truth == b.truth && b.number - a.number <= max_gap)
        {
            let alerts: Vec<bool> = segment.iter().map(|(_, alert)| *alert).collect();
            let bursts: Vec<usize> =
                alerts.split(|alert| !alert).map(<[bool]>::len).filter(|frames| *frames > 0).collect();
            let (n, on) = (alerts.len() as f64, bursts.iter().sum::<usize>() as f64);
            let changes = alerts.windows(2).filter(|pair| pair[0] != pair[1]).count() as f64;
            let is_lesion = segment[0].0.truth == Some(true);
            let fpd = if bursts.is_empty() { 0.0 } else { on / bursts.len() as f64 };
            rows.push(json!({
                "video_id": name(video),
                "first_frame": segment[0].0.number,
                "last_frame": segment[segment.len() - 1].0.number,
                "n_frames": segment.len(),
                "is_lesion": is_lesion,
                "summarised": segment.len() >= MIN_SEGMENT,
                "bursts": bursts.len(),
                "tji": (is_lesion && n > 1.0).then(|| 1000.0 * changes / (n - 1.0)),
                "tdp": is_lesion.then(|| *bursts.iter().max().unwrap_or(&0) as f64 / n),
                "fdl": alerts.iter().position(|alert| *alert && is_lesion).map(|frames| frames as f64),
                "fp_per_1000": (!is_lesion).then(|| 1000.0 * on / n),
                "fpd": (!is_lesion).then_some(fpd),
                "vrbi": (!is_lesion).then(|| 1000.0 * on / n * fpd),
            }));
        }
    }
    rows
}

fn summaries(segments: &[Value]) -> Vec<(String, f64)> {
    let mut metrics = Vec::new();
    for measure in ["tji", "tdp", "fdl", "fp_per_1000", "fpd", "vrbi"] {
        let summarised = segments.iter().filter(|segment| segment["summarised"] == true);
        let mut values: Vec<f64> = summarised.filter_map(|segment| segment[measure].as_f64()).collect();
        if values.is_empty() {
            continue;
        }
        values.sort_by(f64::total_cmp);
        let at = |share: f64| {
            let position = share * (values.len() - 1) as f64;
            let (below, above) = (values[position.floor() as usize], values[position.ceil() as usize]);
            below + (above - below) * position.fract()
        };
        let (tail, worst) =
            if measure == "tdp" { (("p10", at(0.1)), at(0.0)) } else { (("p95", at(0.95)), at(1.0)) };
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        metrics.extend(
            [("mean", mean), tail, ("worst", worst)]
                .map(|(name, value)| (format!("{measure}_{name}"), value)),
        );
    }
    let bursts = |is_lesion: bool| {
        let segments = segments.iter().filter(move |segment| segment["is_lesion"] == is_lesion);
        segments.map(|segment| segment["bursts"].as_f64().unwrap())
    };
    let found = bursts(true).filter(|bursts| *bursts > 0.0).count();
    metrics.push(("lesion_sensitivity".to_owned(), found as f64 / bursts(true).count() as f64));
    metrics.push(("false_alarms".to_owned(), bursts(false).sum()));
    metrics
}

#[track_caller]
fn assert_rows(actual: Value, expected: &[Value]) {
    assert_eq!(actual.as_array().unwrap().len(), expected.len());
    for (actual, expected) in actual.as_array().unwrap().iter().zip(expected) {
        for (column, value) in expected.as_object().unwrap() {
            assert_eq!(&actual[column], value, "{column} of {expected}");
        }
    }
}

fn stored_alerts(scratch: &Scratch) -> Vec<bool> {
    let rows = scratch.sql("SELECT alert FROM evaluated_frames ORDER BY video_id, frame_number");
    rows.as_array().unwrap().iter().map(|row| row["alert"] == true).collect()
}

fn check_segments(seed: u64, rule: Rule) -> (Scratch, Vec<Vec<Frame>>) {
    let (scratch, videos) = (Scratch::new(), random_videos(seed));
    let result = run(&scratch, &videos, rule);
    let expected = segments(&videos, rule);
    assert!(expected.iter().any(|segment| segment["n_frames"] == 1));
    assert_rows(scratch.sql("SELECT * FROM segments ORDER BY video_id, first_frame"), &expected);
    for (name, value) in summaries(&expected) {
        assert_metrics(&result, &[(&name, value)], 1e-9);
    }
    (scratch, videos)
}

#[test]
fn segments_equal_a_plain_loop() {
    for (seed, max_gap) in [(1, None), (2, Some(5)), (3, Some(i64::MAX))] {
        check_segments(seed, Rule { max_gap, ..RAW });
    }
}

#[test]
fn alert_rules_equal_a_plain_loop_whatever_the_labels() {
    let rules = [
        Rule { window: 4, off_threshold: 0.25, min_run: 2, ..RAW },
        Rule { window: 3, threshold: 0.625, min_run: 3, max_gap: Some(5), ..RAW },
        Rule { median: 5, window: 2, close_gaps: 2, min_event: 3, ..RAW },
    ];
    for (seed, rule) in (4..).zip(rules) {
        let (scratch, mut videos) = check_segments(seed, rule);
        let expected: Vec<bool> = videos.iter().flat_map(|frames| alerts(frames, rule)).collect();
        assert_eq!(stored_alerts(&scratch), expected);

        let mut random = ChaCha8Rng::seed_from_u64(seed);
        for frame in videos.iter_mut().flatten() {
            frame.truth = *[None, Some(false), Some(true)].choose(&mut random).unwrap();
        }
        run(&scratch, &videos, rule);
        assert_eq!(stored_alerts(&scratch), expected);
    }
}

#[test]
fn the_sweep_and_the_alert_events_equal_a_plain_loop() {
    let (scratch, videos) = (Scratch::new(), random_videos(6));
    run(&scratch, &videos, RAW);

    let sweep = scratch.sql("SELECT * FROM sweep");
    let sweep = sweep.as_array().unwrap();
    assert!(sweep.len() > 100);
    assert_eq!(sweep.iter().filter(|row| row["is_current"] == true).count(), 1);
    for row in sweep.iter().step_by(5) {
        let number = |column: &str| row[column].as_f64().unwrap();
        let (threshold, off_threshold) = (number("threshold"), number("off_threshold"));
        let rule = Rule {
            threshold,
            off_threshold,
            window: number("window") as usize,
            min_run: number("min_run") as usize,
            median: number("median") as usize,
            close_gaps: number("close_gaps") as usize,
            min_event: number("min_event") as usize,
            ..RAW
        };
        assert_eq!(row["looks_ahead"], (rule.median, rule.close_gaps, rule.min_event) != (1, 0, 1));
        for (name, value) in
            summaries(&segments(&videos, rule)).iter().filter(|(name, _)| row.get(name).is_some())
        {
            assert!((number(name) - value).abs() < 1e-9, "{name} should be {value} in {row}");
        }
    }

    let mut events = Vec::new();
    for (video, frames) in videos.iter().enumerate() {
        let judged: Vec<_> = frames.iter().zip(alerts(frames, RAW)).collect();
        let max_gap = max_gap(frames, RAW);
        for run in
            judged.chunk_by(|a, b| a.1 == b.1 && b.0.number - a.0.number <= max_gap).filter(|run| run[0].1)
        {
            let peak = run.iter().map(|(frame, _)| frame.p).fold(0.0, f64::max);
            events.push(json!({"video_id": name(video), "first_frame": run[0].0.number, "n_frames": run.len(), "peak_p_lesion": peak}));
        }
    }
    assert_rows(scratch.sql("SELECT * FROM alert_events ORDER BY video_id, first_frame"), &events);
}
