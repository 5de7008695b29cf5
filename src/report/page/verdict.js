// The first screen: it draws the headline that the terminal does, and then the subgroups and FROC.

const { headline, evaluation: { metrics: overall } } = data;
const judgesLesions = !!overall.videos?.value && data.evaluation.has_lesion_classes;
const sharesAllFrames = judged.every((side) => !data.comparison || side.metrics.frames?.value === data.comparison.frames);

/** @type {(check: Check) => string} */
const checkText = ({ seen, advice }) => (advice ? `${seen}; ${advice}` : seen);
const notes = data.checks.filter((check) => check.level === "note").map(checkText);

/** @type {(metrics: Metrics, name: string) => number} */
const valueOf = (metrics, name) => metrics[name]?.value ?? 0;

/** @returns {Child} */
function verdictBox() {
  const { counts, limits } = data.evaluation;
  const rank = /** @type {(gate: Gate) => number} */ (gate) => 2 * Number(gate.passed) + Number(!gate.judged);
  const blocking = data.checks.filter((check) => check.level !== "note");
  const [style, mark] = { none: ["", ""], pass: ["passed", "✓ "], fail: ["failed", "✗ "], undecided: ["undecided", "? "] }[data.verdict];
  return html("div", { class: `verdict ${style}` },
    html("h2", {}, mark, headline.verdict),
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
      headline.remarks.map(({ lead, text, is_fault }) => html("li", {}, html("b", { class: is_fault ? "bad" : null }, `${lead}: `), `${text}.`)),
      limits.map((limit) => html("li", {}, limit)),
      notes.length > 0 && html("li", {}, html("a", { href: "#caveats" }, `Read ${notes.length > 1 ? `the ${notes.length} notes` : "the note"}`), " below before you rely on this.")));
}

/** @type {(figure: Figure) => Child} */
function card({ metric, title, value, shown, interval }) {
  const difference = data.comparison?.differences.find((row) => row.metric === metric);
  return value != null && html("div", { class: "card", title: data.catalog[metric].meaning },
    html("h3", {}, heading(metric, title)),
    html("strong", {}, shown),
    html("p", {}, interval?.join(" to ")),
    metric === "lesion_sensitivity" && findingNames.length > 0 && html("p", {}, "By an alert for any finding"),
    difference && html("p", {}, `${sharesAllFrames ? "Baseline" : data.comparison?.frames ? "On shared frames, baseline" : "On other frames, baseline"} ${difference.baseline}, candidate ${difference.candidate}: `, changeMark(difference)));
}

/** @type {(share: number, colour: string) => HTMLElement} */
const bar = (share, colour) => html("span", { class: "bar" }, html("span", { style: `width: ${100 * share}%; background: ${colour}` }));

/** @type {(findings: Findings) => Child} */
function findingsTable({ by, caption, rows }) {
  const most = Math.max(1, ...rows.map((row) => row.false_alerts));
  /** @type {(row: FindingRow) => number} */
  const merit = ({ found, false_alerts }) => (found === 0 ? -2 : false_alerts === most ? -1 : found ?? 2);
  const worstFirst = [...rows].sort((a, b) => merit(a) - merit(b) || b.false_alerts - a.false_alerts);
  /** @type {(row: FindingRow, place: number) => Child} */
  const cell = ({ figures, found, false_alerts }, place) => {
    const { metric, value, shown, interval } = figures[place];
    const text = withInterval(value == null ? undefined : { shown, interval: interval?.join(" to ") });
    if (place === 0) {
      return found == null ? html("span", { class: "muted" }, "none to find") : [html("span", { class: found === 0 ? "bad strong" : null }, text), bar(found, COLOURS.blue)];
    }
    const isCost = metric === "false_events_per_video";
    return isCost ? [html("span", { class: false_alerts === most ? "bad strong" : null }, text), bar(false_alerts / most, COLOURS.red)] : text;
  };
  const hasLists = by === "finding" && judgesLesions && findingNames.length > 0;
  /** @type {TableColumn<FindingRow>[]} */
  const columns = [
    [by === "finding" ? "Finding" : "Class", ({ name }) => (hasLists ? html("a", { href: listAddress(name) }, name) : name)],
    ...rows[0].figures.map(({ metric, title }, place) => /** @type {TableColumn<FindingRow>} */ ([heading(metric, title), (row) => cell(row, place), "number"])),
  ];
  if (rows.some((row) => row.threshold != null)) columns.push(["Threshold", (row) => String(row.threshold ?? data.evaluation.rule.threshold), "number"]);
  const order = `Here ${caption}. Those that are never found come first, then the one with the most false alerts.`;
  return fill(figure(ofCandidate(`By ${by}`), order, table(worstFirst, columns, { noun: by })), { id: "findings" }, []);
}

/** @returns {Child} */
function subgroupTables() {
  const groups = data.evaluation.groups.filter(({ group_by }) => !["video_id", "class", "finding"].includes(group_by));
  /** @type {TableColumn<Group>[]} */
  const columns = judgesLesions
    ? [[heading("lesions_found"), (row) => lesionsFound(row.metrics), "number"], ...metricColumns(groups, "lesion_sensitivity", "false_events", "false_events_per_video", "videos")]
    : [[heading("tp"), (row) => framesFound(row.metrics), "number"], ...metricColumns(groups, "recall", "specificity", "auroc")];
  return grouped(groups, (group) => group.group_by).map(([by, rows]) =>
    figure(ofCandidate(`By ${by}`), null, table(rows, [[by, (row) => row.group_value ?? "(none)"], ...columns, ...metricColumns(rows, "box_ap_50", "pointing_accuracy", "frames")], { page: 12, noun: "subgroup" })));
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
    figure("FROC", `Lesions found against false events, as the threshold on the raw score falls. Up and to the left is better. Any shading is the ${data.evaluation.level} band.` + ownFrames,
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
  const hasIntervals = Object.values(overall).some((metric) => metric.interval);
  return [
    data.evaluation.reading && html("p", { class: "muted" }, html("small", {}, data.evaluation.reading)),
    verdictBox(),
    headline.lead && html("h3", {}, headline.lead),
    html("div", { class: "cards" }, headline.figures.map(card)),
    headline.findings && findingsTable(headline.findings),
    html("p", { class: "muted" },
      data.evaluation.split && `Split: ${data.evaluation.split}. `,
      headline.roles.map((role) => `${role} `),
      hasIntervals && `Ranges are ${data.evaluation.level} intervals, which treat each patient, video or still as one whole.`),
    caveats(notes),
    subgroupTables(),
    frocFigures(),
  ];
}
