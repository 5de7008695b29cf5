use serde_json::json;

use super::{HEADER, video};
use crate::support::{Scratch, assert_close, assert_contains, column, words};

#[test]
fn drift_gives_the_worked_values_with_no_labels() {
    let scratch = Scratch::new();
    scratch.write("old.csv", HEADER.to_owned() + &video("r", "0000000011", "1111111199", "1000000000"));
    let new = [video("a", "----", "1111", "0110"), video("b", "------", "191919", "000000")];
    scratch.write("new.csv", HEADER.to_owned() + &new.concat());
    scratch.ok(&words("eval old.csv --name reference"));
    assert_contains(&scratch.ok(&words("eval new.csv --name new")).stderr, &["no frame has a label"]);

    let drift =
        &scratch.json(&words("compare reference new --gate drift.ood_share<=0.1 --report r.html"))["drift"];
    let excesses = column(&drift["measures"], "excess");
    excesses
        .iter()
        .zip([0.2 - 0.1, 0.5 - 0.1, 0.3 - 0.2, 0.5 - 0.2])
        .for_each(|(found, excess)| assert_close(found, excess, 1e-12));
    assert_eq!(json!(column(&drift["measures"], "video_id")), json!([null, "a", null, "b"]));
    assert_eq!(column(&drift["videos"], "ood_excess"), [0.4, -0.1]);

    let failed =
        scratch.run(&words("compare reference new --gate drift.ood_share_worst<=0.2")).expect_code(1);
    assert_contains(&failed.stdout, &["from 0.1000 to 0.5000 in `a`", "+0.4000"]);
    assert_contains(
        &scratch.run(&words("compare reference new --gate delta.auroc>=0")).expect_code(1).stdout,
        &["no labels"],
    );
    assert_contains(&scratch.error(&words("compare reference new --gate drift.ood<=0")), &["`ood_share`"]);

    scratch.write("plain.csv", "video,frame,label,score\nx,1,0,0.9\nx,2,1,0.9\n");
    scratch.ok(&words("eval plain.csv --name plain"));
    let undefined = scratch.run(&words("compare reference plain --gate drift.ood_share<=0.9")).expect_code(1);
    assert_contains(&undefined.stdout, &["no OOD detector", "on their own frames"]);
    let unpaired = scratch.json(&words("compare reference plain --unpaired"));
    assert!(
        unpaired["metrics"]
            .as_array()
            .unwrap()
            .iter()
            .any(|row| row["metric"] == "specificity" && row["delta"] == -1.0)
    );
}
