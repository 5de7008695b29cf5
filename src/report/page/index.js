// The page that `endolake view` starts with.

const { lake, evaluations } = data.index;

/** @returns {Child} */
function evaluationsSection() {
  if (!evaluations.length) return html("p", {}, "There are none yet. endolake eval --name stores one.");
  return table([...evaluations].sort((a, b) => b.created_at.localeCompare(a.created_at)), [
    ["Evaluation", ({ name }) => html("a", { href: `/report?${new URLSearchParams({ evaluation: name })}` }, name)],
    ["Verdict", ({ verdict }) => html("span", { class: { none: "muted", pass: "good", fail: "bad", undecided: "bad", damaged: "bad" }[verdict] }, verdict)],
    ["Made, UTC", (row) => row.created_at.slice(0, 16).replace("T", " "), "name"],
    ["Pictures", (row) => (row.has_pictures ? "yes" : "no")],
    [heading("lesions_found"), (row) => lesionsFound(row.metrics), "number"],
    ...metricColumns(evaluations, "false_events_per_video", "auroc", "frames"),
  ], { noun: "evaluation" });
}

/** @returns {Child} */
function compareSection() {
  /** @type {(label: string, name: string, chosen: number) => HTMLElement} */
  const choice = (label, name, chosen) => html("label", {}, `${label} `,
    html("select", { name }, evaluations.map((row, index) => html("option", { value: row.name, selected: index === chosen ? "" : null }, row.name))));
  return evaluations.length > 1 && html("form", { action: "/report", class: "controls" },
    choice("Baseline", "baseline", 0), choice("Candidate", "evaluation", 1), html("button", {}, "Compare"));
}

showPage("Evaluations", lake, [["verdict", "Evaluations", evaluationsSection], ["compare", "Compare two", compareSection]]);
