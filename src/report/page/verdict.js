// The first screen, which says what the terminal's does: the verdict, the counts, each finding and subgroup, and FROC.

const { metrics: overall } = data.evaluation;
const judgesLesions = !!overall.videos?.value && data.evaluation.has_lesion_classes;
const sharesAllFrames = judged.every((side) => !data.comparison || side.metrics.frames?.value === data.comparison.frames);

/** @type {(check: Check) => string} */
const checkText = ({ seen, advice }) => (advice ? `${seen}; ${advice}` : seen);
const notes = data.checks.filter((check) => check.level === "note").map(checkText);

/** @type {(metrics: Metrics, name: string) => number} */
const valueOf = (metrics, name) => metrics[name]?.value ?? 0;

/** What a reader would otherwise have to find in the table of findings. @returns {Child[]} */
function alarms() {
  const { findings, lesions_by_class } = data.evaluation;
  const counts = findingNames.length ? findings.map(({ name, metrics }) => ({ class: name, lesions: valueOf(metrics, "lesions"), found: valueOf(metrics, "lesions_found") })) : lesions_by_class;
  const blind = counts.filter(({ lesions, found }) => lesions > 0 && found === 0).sort((a, b) => b.lesions - a.lesions);
  const loudest = findingNames.length ? findings.reduce((a, b) => (valueOf(b.metrics, "false_events") > valueOf(a.metrics, "false_events") ? b : a)) : null;
  return [
    blind.length > 0 && html("li", {}, html("b", { class: "bad" }, "Never found: "), blind.map((row) => `${row.class} (0 of ${count(row.lesions, "lesion")})`).join(", "), "."),
    loudest && valueOf(loudest.metrics, "false_events") > 0 && html("li", {}, html("b", { class: "bad" }, "Most false events: "),
      `${loudest.name}, with ${loudest.metrics.false_events_per_video.shown} a video. Its alerts take ${loudest.metrics.reading_minutes.shown} minutes a video to read`,
      valueOf(loudest.metrics, "lesions") ? "." : ", and no frame has that label."),
  ];
}

/** @returns {Child} */
function verdictBox() {
  const { counts, left_out, limits } = data.evaluation;
  const rank = /** @type {(gate: Gate) => number} */ (gate) => 2 * Number(gate.passed) + Number(!gate.judged);
  const failed = data.gates.filter((gate) => gate.judged && !gate.passed);
  const blocking = data.checks.filter((check) => check.level !== "note");
  const applied = data.gates.filter((gate) => gate.judged).length;
  const accepted = [...new Set(blocking.filter((check) => check.accepted).map((check) => check.code))];
  const [style, headline] = {
    none: ["", "No gates were set"],
    pass: ["passed", `✓ Passes ${["its gate", "both gates"][applied - 1] ?? `all ${applied} gates`}${accepted.length ? `, with ${accepted.join(", ")} accepted` : ""}`],
    fail: ["failed", `✗ Fails ${failed.length} of ${count(data.gates.length, "gate")}`],
    undecided: ["undecided", `? Undecided: ${blocking.some((check) => !check.accepted) ? "a check is open" : "a gate could not be judged"}`],
  }[data.verdict];
  return html("div", { class: `verdict ${style}` },
    html("h2", {}, headline),
    html("ul", {}, [...data.gates].sort((a, b) => rank(a) - rank(b)).map(({ gate, passed, judged, why }) =>
      html("li", {}, html("span", { class: judged ? (passed ? "good" : "bad") : "muted" }, judged ? (passed ? "✓ " : "✗ ") : passed ? "– " : "? "),
        html("code", {}, gate), " · ", html("small", {}, why.replaceAll("`", ""))))),
    blocking.length > 0 && html("ul", { id: "checks" }, blocking.map((check) =>
      html("li", {}, html("b", { class: check.accepted ? null : "bad" }, check.accepted ? "Accepted check " : "Open check "),
        html("code", {}, check.code), " · ", html("small", {}, checkText(check).replaceAll("`", ""))))),
    html("ul", {},
      !overall.frames && html("li", {}, `No frame has a label, so there are no metrics. ${fixed(counts.alerts)} of ${count(counts.frames, "frame")} alert.`),
      !sharesAllFrames && !!overall.frames && html("li", {}, html("b", {}, "Not the same frames: "),
        `the two share ${count(data.comparison?.frames ?? 0, "labelled frame")}. Differences are on those, if there are any, and every other figure is on all of one side's own.`),
      worseInBrief(),
      judgesLesions && alarms(),
      left_out.length > 0 && html("li", {}, html("b", {}, "Left out: "), `${left_out.join("; ")}.`),
      limits.map((limit) => html("li", {}, limit)),
      notes.length > 0 && html("li", {}, html("a", { href: "#caveats" }, `Read ${notes.length > 1 ? `the ${notes.length} notes` : "the note"}`), " below before you rely on this.")));
}

/** @type {(metric: string, title?: string, figure?: string) => Child} */
function card(name, title = titleOf(name), figure) {
  const [metric, difference] = [overall[name], data.comparison?.differences.find((row) => row.metric === name)];
  return metric?.value != null && html("div", { class: "card", title: data.meanings[name] },
    html("h3", {}, heading(name, title)),
    html("strong", {}, figure ?? metric.shown),
    html("p", {}, [figure && metric.shown, metric.interval && (figure ? `(${metric.interval})` : metric.interval)].filter(Boolean).join(" ")),
    name === "lesion_sensitivity" && html("p", {}, data.evaluation.basis.replace(/^i/, "I")),
    name === "lesion_sensitivity" && findingNames.length > 0 && html("p", {}, "By an alert for any finding"),
    difference && html("p", {}, `${sharesAllFrames ? "Baseline" : data.comparison?.frames ? "On shared frames, baseline" : "On other frames, baseline"} ${difference.baseline}, candidate ${difference.candidate}: `, changeMark(difference)));
}

/** @returns {Child[]} */
function cards() {
  if (judgesLesions) {
    const found = card("lesion_sensitivity", "Lesions found", overall.lesions && lesionsFound(overall));
    return [
      found || html("div", { class: "card" }, html("h3", {}, "Lesions found"), "There are no lesions to find."),
      card("false_events_per_video") || card("false_alarms_per_video"), card("reading_minutes"), card("review_fraction"),
    ];
  }
  const ofFrames = [card("recall", "Lesion frames found", framesFound(overall)), card("specificity"), card("precision"), card("auroc")];
  return data.evaluation.has_lesion_classes ? ofFrames : ["multiclass_accuracy", "macro_f1", "class_changes", "edit_score"].map((name) => card(name));
}

/** @type {(share: number, colour: string) => HTMLElement} */
const bar = (share, colour) => html("span", { class: "bar" }, html("span", { style: `width: ${100 * share}%; background: ${colour}` }));

/** @returns {Child} */
function findingsTable() {
  const { findings, lesions_by_class, settings, rule } = data.evaluation;
  if (lesions_by_class.length) {
    return figure(ofCandidate("By class"), "The model has one score, so an alert for anything counts.", table(lesions_by_class, [
      ["Class", (row) => row.class],
      [heading("lesions_found"), (row) => [`${fixed(row.found)} of ${fixed(row.lesions)}`, bar(row.found / row.lesions, COLOURS.blue)], "number"],
    ]));
  }
  const hasOwnThresholds = Object.keys(settings.thresholds ?? {}).length > 0;
  if (findings.length < 2 && !hasOwnThresholds) return null;
  const [main, burden] = judgesLesions ? ["lesion_sensitivity", "false_events"] : ["recall", "fp"];
  const most = Math.max(1, ...findings.map(({ metrics }) => valueOf(metrics, burden)));
  /** @type {(row: Finding) => number} */
  const merit = ({ metrics }) => (metrics[main].value === 0 ? -2 : valueOf(metrics, burden) === most ? -1 : metrics[main].value ?? 2);
  const rows = [...findings].sort((a, b) => merit(a) - merit(b) || lesionFrames(b.metrics) - lesionFrames(a.metrics) || valueOf(b.metrics, burden) - valueOf(a.metrics, burden));
  /** @type {(metric: string) => TableColumn<Finding>} */
  const withBar = (metric) => [heading(metric), ({ metrics }) => [
    html("span", { class: valueOf(metrics, burden) === most ? "bad strong" : null }, withInterval(metrics[metric])), bar(valueOf(metrics, burden) / most, COLOURS.red),
  ], "number"];
  /** @type {TableColumn<Finding>[]} */
  const columns = [
    ["Finding", ({ name }) => (judgesLesions && findingNames.length ? html("a", { href: listAddress(name) }, name) : name)],
    [heading(judgesLesions ? "lesions_found" : "tp"), ({ metrics }) => metrics[main].value == null ? html("span", { class: "muted" }, "none to find") : [
      html("span", { class: metrics[main].value === 0 ? "bad strong" : null }, judgesLesions ? lesionsFound(metrics) : framesFound(metrics)),
      bar(valueOf(metrics, main), COLOURS.blue),
    ], "number"],
    ...(judgesLesions ? [withBar("false_events_per_video"), ...metricColumns(rows, "reading_minutes", main)] : [withBar("fp"), ...metricColumns(rows, main, "precision", "auroc")]),
  ];
  if (hasOwnThresholds) columns.push(["Threshold", (row) => String((row.rule ?? rule).threshold), "number"]);
  return fill(figure(ofCandidate("By finding"), "Only an alert for that class counts. Those that are never found come first, then the one with the most false alerts.", table(rows, columns, { noun: "finding" })), { id: "findings" }, []);
}

/** @returns {Child} */
function subgroupTables() {
  const groups = data.evaluation.groups.filter(({ group_by }) => !["video_id", "class", "finding"].includes(group_by));
  /** @type {TableColumn<Group>[]} */
  const columns = judgesLesions
    ? [[heading("lesions_found"), (row) => lesionsFound(row.metrics), "number"], ...metricColumns(groups, "lesion_sensitivity", "false_events", "false_events_per_video", "videos")]
    : [[heading("tp"), (row) => framesFound(row.metrics), "number"], ...metricColumns(groups, "recall", "specificity", "auroc")];
  return grouped(groups, (group) => group.group_by).map(([by, rows]) =>
    figure(ofCandidate(`By ${by}`), null, table(rows, [[by, (row) => row.group_value ?? "(none)"], ...columns, ...metricColumns(rows, "frames")], { page: 12, noun: "subgroup" })));
}

/** @returns {Child} */
function frocFigures() {
  if (!judgesLesions) return null;
  /** @type {(side: Evaluation, finding: string | null) => Row[]} */
  const curve = (side, finding) => side.tables.froc.filter((row) => (row.finding ?? null) === finding);
  if (!curve(data.evaluation, null).length) {
    const why = overall.sensitivity_at_4?.why_undefined;
    return why && html("p", { class: "muted" }, `There is no FROC curve: ${why}.`);
  }
  const inUse = judged.map((side) => ({
    label: data.comparison ? `The ${side === data.evaluation ? "candidate" : "baseline"}'s alerts` : "The alerts that are judged",
    colour: side === data.evaluation ? COLOURS.red : COLOURS.grey, line: false, dot: 5,
    points: [[valueOf(side.metrics, "false_events_per_video"), valueOf(side.metrics, "lesion_sensitivity")]],
  }));
  const byFinding = findingNames.map((name) => ({ label: name, rows: curve(data.evaluation, name) })).filter(({ rows }) => rows.length);
  const ownFrames = sharesAllFrames ? "" : " Each side is on its own frames, which differ.";
  const rates = [1, 2, 4, 8, 16].map((rate) => ({ rate, name: `sensitivity_at_${rate}` }));
  return grid(
    figure("FROC", "Lesions found against false events, as the threshold on the raw score falls. Up and to the left is better. Any shading is the 95% band." + ownFrames,
      frocChart(judged.map((side) => ({ ...penOf(side), rows: curve(side, null) })), inUse)),
    byFinding.length > 1
      ? figure("FROC by finding", `The same${data.comparison ? " for the candidate" : ""}, where only an alert for that class counts. A finding with no lesion or no score has no curve.`, frocChart(byFinding.map((one, index) => ({ ...one, ...pen(index) }))))
      : figure("Lesions found at a fixed cost", "The best that any threshold reaches." + ownFrames, table(rates, [
        ["False events a video", ({ rate, name }) => heading(name, `At most ${rate}`)],
        ...judged.map((side) => /** @type {TableColumn<{ name: string }>} */ ([data.comparison ? sideName(side) : "Share of lesions found", ({ name }) => withInterval(side.metrics[name]), "number"])),
      ])));
}

/** @returns {Child} */
function verdictSection() {
  const { lesion, normal, context } = data.evaluation.roles;
  const roles = Object.entries({ Lesions: lesion, Normal: normal, Context: context }).filter(([, classes]) => classes.length);
  const hasIntervals = Object.values(overall).some((metric) => metric.interval);
  return [
    data.evaluation.reading && html("p", { class: "muted" }, html("small", {}, data.evaluation.reading)),
    verdictBox(),
    html("div", { class: "cards" }, cards()),
    findingsTable(),
    html("p", { class: "muted" },
      data.evaluation.split && `Split: ${data.evaluation.split}. `,
      roles.map(([role, classes]) => `${role}: ${classes.join(", ")}. `),
      hasIntervals && "Ranges are 95% intervals from resampling whole patients, videos or stills."),
    caveats(notes),
    subgroupTables(),
    frocFigures(),
  ];
}
