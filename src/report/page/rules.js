// What other alert rules would do, and the flags that give each.

/** @returns {Child} */
function sweepSection() {
  const rows = data.evaluation.tables.sweep.filter((row) => row.lesion_sensitivity != null);
  if (!rows.length) return null;
  const shapes = grouped(rows, ruleShape).filter(([, rules]) => rules.length > 1);
  const current = rows.filter((row) => row.is_current);
  const lines = [
    ...shapes.map(([label, rules], index) => ({ label, ...pen(index), dot: 2.5, rules })),
    { label: "The rule in use", colour: COLOURS.ink, line: false, dot: 6, rules: current },
  ];
  const lowest = Math.min(0.9, Math.floor(10 * Math.min(...rows.map((row) => row.lesion_sensitivity))) / 10);
  /** @type {(title: string, about: string, measure: string, axis: Axis) => Child} */
  const plot = (title, about, measure, axis) => {
    /** @type {(rules: Row[]) => Pick<Series, "points" | "tips">} */
    const trace = (rules) => {
      const defined = rules.filter((row) => row[measure] != null).sort((a, b) => a.threshold - b.threshold);
      return { points: defined.map((row) => [row[measure], row.lesion_sensitivity]), tips: defined.map((row) => row.flags) };
    };
    return rows.some((row) => row[measure] != null) && figure(title, about, chart(axis, { label: titleOf("lesion_sensitivity"), range: [lowest, 1] },
      lines.map(({ rules, ...line }) => ({ ...line, ...trace(rules) })))[0]);
  };
  /** @type {(a: Row, b: Row) => boolean} */
  const beats = (a, b) => a.lesion_sensitivity >= b.lesion_sensitivity && a.false_alarms <= b.false_alarms;
  // An alert that is always on finds every lesion with few false alarms, so F1 has to keep such rules out.
  const ranked = rows.filter((row) => row.f1 >= 0.9 * current[0]?.f1)
    .sort((a, b) => b.lesion_sensitivity - a.lesion_sensitivity || a.false_alarms - b.false_alarms || b.f1 - a.f1);
  const gains = ranked.filter((row, at) => !ranked.slice(0, at).some((other) => beats(other, row)) && !row.is_current);
  return [
    html("p", { class: "muted" }, "A rule marked “not live” looks ahead, so it suits only recorded video. Choose a rule with endolake fit, on validation frames, and not from these."),
    fill(figure("Rules worth a look", "The one in use, then those that no other beats, within a tenth of its F1. Give endolake eval these flags in place of your own for the rule, and it gives these numbers.",
      table([...current, ...gains], [
        ["Rule", (row) => [row.is_current ? html("b", {}, `In use: ${ruleShape(row)}`) : ruleShape(row), html("code", { class: "beneath flags" }, row.flags.split(/ (?='?--)/).map((/** @type {string} */ flag) => [html("span", {}, flag), " "]))]],
        ...["lesion_sensitivity", "false_alarms", "review_fraction", "fdl_mean", "tji_mean"].map((metric) => /** @type {TableColumn<Row>} */ ([heading(metric), (row) => row.shown[metric], "number"])),
      ], { page: 8, noun: "rule" })), { id: "rules" }, []),
    html("p", { class: "muted" }, "Each line is one kind of rule, from a low threshold to a high one. Up and to the left is better, and a point's tip has its flags."),
    html("div", { class: "grid three" },
      plot("False alarms", "What it costs a reader to find more lesions.", "false_alarms_per_video", { label: "False alarms a video", compress: true }),
      plot("Latency", "A rule that waits makes the first alert come later.", "fdl_mean", { label: "Mean frames before the first alert" }),
      plot(titleOf("tji"), "Smoothing and hysteresis steady the alert.", "tji_mean", { label: "Changes of alert in 1,000 lesion frames" })),
    legend(lines),
  ];
}
