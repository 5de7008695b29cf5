import logging

import endolake
import numpy as np
import pyarrow as pa
import pytest
import torch


def video(name, scores):
    """Two normal frames, then a lesion."""
    return {
        "video_id": name,
        "frame_number": range(len(scores)),
        "label": [0, 0] + [1] * (len(scores) - 2),
        "score": scores,
    }


def test_a_failed_gate_is_a_false_result_that_shows_its_verdict():
    result = endolake.evaluate(video("a", [0.1, 0.6, 0.9, 0.9]), gates=["recall>=1", "specificity>=0.9"])
    assert not result.passed and not result
    assert [gate[:3] for gate in result.gates] == [("recall>=1", True, 1.0), ("specificity>=0.9", False, 0.5)]
    for shown in [repr(result), result._repr_markdown_()]:
        reading, verdict = [line for line in shown.splitlines() if line][:2]
        assert reading.startswith("Read ") and "FAIL" in verdict
    assert endolake.evaluate(video("a", [0.1, 0.6, 0.9, 0.9]), gates="specificity>=0.9", threshold=0.7).passed


def test_a_result_with_no_gates_is_neither_true_nor_false():
    result = endolake.evaluate(video("a", [0.1, 0.1, 0.1, 0.1]))
    assert (result.verdict, result.passed) == ("none", None)
    with pytest.raises(ValueError, match="no gates"):
        bool(result)


def test_an_open_check_makes_a_false_result_until_it_is_settled_or_accepted():
    scores = {"video_id": "a", "frame_number": [0, 1], "score": [0.1, 0.9]}
    labels = {"video_id": list("aabb"), "frame_number": [0, 1, 0, 1], "label": [0, 1, 0, 1]}
    result = endolake.evaluate(scores, labels, gates="recall>=1")
    assert (result.verdict, bool(result)) == ("undecided", False)
    assert [(check.code, check.level) for check in result.checks] == [("unscored-videos", "block")]
    assert "unscored-videos" in repr(result)
    assert endolake.evaluate(scores, labels, gates="recall>=1", only_videos=["a"]).checks == []
    accepted = endolake.evaluate(scores, labels, gates="recall>=1", accept=["unscored-videos"])
    assert accepted and accepted.checks[0].accepted


def test_warnings_are_kept_and_logged_once(caplog):
    result = endolake.evaluate(video("a", [1, 0, 1, 1]))
    assert result.warnings == result.json["warnings"] != []
    logged = [record.message for record in caplog.records if record.levelno == logging.WARNING]
    assert logged == [
        f"{text} [{check.code}]" for text, check in zip(result.warnings, result.checks, strict=True)
    ]


def test_errors_have_the_programs_message(monkeypatch):
    monkeypatch.setenv("CLICOLOR_FORCE", "1")
    with pytest.raises(endolake.Error, match="`predictions`, row 3") as error:
        endolake.evaluate(video("a", [0.1, 0.2, 7.0]))
    assert "endolake-" not in str(error.value)
    with pytest.raises(endolake.Error, match="(?s)^unexpected argument '--treshold'.*--threshold"):
        endolake.evaluate(video("a", [0.1, 0.2, 0.3]), treshold=0.2)
    with pytest.raises(endolake.Error, match="--help.csv"):
        endolake.evaluate("--help.csv")


def test_settings_keep_their_values():
    # As float32, 0.3 is a little more and 0.7 a little less. A score still reaches itself as a threshold.
    for scores in (np.float32([0.1, 0.1, 0.3]), list(torch.tensor([0.1, 0.1, 0.7]))):
        assert endolake.evaluate(video("a", scores), threshold=scores[2]).metrics["recall"] == 1
    odd = "-x=1; $(ls) é"
    result = endolake.evaluate(
        {"label": [odd, "b"], "score": [0.1, 0.9]}, normal={odd}, threshold=0, stills=False
    )
    assert (result.json["roles"]["normal"], result.metrics["specificity"]) == ([odd], 0)


def test_fit_compare_and_query(command):
    lake = {"lake": "my lake"}
    fitted = endolake.fit(video("a", [0.1, 0.2, 0.3, 0.4]), name="all", threshold="sensitivity>=1", **lake)
    assert 0.2 < fitted.json["threshold"] <= 0.3
    endolake.evaluate(video("b", [0.1, 0.1, 0.4, 0.8]), name="fitted", fit="all", **lake)
    endolake.evaluate(video("b", [0.1, 0.1, 0.4, 0.8]), name="plain", **lake)

    comparison = endolake.compare("fitted", "plain", gates="delta.recall>=0", **lake)
    assert (comparison.passed, comparison.metrics["recall"]) == (False, (1.0, 0.5, -0.5))
    assert comparison.json == command(
        "compare", "fitted", "plain", "--gate=delta.recall>=0", "--lake=my lake"
    )
    ranked = endolake.leaderboard("plain", "fitted", rank_by="recall", **lake)
    assert ranked.table["name"].to_pylist() == ["fitted", "plain"]

    query = "SELECT site, alerts FROM segments NATURAL JOIN sites WHERE evaluation = $name AND is_lesion"
    sites = {"video_id": ["b"], "site": ["=1+1"]}
    found = endolake.sql(query, parameters={"name": "plain"}, tables={"sites": sites}, **lake)
    assert found.to_pylist() == [{"site": "=1+1", "alerts": 1}]
    empty = endolake.sql("SELECT 1.5::float AS x, [1] AS y WHERE false", "my lake")
    assert (empty.num_rows, empty.schema.types) == (0, [pa.float32(), pa.list_(pa.int64())])
    for broken, message in [
        ("SELECT nothing FROM segments", "nothing"),
        ("SELECT 1 / (alerts - 1) FROM segments", "zero"),
    ]:
        with pytest.raises(endolake.Error, match=message):
            endolake.sql(broken, **lake)


def test_run(tmp_path):
    (tmp_path / "p.csv").write_text("video,frame,label,score\na,0,0,0.1\na,1,1,0.4\n")
    (tmp_path / "pipeline.toml").write_text(
        'version = 1\n[evaluations.e]\npredictions = "p.csv"\ngates = ["recall>=1"]\n'
    )
    assert endolake.run(dry_run=True).steps["name"].to_pylist() == ["e"]
    failed = endolake.run()
    assert (failed.passed, failed.evaluations["e"].passed, failed.evaluations["e"].metrics["recall"]) == (
        False,
        False,
        0,
    )
    assert endolake.run(
        set={"evaluations.e.threshold": 0.3, "evaluations.e.gates": ["recall>=1", "fp<=0"]}
    ).passed


def test_ood_takes_a_torch_layer():
    # Known frames have top logits of 1 to 20. Two unknown ones have 10.5, and 18 have 0.5.
    known = torch.arange(1.0, 21)[:, None] * torch.eye(3)[torch.arange(20) % 2]
    known[:, 2] = 0.01 * (torch.arange(20) % 3)
    unknown = torch.tensor([[top, 0, 9] for top in [10.5] * 2 + [0.5] * 18])
    head = torch.nn.Linear(3, 2, bias=False)
    head.weight.data = torch.eye(3)[:2]
    features = {
        "split": ["train"] * 20 + ["test"] * 40,
        "ood_set": [None] * 40 + ["near"] * 20,
        "label": [0, 1] * 20 + [None] * 20,
        "features": torch.cat([known, known, unknown]),
    }
    result = endolake.ood(features, head, detectors=["maxlogit", "residual"], set={"residual.d": 2})
    assert result.table["auroc"].to_pylist() == pytest.approx([0.95, 1.0])
