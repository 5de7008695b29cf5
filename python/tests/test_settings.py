"""What an editor or a type checker makes of the keywords."""

import re
import subprocess
import sys
from pathlib import Path

CALLS = """\
import endolake
endolake.evaluate("a.csv", threshold=0.8, gates=["fp<=0"], by="site", tags={"epoch": 3}, scores="logit")
endolake.evaluate("a.csv", thresholds={"ulcer": 0.3}, columns={"video": "exam"}, lesion=("a", "b"), fit=None)
endolake.fit("a.csv", name="steady", threshold="sensitivity>=0.95", smooth=True, classes=["a", "b"])
endolake.Accumulator(min_run=3).compute("ward", name="run")
endolake.evaluate("a.csv", treshold=0.8)
endolake.evaluate("a.csv", min_run="three")
endolake.evaluate("a.csv", scores="logits")
endolake.compare("a", "b", smooth=True)
"""


def test_a_type_checker_finds_wrong_keywords_and_values():
    Path("calls.py").write_text(CALLS)
    checked = subprocess.run([sys.executable, "-m", "mypy", "calls.py"], capture_output=True, text=True)
    assert re.findall(r"calls.py:(\d+): error", checked.stdout) == ["6", "7", "8", "9"], checked.stdout
