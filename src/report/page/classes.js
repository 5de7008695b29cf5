// The classes: which is taken for which, and the frame metrics of each.

/** So many columns of counts fit across a sheet of paper. */
const PRINTED_COLUMNS = 8;

/** @type {(confusion: Row[]) => Child} */
function confusionMatrix(confusion) {
  const truths = grouped(confusion, (row) => row.true_class).sort(([a], [b]) => a.localeCompare(b));
  const predicted = [...new Set(confusion.map((row) => row.predicted_class))].sort((a, b) => a.localeCompare(b));
  /** @type {(name: string) => TableColumn<[string, Row[]]>} */
  const column = (name) => [name, ([truth, cells]) => {
    const [frames, total] = [cells.find((cell) => cell.predicted_class === name)?.frames ?? 0, cells.reduce((sum, cell) => sum + cell.frames, 0)];
    const style = `background: rgb(86 180 233 / ${0.85 * Math.sqrt(frames / total)})`;
    return html("div", { style, title: `${fixed(frames)} of the ${count(total, "frame")} of ${truth}` }, frames ? fixed(frames) : "·");
  }, "number"];
  /** @type {(names: string[]) => HTMLElement} */
  const matrix = (names) => table(truths, [["Truth", ([truth]) => truth], ...names.map(column)], { page: 25, noun: "label" });
  const blocks = Math.ceil(predicted.length / PRINTED_COLUMNS);
  const width = Math.ceil(predicted.length / blocks);
  return html("div", { class: "matrix" }, figure("Confusion matrix", "Frames, with the truth in rows and the prediction in columns. Shading is the share of the row."),
    html("div", { class: "screen-only" }, matrix(predicted)),
    html("div", { class: "print-only" }, Array.from({ length: blocks }, (_, block) => [
      blocks > 1 && html("h3", {}, `Columns ${block * width + 1} to ${Math.min(predicted.length, (block + 1) * width)} of ${predicted.length}`),
      matrix(predicted.slice(block * width, (block + 1) * width)),
    ])));
}

/** For a model that chooses no one class. @type {(confusion: Row[]) => Child} */
function alertsByLabel(confusion) {
  const rows = grouped(confusion, (row) => row.true_class).map(([label, cells]) => ({
    label, frames: cells.reduce((sum, cell) => sum + cell.frames, 0), alerts: cells.find((cell) => cell.predicted_class === "lesion")?.frames ?? 0,
  }));
  return figure("Alerts by label", "The commonest labels first.", table(rows.sort((a, b) => b.frames - a.frames), [
    ["Labels", (row) => row.label],
    ["Frames that alert", (row) => [`${fixed(row.alerts)} of ${fixed(row.frames)}`, bar(row.alerts / row.frames, COLOURS.blue)], "number"],
  ], { page: 10, noun: "label" }));
}

/** @returns {Child} */
function classesSection() {
  const { tables: { confusion, class_metrics }, groups, roles, has_lesion_classes } = data.evaluation;
  const [byClass, byFinding] = ["class", "finding"].map((by) => groups.filter(({ group_by }) => group_by === by));
  /** A lesion class is ranked against all the normal frames, but those are not its own. @type {(row: Group) => string} */
  const ownFrames = ({ group_value, metrics }) => (roles.normal.concat(roles.context).includes(String(group_value)) || !lesionFrames(metrics) ? metrics.frames.shown : fixed(lesionFrames(metrics)));
  const parts = [
    confusion.length > 0 && (class_metrics.length ? confusionMatrix(confusion) : has_lesion_classes && alertsByLabel(confusion)),
    class_metrics.length > 0 && figure("By the most probable class", "Each class against the rest.", table(class_metrics, [
      ["Class", (row) => row.class], ["Its frames", (row) => fixed(row.frames), "number"],
      ...[["precision", "Right when chosen"], ["recall", "Chosen when right"], ["specificity", "Others left alone"], ["f1", "Balance of the first two"], ["auroc", "Ranking"]]
        .map(([metric, words]) => /** @type {TableColumn<Row>} */ ([heading(metric, words), (row) => fixed(row[metric], 4), "number"])),
    ], { noun: "class" })),
    byFinding.length > 1 && figure("By each class's own alert", "Its frames against all the others.", table(byFinding, [
      ["Class", (row) => row.group_value], [heading("tp", "Its frames found"), (row) => framesFound(row.metrics), "number"],
      [heading("fp", "Other frames that alert"), (row) => withInterval(row.metrics.fp), "number"], ...metricColumns(byFinding, "precision", "auroc", "box_ap_50", "pointing_accuracy"),
    ], { noun: "class" })),
    has_lesion_classes && byClass.length > 0 && figure("By an alert for anything", "A lesion class is ranked against all the normal frames. Any other class counts its frames that have no lesion.", table(byClass, [
      ["Class", (row) => row.group_value ?? "(none)"], ["Its frames", ownFrames, "number"], ...metricColumns(byClass, "recall", "auroc", "tji_mean", "vrbi_mean"),
    ], { noun: "class" })),
  ];
  return parts.some(Boolean) && parts;
}
