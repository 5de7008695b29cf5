//! Where a classifier looks, with a network that is wired by hand to see red.

use endolake_image::decode;
use serde_json::json;

use super::*;
use crate::models::{file, head, redness};
use crate::report::view::View;
use crate::support::assert_contains;

/// The crop keeps x from 64 to 192. Its 4 × 4 cells each read their top left pixel, so this is the cell (3, 1).
const RED: [f64; 4] = [160.0, 32.0, 192.0, 56.0];

/// Both lesions are red at [`RED`]. Only the first has its true box there.
fn right_for_one_of_two() -> Scratch {
    let scratch = Scratch::new();
    for (name, lesion) in [("right", Some(RED)), ("wrong", Some(RED)), ("normal", None)] {
        write_picture(&scratch, &format!("images/{name}.png"), lesion);
    }
    scratch.write("truth.csv", "path,label,x1,y1,x2,y2\nright.png,Polyp,160,32,192,64\nwrong.png,Polyp,64,32,128,96\nnormal.png,Normal,,,,\n");
    scratch.write("red.safetensors", file(&[("", &redness()), ("", &head("fc", &[-1.0, 1.0]))]));
    scratch.ok(&words("ingest images truth.csv --name d --split-all test"));
    scratch.ok(&words("infer --dataset d --model red.safetensors --classes Normal,Polyp --resize 128 --crop 128 --mean 0,0,0 --std 1,1,1"));
    scratch
}

/// One red cell of 16 gives a probability of 0.00016, and none gives 0.00005.
const JUDGED: &str = "--dataset d --model red --threshold 0.0001";

#[test]
fn peaks_lie_on_the_whole_frame_and_are_counted_beside_chance() {
    let scratch = right_for_one_of_two();
    assert_eq!(eval(&scratch, JUDGED)["metrics"]["pointing_accuracy"], Value::Null);
    let gated =
        scratch.run(&words(&format!("eval {JUDGED} --gate pointing_accuracy>=0.9 --name e --format json")));
    let result = gated.expect_code(1).json();
    assert_close(&result["metrics"]["pointing_accuracy"], 0.5, 0.0);
    assert_close(
        &result["metrics"]["pointing_chance"],
        (32.0 * 32.0 + 64.0 * 64.0) / 2.0 / (256.0 * 128.0),
        1e-12,
    );
    assert_eq!(
        scratch.sql("SELECT x_min, y_min, matched_box FROM boxes WHERE evaluation = 'e' AND side = 'peak' AND class = 'lesion' ORDER BY frame_key"),
        json!([0.into(), Value::Null].map(|matched| json!({"x_min": 176.0 / 256.0, "y_min": 48.0 / 128.0, "matched_box": matched})))
    );

    // No threshold bears on the peaks, so they are worked out once.
    scratch.ok(&words("gc --delete"));
    let again = scratch.ok(&words("eval --dataset d --model red --heat-maps --name silent"));
    assert!(!again.stderr.contains("class activation maps"), "{}", again.stderr);
    assert_contains(&again.stdout, &["no lesion frame with a true box alerts"]);
}

#[test]
fn view_draws_a_heat_map_on_request() {
    let scratch = right_for_one_of_two();
    eval(&scratch, &format!("{JUDGED} --name e"));
    let view = View::start(&scratch, "");
    let green_at = |drawing: &str, [x, y]: [usize; 2]| {
        let picture =
            decode(&view.get(&format!("/still?evaluation=e&key=wrong.png&draw={drawing}")).1).unwrap();
        json!(picture.pixels[3 * (y * picture.width + x) + 1])
    };
    // What the model does not look at keeps a quarter of its brightness.
    for (drawing, far_away, at_peak) in [("boxes", 40.0, 40.0), ("heat-maps", 10.0, 170.0)] {
        assert_close(&green_at(drawing, [20, 100]), far_away, 4.0);
        assert_close(&green_at(drawing, [176, 48]), at_peak, 40.0);
    }
}
