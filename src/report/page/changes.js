// What changed between a baseline and a candidate, with what got worse first.

/** In the order in which they are listed. */
const CHANGES = { worse: ["✗ worse", "bad strong"], better: ["✓ better", "good"], unclear: ["not certain", "muted"], same: ["same", "muted"] };
/** These are listed however they changed, and before the others. */
const MAIN_METRICS = [
  "lesion_sensitivity", "false_events_per_video", "reading_minutes", "box_ap_50", "pointing_accuracy", "tji_mean", "fdl_mean", "vrbi_mean", "recall", "specificity", "auroc",
  "ece", "multiclass_accuracy",
];
const OF_GROUPS = ["lesion_sensitivity", "false_events_per_video", "recall", "specificity", "multiclass_accuracy"];

/** @type {(difference: Difference) => HTMLElement} */
const changeMark = ({ change }) => html("span", { class: `name ${CHANGES[change][1]}` }, CHANGES[change][0]);

/** The title of what is about the candidate alone. @type {(title: string) => string} */
const ofCandidate = (title) => (data.comparison ? `${title}: candidate ${data.evaluation.name}` : title);

/** @type {(side: Evaluation) => { label?: string, colour: string, dash?: string }} */
const penOf = (side) => ({ label: data.comparison ? sideName(side) : undefined, ...(side === data.evaluation ? { colour: COLOURS.blue } : { colour: COLOURS.grey, dash: "6 3" }) });

/** @template {Difference} D @param {D[]} differences @returns {D[]} */
function worseFirst(differences) {
  /** @type {(row: Difference) => number} */
  const rank = ({ change, metric }) => 100 * Object.keys(CHANGES).indexOf(change) + (MAIN_METRICS.includes(metric) ? MAIN_METRICS.indexOf(metric) : 99);
  return [...differences].sort((a, b) => rank(a) - rank(b));
}

/** @returns {(Difference & { group: string })[]} */
function groupDifferences() {
  return worseFirst((data.comparison?.groups ?? []).flatMap(({ group_by, group_value, differences }) => {
    const shown = OF_GROUPS.flatMap((metric) => differences.filter((row) => row.metric === metric)).slice(0, 2);
    return shown.map((row) => ({ ...row, group: group_by === "finding" ? String(group_value) : `${group_by} ${group_value ?? "(none)"}` }));
  }));
}

/** @returns {Child} */
function worseInBrief() {
  if (!data.comparison?.differences.length) return null;
  const worse = worseFirst(data.comparison.differences).filter(({ change }) => change === "worse");
  const named = [...worse.filter(({ metric }) => MAIN_METRICS.includes(metric)).map((row) => ({ ...row, group: "" })), ...groupDifferences().filter(({ change }) => change === "worse")];
  const phrases = named.slice(0, 4).map((row) => `${titleOf(row.metric).toLowerCase()}${row.group && ` (${row.group})`} from ${row.baseline} to ${row.candidate}`);
  const others = named.length + worse.filter(({ metric }) => !MAIN_METRICS.includes(metric)).length - phrases.length;
  if (!phrases.length && !others) return html("li", {}, "No metric is certain to be worse in the candidate, which does not show that none is.");
  const rest = others > 0 && html("a", { href: "#changes" }, count(others, phrases.length ? "more metric" : "metric"));
  return html("li", {}, html("b", { class: "bad" }, "Worse in the candidate: "), phrases.join("; "), phrases.length > 0 && rest && "; and ", rest, ".");
}

/** @returns {Child} */
function changesSection() {
  if (!data.comparison?.differences.length) return null;
  const { differences, frames, baseline } = data.comparison;
  /** @type {TableColumn<Difference>[]} */
  const columns = [
    ["Change", changeMark, "name"],
    [sideName(baseline), (row) => row.baseline, "number"],
    [sideName(data.evaluation), (row) => row.candidate, "number"],
    [`Difference, and its ${data.comparison?.level} interval`, withInterval, "number"],
  ];
  /** @type {(row: Difference) => boolean} */
  const isProminent = ({ change, metric }) => change === "worse" || MAIN_METRICS.includes(metric);
  /** @type {(rows: Difference[], page: number) => HTMLElement} */
  const ofMetrics = (rows, page) => table(worseFirst(rows), [["Metric", (row) => heading(row.metric)], ...columns], { page, noun: "metric" });
  const [groups, others] = [groupDifferences(), differences.filter((row) => !isProminent(row))];
  return [
    html("p", { class: "muted" }, `The candidate minus the baseline, ${frames ? `on the ${count(frames, "frame")} that they share` : "each on its own frames"}. A change counts as better or worse when its interval leaves out zero.`),
    ofMetrics(differences.filter(isProminent), 12),
    others.length > 0 && html("details", {}, html("summary", {}, `${count(others.length, "other metric")}, none of them worse`), ofMetrics(others, 50)),
    groups.length > 0 && figure("By finding and subgroup", null, table(groups, [["Group", (row) => row.group], ["Metric", (row) => heading(row.metric)], ...columns], { page: 10 })),
    frames > 0 && grid(["worse", "better"].map((kind) => caseList(kind) ?? figure(`${LISTS[kind].title}: 0`, null))),
  ];
}
