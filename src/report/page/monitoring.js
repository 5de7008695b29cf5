// The sections that follow a model in use: the trend over releases, drift, abstention and the review queue.

/** @returns {Child} */
function trendSection() {
  const { history } = data;
  /** @type {(title: string, about: string, measure: string) => Child} */
  const plot = (title, about, measure) => {
    const rows = history.filter((row) => row[measure] != null);
    /** @type {(some: Row[]) => Pick<Series, "points" | "tips">} */
    const trace = (some) => ({ points: some.map((row) => [row.sequence, row[measure]]), tips: some.map((row) => row.evaluation) });
    return rows.length > 0 && figure(title, about, chart({ label: "Verdict", whole: true, range: [0.5, history.length + 0.5] }, { label: measure }, [
      { label: "Passed", colour: COLOURS.blue, dot: 3.5, ...trace(rows.filter((row) => row.passed)) },
      { label: "Failed", colour: COLOURS.red, line: false, dot: 6, ...trace(rows.filter((row) => !row.passed)) },
    ], 190));
  };
  return history.length > 0 && [
    grid(
      plot("Lesions found", "Higher is better.", "lesion_sensitivity"),
      plot("False alarms a video", "Lower is better.", "false_alarms_per_video"),
      plot("Flicker on a lesion", "Lower is better.", "tji_mean"),
      plot("AUROC", "Higher is better.", "auroc"),
      plot("Alerts", "The share of all frames, labelled or not.", "alert_share"),
      plot("Unknown frames", "The share flagged as out of distribution.", "ood_share")),
    table([...history].reverse(), [
      ["Verdict", (row) => fixed(row.sequence)], ["Date", (row) => row.judged_at.slice(0, 10)],
      ["Data", (row) => row.dataset, "name"], ["Model", (row) => row.model, "name"],
      ["Result", (row) => html("span", { class: row.passed ? "good" : "bad" }, row.passed ? "✓ passed" : `✗ ${row.failed_gates.join(", ")}`)],
    ], 10),
  ];
}

/** @returns {Child} */
function driftSection() {
  return data.comparison && figure("Each video against the baseline", "Shares of all its frames, labelled or not, and how far each is above the share in the whole baseline.",
    table(data.comparison.drift, [
      ["Video", (row) => (row.video_id == null ? "(stills)" : viewerLink(row.video_id, undefined, row.video_id)), "name"],
      ["Frames", (row) => fixed(row.frames), "number"],
      ...numberColumns(3, ["Unknown", "ood_share"], ["Excess", "ood_excess"], ["Alerts", "alert_share"], ["Excess", "alert_excess"]),
    ], 8));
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
      ["Unknown frames", (row) => (row.is_current ? html("b", {}, POLICIES[row.abstain]) : POLICIES[row.abstain]), "name"],
      ...numberColumns(0, ["Missed lesions", "missed_lesions"], ["False alarms", "false_alarms"]),
      ...numberColumns(1, ["Burden", "vrbi_mean"], ["Jitter", "tji_mean"]),
      ...numberColumns(3, ["Recall", "recall"], ["Share reviewed", "review_fraction"]),
    ])),
    grid(
      plot("Risk and coverage", "Frames with the lowest score are kept first. A useful score keeps the errors for last.", "risk", { label: "Share of kept frames judged wrong" }),
      plot("What abstaining misses", "Lesion frames that are kept and alert.", "recall", { label: "Recall", range: UNIT })),
  ];
}

/** @returns {Child} */
function reviewSection() {
  const { review_queue } = data.evaluation.tables;
  /** @type {(row: Row) => Child} */
  const where = (row) => row.path ?? placeLink({ video_id: row.video_id, first_frame: row.start_frame, last_frame: row.end_frame });
  return review_queue.length > 0 && [
    html("p", { class: "muted" }, "The most unknown, unstable and uncertain stretches, in turn. endolake export review_queue gives them as a CSV file, whose corrected labels can be ingested."),
    table(review_queue, [
      ["Video, frames", where, "name"], ["Reason", (row) => row.reason], ["Label", (row) => row.label],
      ...numberColumns(0, ["Unknown frames", "ood_frames"], ["Changes of alert", "alert_changes"]),
      ...numberColumns(2, ["Uncertainty", "uncertainty"], ["Peak p", "peak_p_lesion"]),
    ], 9),
  ];
}
