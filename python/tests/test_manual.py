"""The tutorial, its notebook, and the Python of the README."""

import logging
import re
from pathlib import Path

import endolake
import nbformat
import numpy as np
import pyarrow as pa
from nbclient import NotebookClient
from notebook import DOCS, notebook


def run_page(page):
    names = {}
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    exec("\n".join(blocks), names)
    return names


def test_the_tutorial_ships_the_better_model_and_its_gates_reject_bad_ones(caplog):
    page = run_page(DOCS / "tutorial.md")
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []
    assert page["old"].checks == page["new"].checks == []
    assert page["ship"]
    failed = [gate.gate for gate in page["old"].gates if not gate.passed]
    assert failed == ["false_events_per_1000.high<=2", "tji_pooled[length=*]<=200"]
    assert page["new"].metrics["lesions"] == 80 and Path("new.html").exists()
    assert not endolake.compare("new", "old", gates=page["NON_INFERIORITY"]).passed

    labels = endolake.sql(
        """SELECT video_id, frame_number, attributes['site'] AS site, labels FROM frames
           WHERE dataset = 'study' AND split = 'test' ORDER BY video_id, frame_number"""
    )
    truth = np.array([classes == ["Bleeding"] for classes in labels["labels"].to_pylist()])
    faultless = 0.1 + 0.8 * truth
    is_south = np.array(labels["site"]) == "south"

    def passes(scores, rows=slice(None)):
        predictions = labels.select(["video_id", "frame_number"]).append_column("score", pa.array(scores))
        return endolake.evaluate(predictions[rows], labels, gates=page["gates"]).passed

    assert passes(faultless)
    assert not passes(faultless, slice(150, None))
    for scores in (
        0.9 + faultless / 10,
        faultless / 10,
        np.random.default_rng(0).random(len(truth)),
        faultless * is_south,
    ):
        assert not passes(scores)


def test_the_notebook_is_the_tutorial_and_shows_the_verdict():
    saved = nbformat.read(DOCS / "tutorial.ipynb", as_version=4)
    assert saved == notebook(), "run `just notebook`"
    NotebookClient(saved, timeout=600, extra_arguments=["--HistoryManager.enabled=False"]).execute()
    outputs = [output for cell in saved.cells for output in cell.get("outputs", [])]
    verdicts = [
        output.data["text/markdown"] for output in outputs if "text/markdown" in output.get("data", {})
    ]
    assert sum("### PASS" in verdict for verdict in verdicts) == 2, verdicts
    assert outputs[-1].text == "Ship\n"


def test_the_example_of_the_python_page():
    # One lesion, found; and one alert outside it.
    page = run_page(DOCS / "python.md")
    result = page["result"]
    assert (page["figures"]["val/recall"], page["figures"]["val/fp"]) == (1, 1)
    assert (result.passed, result.metrics["lesions_found"], result.metrics["false_events"]) == (False, 1, 1)
