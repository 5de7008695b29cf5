//! A user's own metric, as a query.

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde_json::json;

use super::{HEADER, eval, false_events, lesion_scores, patient, video};
use crate::support::{Scratch, assert_close, assert_contains, words};

const FOUND: &str = "-- better: higher
SELECT video_id, count(*) FILTER (WHERE found) AS numerator, count(*) AS denominator
FROM lesions WHERE evaluation = $evaluation GROUP BY video_id";

fn cohort(loss: f64) -> String {
    let (random, mut csv) = (&mut ChaCha8Rng::seed_from_u64(0), HEADER.to_owned());
    for number in 0..30 {
        let scores: Vec<_> = lesion_scores(random).iter().map(|score| score * (1.0 - loss)).collect();
        patient(&mut csv, &format!("v{number}"), &scores, false_events(random));
    }
    csv
}

#[test]
fn it_gets_the_interval_gates_comparison_and_history_of_its_built_in_twin() {
    let scratch = Scratch::new();
    scratch.write("found.sql", FOUND);
    let old = eval(&scratch, &cohort(0.0), "--name e --metric found=found.sql --gate found.low>=0.8");
    assert_eq!(
        (&old["metrics"]["found"], &old["verdict"]),
        (&old["metrics"]["lesion_sensitivity"], &json!("pass"))
    );
    (0..2).for_each(|end| {
        assert_close(
            &old["intervals"]["found"][end],
            old["intervals"]["lesion_sensitivity"][end].as_f64().unwrap(),
            1e-6,
        )
    });

    // The baseline needs no query of its own.
    eval(&scratch, &cohort(0.0), "--name old");
    let new = eval(&scratch, &cohort(0.4), "--name e --metric found=found.sql --report r.html");
    let compared = scratch
        .run(&words("compare old e --gate delta.found.low>=-0.05 --format json"))
        .expect_code(1)
        .json();
    let row = |name: &str| {
        compared["metrics"].as_array().unwrap().iter().find(|row| row["metric"] == name).unwrap().clone()
    };
    assert_eq!(
        (&row("found")["delta"], &row("found")["change"]),
        (&row("lesion_sensitivity")["delta"], &json!("worse"))
    );
    let history =
        "SELECT value FROM metrics_history WHERE metric = 'found' AND group_by IS NULL ORDER BY name_version";
    assert_eq!(
        scratch.sql(history),
        json!([{"value": old["metrics"]["found"]}, {"value": new["metrics"]["found"]}])
    );
    assert_contains(
        &scratch.ok(&words("eval p.csv --metric found=found.sql")).stdout,
        &["Your own metrics", "found"],
    );
    assert_contains(&scratch.read("r.html"), &["\"found\":{\"title\""]);

    scratch.write("in/found.sql", FOUND);
    let pipeline = "version = 1\n[evaluations.p]\npredictions = \"../p.csv\"\nmetrics = { found = \"found.sql\" }\ngates = [\"found>=0.1\"]";
    scratch.write("in/pipeline.toml", pipeline);
    assert_eq!(
        scratch.json(&words("run in/pipeline.toml"))["evaluations"]["p"]["metrics"]["found"],
        new["metrics"]["found"]
    );
}

#[test]
fn it_sees_one_video_and_one_finding_at_a_time() {
    let scratch = Scratch::new();
    scratch.write("peak.sql", "SELECT DISTINCT video_id, max(p_lesion) OVER () AS numerator, 1 AS denominator FROM evaluated_frames");
    let csv =
        "video_id,frame_number,label,polyp,ulcer\na,0,normal,0.25,0\na,1,polyp,0.75,0.5\nb,0,ulcer,0.25,1\n";
    let result = eval(&scratch, csv, "--multi-label --metric peak=peak.sql --by video --by class");
    let found = [&result, &result["findings"][0], &result["findings"][1], &result["groups"][0]]
        .map(|own| own["metrics"]["peak"].clone());
    assert_eq!(found, [0.875, 0.5, 0.75, 0.75]);
    assert_contains(&result["groups"][2]["undefined"]["peak"].to_string(), &["whole videos"]);
}

#[test]
fn a_query_or_a_gate_that_cannot_be_right_is_refused() {
    let scratch = Scratch::new();
    scratch.write("p.csv", HEADER.to_owned() + &video("a", "01", "19"));
    for (query, options, refusal) in [
        ("SELECT video_id, 1 AS numerator FROM lesions", "", "`denominator` is missing"),
        (
            "SELECT video_id, max(fpd) AS numerator, 1 AS denominator FROM segments WHERE is_lesion GROUP BY 1",
            "",
            "coalesce",
        ),
        ("SELECT 'b' AS video_id, 1 AS numerator, 1 AS denominator", "", "another `video_id`"),
        ("SELECT * FROM metrics", "", "cannot read `metrics`"),
        ("COPY (SELECT 1) TO 'out.csv'", "", "only queries"),
        ("-- better: more\nSELECT 1", "", "`higher` or `lower`"),
        (FOUND, "--gate own<=0.5", "rewards being worse"),
        (FOUND, "--gate own.high>=0.5", "rewards being worse"),
        (FOUND, "--gate owm>=0.5", "Did you mean `own`"),
        (FOUND, "--metric recall=q.sql", "already"),
    ] {
        scratch.write("q.sql", query);
        assert_contains(
            &scratch.error(&words(&format!("eval p.csv --metric own=q.sql {options}"))),
            &[refusal],
        );
    }
    assert!(!scratch.path("out.csv").exists());
}
