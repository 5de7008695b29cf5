"""What the commands print, as objects. Every figure and verdict in them is the program's."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import pyarrow as pa

Verdict: TypeAlias = Literal["pass", "fail", "undecided", "none"]


class Gate(NamedTuple):
    """A rule such as `auroc>=0.95`, and how it came out."""

    gate: str
    passed: bool
    value: float | None
    why: str


class Check(NamedTuple):
    """What bears on whether the figures can be trusted. An open `block` stops a pass."""

    code: str
    level: Literal["note", "block", "refuse"]
    seen: str
    advice: str | None
    accepted: bool


class Difference(NamedTuple):
    """A metric on the frames that two evaluations share."""

    baseline: float | None
    candidate: float | None
    delta: float | None


@dataclass(frozen=True, repr=False)
class Result:
    """Prints as the command's screen, in a notebook too."""

    json: dict[str, Any]
    """All that the command prints with `--format json`."""
    passed: bool | None
    """Whether the verdict is `pass`: `None` with no gates, and `True` if the command judges nothing."""
    warnings: list[str]
    """What to know about the input before trusting the figures."""
    _screen: str | None = None
    _markdown: str | None = None

    def __repr__(self) -> str:
        return self._screen or f"{type(self).__name__}(passed={self.passed}, warnings={self.warnings})"

    def _repr_markdown_(self) -> str | None:
        return self._markdown


class Judged(Result):
    """A result with a verdict. It is true when that is `pass`."""

    @property
    def verdict(self) -> Verdict:
        """`undecided` means that no gate fails, but a check is open or a gate could not be judged."""
        verdict: Verdict = self.json.get("verdict", "none")
        return verdict

    def __bool__(self) -> bool:
        if self.passed is None:
            raise ValueError("no gates were given, so the result has neither passed nor failed")
        return self.passed


class Gated(Judged):
    @property
    def checks(self) -> list[Check]:
        """Give the code of an open one to `accept=[...]`, or follow its advice."""
        return [Check(*(check[field] for field in Check._fields)) for check in self.json["checks"]]

    @property
    def gates(self) -> list[Gate]:
        return [Gate(*(gate[field] for field in Gate._fields)) for gate in self.json["gates"]]


class Evaluation(Gated):
    """The result of `evaluate` or `stress`."""

    @property
    def headline(self) -> dict[str, Any]:
        """The sentences and figures that the screen and the report open with."""
        return dict(self.json["headline"])

    @property
    def metrics(self) -> dict[str, float | None]:
        """`None` is for a metric that these frames leave undefined; `json["undefined"]` says why."""
        return dict(self.json["metrics"])

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The interval of each metric that has one."""
        return {metric: (low, high) for metric, (low, high) in self.json["intervals"].items()}

    @property
    def groups(self) -> pa.Table:
        """The metrics of each group of `by` and of each finding, a row each."""
        return _table(
            [
                {key: row[key] for key in ("group_by", "group_value")} | row["metrics"]
                for row in self._groups()
            ]
        )

    @property
    def weak_slices(self) -> pa.Table:
        """The kinds of frame with markedly more mistakes. Only a stored evaluation is searched."""
        return _table(self.json.get("weak_slices", []))

    @property
    def stress(self) -> pa.Table:
        """Each metric under each stress, beside its clean value, as in the table `stress_metrics`."""
        tests = self.json.get("stress", [])
        return _table([row | {"repeat": test["repeat"]} for test in tests for row in test["metrics"]])

    @property
    def tags(self) -> dict[str, str]:
        """Those that `evaluate` was given, as text."""
        return dict(self.json.get("tags", {}))

    def flat(self, prefix: str = "") -> dict[str, float]:
        """Every figure that is defined, for a logger: `auroc`, `auroc.low`, `site/north/auroc` and so on.

        The frames with no `site` are under `no_site/`, and a finding is under `finding/polyp/`.
        """
        figures = _figures(self.json, prefix)
        for group in self._groups():
            column, value = group["group_by"], group["group_value"]
            figures |= _figures(
                group, f"{prefix}no_{column}/" if value is None else f"{prefix}{column}/{value}/"
            )
        return figures

    def _groups(self) -> list[dict[str, Any]]:
        groups = self.json["groups"]
        return [*groups, *(row for row in self.json["findings"] if row not in groups)]


class Comparison(Gated):
    """The result of `compare`."""

    @property
    def metrics(self) -> dict[str, Difference]:
        rows = self.json["metrics"]
        return {row["metric"]: Difference(*(row[field] for field in Difference._fields)) for row in rows}

    @property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """The paired interval of each `delta` that has one."""
        return {
            row["metric"]: (row["low"], row["high"]) for row in self.json["metrics"] if row["low"] is not None
        }


class Rows(Result):
    """The result of `ood` or `leaderboard`."""

    @property
    def table(self) -> pa.Table:
        """A row for each detector and OOD set, or for each entry."""
        return _table(self.json["results" if "results" in self.json else "entries"])


class Run(Judged):
    """The result of `run`."""

    @property
    def evaluations(self) -> dict[str, Evaluation]:
        judged = self.json.get("evaluations", {}).items()
        return {name: Evaluation(json, json["passed"], json["warnings"]) for name, json in judged}

    @property
    def steps(self) -> pa.Table:
        """What was computed, and what was up to date."""
        return _table(self.json["steps"])


def _figures(measured: dict[str, Any], prefix: str) -> dict[str, float]:
    figures = dict(measured["metrics"])
    for metric, (low, high) in measured["intervals"].items():
        figures |= {f"{metric}.low": low, f"{metric}.high": high}
    return {prefix + name: float(value) for name, value in figures.items() if value is not None}


def _table(rows: list[dict[str, Any]]) -> pa.Table:
    # `from_pylist` would keep only the first row's columns.
    return pa.Table.from_struct_array(pa.array(rows)) if rows else pa.table({})
