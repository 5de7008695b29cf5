//! `compare` of three evaluations or more.

use serde_json::json;

use super::{HEADER, eval, video, words};
use crate::support::{Scratch, assert_contains, column};

#[test]
fn ranks_are_certain_only_where_differences_survive_the_correction() {
    let scratch = Scratch::new();
    // Forty videos with one lesion each, of which each model finds the first so many.
    for (name, found) in [("poor", 8), ("best", 38), ("close", 37)] {
        let videos = (0..40)
            .map(|index| video(&format!("v{index}"), "0110", if index < found { "0110" } else { "0000" }));
        eval(&scratch, &(HEADER.to_owned() + &videos.collect::<String>()), &format!("--name {name}"));
    }
    let board = scratch.json(&words("compare poor best close"));
    assert_eq!(board["metric"], "event_f1_10");
    let entries =
        ["name", "value", "rank", "best_rank", "worst_rank"].map(|name| column(&board["entries"], name));
    let values = [76.0 / 78.0, 74.0 / 77.0, 16.0 / 48.0];
    assert_eq!(json!(entries), json!([["best", "close", "poor"], values, [1, 2, 3], [1, 1, 3], [2, 2, 3]]));
    assert_eq!(column(&board["pairs"], "is_significant"), [false, true, true]);

    let screen = scratch.ok(&words("compare poor best close --rank-by fn")).stdout;
    assert_contains(
        &screen,
        &["Ranked by fn, on 160 shared frames", "1 to 2", "38 of 40", "correction: 2 of 3"],
    );
    assert!(screen.find("best") < screen.find("poor"));

    eval(&scratch, &(HEADER.to_owned() + &video("v0", "0110", "0110")), "--name short --tolerance 1");
    assert_contains(&scratch.ok(&words("compare poor best short")).stdout, &["156 frames, with 39 lesions"]);
    let refusals = [
        ("--gate tp>=1", "one candidate"),
        ("--rank-by aurco", "`auroc`"),
        ("--rank-by mcc", "has no mcc"),
        ("best", "twice"),
    ];
    for (options, expected) in refusals {
        assert_contains(&scratch.error(&words(&format!("compare poor best close {options}"))), &[expected]);
    }
}
