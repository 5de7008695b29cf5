// The lists of places where the model fails. Each row leads to its filmstrip. `cases.rs` packs them.

/** @typedef {Place & { cells: any[] }} Case */

/** @type {(heading: Child, index: number, style?: string) => TableColumn<Case>} */
const cell = (heading, index, style = "number") => [heading, ({ cells }) => (typeof cells[index] === "number" ? fixed(cells[index]) : cells[index] ?? "–"), style];

/** @type {(list: PackedList) => TableColumn<Case>[]} */
function peakColumn({ finding }) {
  const { threshold } = ruleOf(data.evaluation, finding);
  return data.evaluation.has_hard_labels ? [] : [["Highest score", ({ cells }) => (cells[1] == null ? "no score" : scoreText(cells[1], threshold)), "number"]];
}

/** @returns {TableColumn<Case>[]} */
const changeColumns = () => [cell("Measure", 0, ""), cell(sideName(judged[0]), 1), cell(sideName(data.evaluation), 2)];

/** @type {Record<string, { title: string, noun: string, about: string, table?: string, columns: (list: PackedList) => TableColumn<Case>[] }>} */
const LISTS = {
  missed: {
    title: "Missed lesions", noun: "missed lesion", about: "The longest first.", table: "lesions",
    columns: (list) => [...(list.finding ? [] : [cell("Class", 2, "")]), cell("Frames", 0), ...peakColumn(list)],
  },
  misplaced: {
    title: "Alerts in the wrong place", noun: "alert", table: "misplaced_alerts",
    about: "Runs of lesion frames that alert only with a box that lies elsewhere. They count as frames with no alert. The longest first.",
    columns: (list) => [...(list.finding ? [] : [cell("Class", 2, "")]), cell("Frames", 0), ...peakColumn(list)],
  },
  false: {
    title: "False events", noun: "false event", about: "Runs of alerts that touch no lesion, the longest first.", table: "events",
    columns: (list) => [cell("Frames", 0), ...peakColumn(list)],
  },
  flicker: {
    title: "Flickering lesions", noun: "lesion", about: `Lesions of ${data.evaluation.settings.min_segment} frames or more on which the alert turns on or off, the least steady first.`, table: "segments",
    columns: () => [cell("Class", 3, ""), cell("Frames", 0), cell("Runs of alerts", 1), cell(heading("tji"), 2)],
  },
  burden: {
    title: "Normal stretches that alert", noun: "segment", about: "Those with the most, and the longest, false alarms first.", table: "segments",
    columns: () => [cell("Frames", 0), cell("Runs of alerts", 1), cell(heading("vrbi"), 2)],
  },
  unlabelled: {
    title: "Alerts to review", noun: "alert", about: "Runs of alerts on frames that have no label, the longest first.", table: "alert_events",
    columns: (list) => [cell("Frames", 0), ...peakColumn(list)],
  },
  worse: { title: "Segments that got worse", noun: "segment", about: "Lesions that are now missed, then the largest changes.", columns: changeColumns },
  better: { title: "Segments that got better", noun: "segment", about: "Lesions that are now found, then the largest changes.", columns: changeColumns },
  review: {
    title: "Worth a second look", noun: "place",
    about: "Suspect labels first, then the most unknown, unstable and uncertain stretches in turn. endolake export review_queue writes them as a table to correct, or with --clips as videos.",
    columns: () => [cell("Reason", 1, ""), cell("Label", 2, ""), cell("Frames", 0)],
  },
};

/** @type {(list: PackedList) => Promise<Case[]>} */
async function unpackList(list) {
  /** @type {{ videos: string[], video: number[], first_frame: number[], span: number[], cells: any[][] }} */
  const { videos, video, first_frame, span, cells } = await inflateJson(list.rows);
  return video.map((code, row) => ({
    video_id: videos[code], first_frame: first_frame[row], last_frame: first_frame[row] + span[row], cells: cells.map((column) => column[row]),
  }));
}

/** @type {(kind: string, finding?: string | null) => PackedList | undefined} */
const listOf = (kind, finding = null) => data.lists.find((list) => list.kind === kind && list.finding === finding);

/** It fills in once its rows are unpacked. @type {(kind: string, finding?: string | null) => HTMLElement | null} */
function caseList(kind, finding = null) {
  const [list, { title, noun, about, table: source, columns }] = [listOf(kind, finding), LISTS[kind]];
  if (!list) return null;
  const element = fill(figure(`${title}${finding ? ` of ${finding}` : ""}: ${fixed(list.total)}`, about), { "data-list": kind, "aria-busy": "true" }, []);
  /** @type {TableColumn<Case>} */
  const place = ["Video, frames", (row) => (row.video_id ? placeLink(row, finding) : row.cells[3])];
  const options = { page: 8, printed: kind === "worse" ? 200 : 25, noun, total: list.total, rest: source && `The table ${source} has them all.` };
  unpackList(list).then((rows) => {
    element.append(table(rows, [place, ...columns(list)], options));
    element.ariaBusy = null;
  });
  return element;
}

const findingLists = html("div", { class: "grid" });
const listChoice = html("select", { "aria-label": "List the failures of", change: () => (location.hash = listAddress(listChoice.value)) },
  data.evaluation.has_lesion_classes && html("option", { value: "" }, "any lesion"), findingNames.map((name) => html("option", { value: name }, name)));

/** @type {(finding: string) => string} */
const listAddress = (finding) => `#${new URLSearchParams({ failures: finding })}`;

/** @param {string} name Empty for any lesion. */
function showLists(name) {
  const finding = findingNames.includes(name) ? name : data.evaluation.has_lesion_classes ? null : findingNames[0] ?? null;
  listChoice.value = finding ?? "";
  // Coming back from a filmstrip finds the lists as they were left.
  if (findingLists.dataset.finding === listChoice.value) return;
  findingLists.dataset.finding = listChoice.value;
  const lists = ["missed", "misplaced", "false", "flicker", "burden", "unlabelled"].map((kind) => caseList(kind, finding)).filter(Boolean);
  refill(findingLists, lists.length ? lists : html("p", {}, "Nothing is missed, and no event is false."));
}

/** @type {(gallery: ReportData["pictures"]["stills"][0]) => HTMLElement} */
function stillsGallery({ kind, total, stills }) {
  const frames = stills.map(({ key, labels, score, image }) => {
    const facts = () => [html("b", {}, key), html("div", {}, `Label: ${labels.join(", ")}`), `score ${scoreText(score, data.evaluation.rule.threshold)}`];
    const large = data.is_served ? servedPicture("still", { key }) : undefined;
    return html("figure", {}, image && thumbnail(image, key, () => [facts(), similarButton(key)], large), html("figcaption", {}, facts()));
  });
  const title = { missed: "Stills of lesions with no alert", misplaced: "Stills with an alert in the wrong place", false: "Normal stills that alert" }[kind];
  const about = `The most confident mistakes first.${total > stills.length ? ` These are ${stills.length} of them; the table evaluated_frames has the rest.` : ""}`;
  return figure(`${title}: ${fixed(total)}`, about, html("div", { class: "frames" }, frames));
}

/** @returns {Child} */
function failuresSection() {
  const hasLists = data.lists.some(({ kind }) => !["worse", "better", "review"].includes(kind));
  showLists("");
  return (hasLists || data.pictures.stills.length > 0) && [
    hasLists && html("p", { class: "muted screen-only" }, "Each row leads to its frames."),
    hasLists && findingNames.length > 0 && html("div", { class: "controls" }, html("label", {}, "Failures of ", listChoice), html("small", { class: "print-only" }, "Each finding's lists are on the screen.")),
    hasLists && findingLists,
    data.pictures.stills.length > 0 && boxLegend(),
    data.pictures.stills.map(stillsGallery),
  ];
}
