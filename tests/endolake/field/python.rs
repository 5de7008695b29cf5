//! Files that the field's own libraries have saved.

use std::fs;

use super::*;
use crate::support::{assert_contains, finish, project_file, python};

#[test]
#[ignore = "needs Python with NumPy, PyTorch, pandas and Delta"]
fn what_numpy_pandas_and_delta_save_gives_the_verdict_of_its_clean_twin() {
    let scratch = folder(&[]);
    let script = project_file("tests/endolake/field/save_tables.py");
    finish(python().arg(script).current_dir(scratch.path(""))).expect_code(0);
    let of_one_video = [
        "clip.npz --labels labels.csv",
        "clip.npy --labels labels.csv",
        "probs.npy --labels labels.csv --classes Normal,Polyp",
        "matrix.npy --labels labels.csv --header frame,score",
        "clip.txt --labels labels.csv --header frame,score",
        "records.npy --labels truth.npy",
        "all.npz",
        "float32.parquet",
        "range.parquet",
        "index.parquet",
        "merged.xlsx",
        "paths.csv",
        "lists.parquet",
        "lists.csv",
        "lists.xlsx",
        "lists.jsonl",
        "tensors.csv",
        "float32.parquet --labels times.xlsx --fps 2 --unlabelled normal",
        "float32.parquet --labels times.parquet --fps 2 --unlabelled normal",
        "spark",
        "delta",
    ];
    let of_stills = ["probs.npy --labels truth.npy", "probs.npy --labels onehot.npy"];
    for (cases, videos) in [(&of_one_video[..], 1), (&of_stills, 0)] {
        for arguments in cases {
            // Two of the scores are a float32's 0.7.
            let result = eval(&scratch, &format!("{arguments} --threshold 0.7"));
            assert_eq!(
                (counts(&result), &result["metrics"]["videos"]),
                (USUAL, &videos.into()),
                "{arguments}"
            );
        }
    }
    assert_contains(&warnings(&eval(&scratch, "spark")), &["may not have finished"]);

    fs::remove_file(scratch.path("delta/_delta_log/00000000000000000000.json")).unwrap();
    for (arguments, parts) in [
        ("formula.xlsx --unlabelled normal", ["cell D5", "no stored value"]),
        ("objects.npz", ["`paths`", "astype(str)"]),
        ("uneven.npz", ["`labels` has 5", "`probs` has 6"]),
        ("sorted.parquet --labels labels.csv", ["sorted.parquet", "its index"]),
        ("scores.pt", ["torch.save", "numpy.savez"]),
        ("delta", ["Delta", "version 0"]),
        ("marked", ["Delta", "deletion vectors"]),
    ] {
        assert_contains(&refusal(&scratch, arguments), &parts);
    }
}
