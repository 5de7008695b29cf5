// The sections that follow a model in use: the trend over releases, drift and abstention.

/** @returns {Child} */
function trendSection() {
  const { history } = data;
  /** @type {(title: string, about: string, measure: string) => Child} */
  const plot = (title, about, measure) => {
    const rows = history.filter((row) => row[measure] != null);
    /** @type {(some: Row[]) => Pick<Series, "points" | "tips">} */
    const trace = (some) => ({ points: some.map((row) => [row.sequence, row[measure]]), tips: some.map((row) => row.evaluation) });
    return rows.length > 0 && figure(title, about, chart({ label: "Verdict", whole: true, range: [0.5, history.length + 0.5] }, { label: title }, [
      { label: rows.some((row) => row.passed) ? "Passed" : "No gates", colour: COLOURS.blue, dot: 3.5, ...trace(rows.filter((row) => row.passed !== false)) },
      { label: "Did not pass", colour: COLOURS.red, line: false, dot: 6, ...trace(rows.filter((row) => row.passed === false)) },
    ], 190));
  };
  return history.length > 0 && [
    grid(
      plot("Lesions found", "Higher is better.", "lesion_sensitivity"),
      plot("False alarms a video", "Lower is better.", "false_alarms_per_video"),
      plot(titleOf("tji_mean"), "Lower is better.", "tji_mean"),
      plot("AUROC", "Higher is better.", "auroc"),
      plot("Alerts", "The share of all frames, labelled or not.", "alert_share"),
      plot("Unknown frames", "The share flagged as out of distribution.", "ood_share")),
    table([...history].reverse(), [
      ["Verdict", (row) => fixed(row.sequence)], ["Date", (row) => row.judged_at.slice(0, 10)],
      ["Data", (row) => row.dataset], ["Model", (row) => row.model],
      ["Result", (row) => (row.passed == null ? "no gates"
        : html("span", { class: row.passed ? "good" : "bad" }, row.passed ? "✓ passed" : row.verdict === "fail" ? `✗ ${row.failed_gates.join(", ")}` : "? undecided"))],
    ], { page: 10, noun: "verdict" }),
  ];
}

/** @returns {Child} */
function driftSection() {
  return data.comparison && figure(`Each video of the candidate against the whole baseline, ${data.comparison.baseline.name}`, "Shares of all its frames, labelled or not.",
    table(data.comparison.drift, [
      ["Video", (row) => (row.video_id == null ? "(stills)" : viewerLink({ video: row.video_id }, row.video_id))],
      ["Frames", (row) => fixed(row.frames), "number"],
      ...(data.evaluation.counts.flagged_ood == null ? [] : numberColumns(4, ["Share that is unknown", "ood_share"], ["Above the baseline's by", "ood_excess"])),
      ...numberColumns(4, ["Share that alerts", "alert_share"], ["Above the baseline's by", "alert_excess"]),
    ], { page: 8, noun: "video" }));
}

/** @type {Record<string, string>} */
const POLICIES = { none: "Judged like any other", suppress: "Never alert", review: "Always alert" };

/** @returns {Child} */
function abstentionSection() {
  const { abstention, risk_coverage } = data.evaluation.tables;
  /** @type {(title: string, about: string, measure: string, axis: Axis) => Child} */
  const plot = (title, about, measure, axis) => {
    const curves = grouped(risk_coverage.filter((row) => row[measure] != null), (row) => row.score);
    return curves.length > 0 && figure(title, about, chart({ label: "Share of frames kept", range: UNIT }, axis,
      curves.map(([label, rows], index) => ({ label, ...pen(index), points: rows.map((row) => [row.coverage, row[measure]]) }))));
  };
  return risk_coverage.length > 0 && [
    abstention.length > 0 && figure("Frames flagged as unknown", "What each treatment does. A lesion frame that is suppressed counts as missed.", table(abstention, [
      ["Unknown frames", (row) => (row.is_current ? html("b", {}, POLICIES[row.abstain]) : POLICIES[row.abstain])],
      ...numberColumns(0, ["Missed lesions", "missed_lesions"], ["False alarms", "false_alarms"]),
      ...numberColumns(1, [titleOf("vrbi"), "vrbi_mean"], [titleOf("tji"), "tji_mean"]),
      ...numberColumns(4, ["Share of lesion frames found", "recall"], ["Share reviewed", "review_fraction"]),
    ])),
    grid(
      plot("Risk and coverage", "Frames with the lowest score are kept first. A useful score keeps the errors for last.", "risk", { label: "Share of kept frames judged wrong" }),
      plot("What abstaining misses", "Lesion frames that are kept and alert.", "recall", { label: "Recall", range: UNIT })),
  ];
}
