//! Every stage, called from Rust.

use endolake::{Evaluation, Lake};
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
    let mut batches = Vec::new();
    lake.frames("d", json!({"split": "test", "batch_size": 5}), |batch| {
        batches.push(batch);
        Ok(())
    })?;
    assert_eq!(batches.iter().map(Vec::len).collect::<Vec<_>>(), [5, 3]);
    let last = &batches[1][2];
    assert_eq!((last.video_id.as_deref(), last.frame_number, last.width), (Some("test"), Some(7), 32));
    assert_eq!(
        (&last.labels[..], &last.pixels[..6]),
        (&["Polyp".to_owned()][..], &[230, 84, 7, 230, 84, 8][..])
    );
    let stopped = lake.frames("d", json!({}), |_| Err("out of memory".into()));
    assert_contains(&stopped.unwrap_err().to_string(), &["out of memory"]);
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

#[test]
fn a_program_fits_on_one_file_and_judges_another() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    let scratch = Scratch::new();
    let evaluation = |video: &str| {
        let rows = format!("v,f,label,score\n{video},1,0,0.1\n{video},2,1,0.3\n{video},3,1,0.4\n");
        Evaluation::new(scratch.write(video, rows)).set("column", json!({"video": "v", "frame": "f"}))
    };
    let lake = Lake::create(scratch.path("lake"))?;
    evaluation("a").fit(&lake, "all", json!({"threshold": "sensitivity>=1"}))?;
    assert_eq!(evaluation("b").run()?.value("recall"), Some(0.0));
    let fitted = evaluation("b").with_fit(&lake, "all").run()?;
    assert_eq!([fitted.value("recall"), fitted.value("specificity")], [Some(1.0); 2]);
    assert!(evaluation("a").with_fit(&lake, "all").run().is_err());
    Ok(())
}
