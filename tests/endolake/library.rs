//! Every stage, called from Rust.

use endolake::Lake;
use serde_json::json;

use crate::support::{Scratch, assert_contains};

#[test]
fn a_program_goes_from_images_to_a_report() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let scratch = Scratch::new();
    let mut table = "path,video_id,frame_number,label,split\n".to_owned();
    for (video, split) in ["train", "validation", "test"].into_iter().enumerate() {
        for frame in 0..8 {
            let (label, red) = if frame < 4 { ("Normal", 20) } else { ("Polyp", 230) };
            let path = format!("{split}_{frame}.png");
            scratch.write_png(&format!("images/{path}"), 32, |x, _| {
                [red, 60 + 12 * video as u8, (x + frame) as u8]
            });
            table += &format!("{path},{split},{frame},{label},{split}\n");
        }
    }
    let lake = Lake::create(scratch.path(".endolake"))?.with_compute(json!({"device": "cpu"}))?;
    let sources = json!({"metadata": scratch.write("frames.csv", table), "images": scratch.path("images")});
    assert_eq!(lake.ingest("d", sources)?["frames"], 24);
    assert_eq!(lake.audit("d")?["passed"], true);
    lake.train("m", "d", json!({"size": 32}), json!({"layers": "head"}))?;
    assert_eq!(lake.fit("m", "d", json!({"threshold": 0.4, "detector": "none"}))?["threshold"], 0.4);
    assert_eq!(lake.infer("m", "d")?["frames"], 24);

    // Red and green frames are told apart without fail.
    let metrics = lake.evaluate("fitted", "m", "d", Some("test"), json!({"min_segment": 2}))?;
    assert_eq!([metrics.value("frames"), metrics.value("auroc")], [Some(8.0), Some(1.0)]);
    lake.evaluate("always", "m", "d", Some("test"), json!({"threshold": 0}))?;
    assert_eq!(lake.compare("fitted", "always", &["delta.specificity>=0"])?["passed"], false);
    assert_eq!(
        lake.sql("SELECT sum(alerts) AS n FROM segments WHERE evaluation = $name", &[("name", "always")])?,
        [json!({"n": 8})]
    );
    lake.report("fitted", scratch.path("report.html"))?;
    assert_contains(&scratch.read("report.html"), &["\"threshold\":0.4"]);

    let error = lake.evaluate("e", "m", "d", None, json!({"treshold": 0.5})).unwrap_err();
    assert_contains(&error.to_string(), &["treshold"]);
    let pipeline = "version = 1\n[datasets.d]\nmetadata = 'frames.csv'\nimages = 'images'\n[models.n]\nweights = 'm'\n\
                    [evaluations.e]\nmodel = 'n'\ndataset = 'd'\ngates = ['frames>24']\n";
    assert!(!lake.run(scratch.write("pipeline.toml", pipeline))?);
    Ok(())
}
