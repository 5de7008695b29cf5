// The sections behind the verdict: curves, every metric, OOD, training, the audit and provenance.

/** @type {Series} */
const DIAGONAL = { colour: "#b9c0c9", dash: "3 4", points: [[0, 0], [1, 1]] };

/**
 * One series for each evaluation.
 * @type {(name: string, series: (rows: Row[]) => Partial<Series>) => Series[]}
 */
function eachJudged(name, series) {
  return judged.map((side) => ({ ...penOf(side), points: [], ...series(side.tables[name]) }));
}

/** @returns {Child} */
function curvesSection() {
  const { metrics, tables } = data.evaluation;
  if (!tables.calibration_bins.length) return null;
  /** @type {(x: number | null, y: number | null) => Series[]} */
  const operating = (x, y) => x == null || y == null ? [] : [{ label: data.comparison ? "The candidate's alerts" : "The alerts that are judged", colour: COLOURS.red, line: false, dot: 5, points: [[x, y]] }];
  const [recall, specificity] = [metrics.recall.value, metrics.specificity.value];
  return grid(
    tables.curves.length > 0 && [
      figure("ROC", `Lesion frames found against normal frames flagged. AUROC ${metrics.auroc.shown}.`,
        chart({ label: "False-positive rate", range: UNIT }, { label: "Recall", range: UNIT }, [
          DIAGONAL,
          ...eachJudged("curves", (rows) => ({ points: [[0, 0], ...rows.map((row) => [row.false_positive_rate, row.recall])] })),
          ...operating(specificity == null ? null : 1 - specificity, recall),
        ])),
      figure("Precision and recall", `How many alerts are right, as more lesion frames are found. AUPRC ${metrics.auprc.shown}.`,
        chart({ label: "Recall", range: UNIT }, { label: "Precision", range: UNIT }, [
          ...eachJudged("curves", (rows) => ({ points: rows.flatMap((row, at) => [[rows[at - 1]?.recall ?? 0, row.precision], [row.recall, row.precision]]) })),
          ...operating(recall, metrics.precision.value),
        ])),
    ],
    figure("Reliability", `On the diagonal, a probability means what it says. ECE ${metrics.ece.shown}.`,
      chart({ label: "Mean probability in a bin", range: UNIT }, { label: "Share that are lesions", range: UNIT }, [
        DIAGONAL,
        ...eachJudged("calibration_bins", (rows) => ({
          dot: 3.5, points: rows.map((row) => [row.mean_p_lesion, row.lesion_share]), tips: rows.map((row) => count(row.frames, "frame")),
        })),
      ])),
    figure("Uncertainty against error", `A useful model errs where it is unsure, so this should rise. Correlation ${metrics.uec.shown}.`,
      chart({ label: "Entropy of the probability, bits", range: UNIT }, { label: "Share judged wrong" },
        eachJudged("uncertainty_bins", (rows) => ({
          dot: 3.5, points: rows.map((row) => [row.mean_entropy, row.error_rate]), tips: rows.map((row) => `${fixed(row.errors)} of ${count(row.frames, "frame")}`),
        })))));
}

/** @returns {Child} */
function metricsSection() {
  const rows = Object.entries(data.evaluation.metrics).sort(([a], [b]) => data.catalog[a].place - data.catalog[b].place);
  return rows.length > 0 && html("details", {}, html("summary", {}, `All ${count(rows.length, "metric")}`), table(rows, [
    ["Section", ([name]) => data.catalog[name].section, "muted"],
    ["Metric", ([name]) => heading(name)],
    ["Meaning", ([name]) => data.catalog[name].meaning, "muted"],
    ["Value", ([, metric]) => metric.shown, "number"],
    [`${data.evaluation.level} interval, or why there is no value`, ([, metric]) => metric.interval ?? metric.why_undefined, "muted"],
  ], { page: rows.length }));
}

/** @returns {Child} */
function oodSection() {
  return data.ood.length > 0 && data.ood.map(({ name, metrics, histograms }) => {
    const sets = grouped(metrics, (row) => row.ood_set);
    const detectors = grouped(metrics, (row) => row.detector);
    /** @type {(measure: string, words: string) => TableColumn<Row>} */
    const column = (measure, words) => [heading(measure, words), (row) => fixed(100 * row[measure], 2), "number"];
    const plot = html("div");
    const choice = html("select", { "aria-label": "Detector", change: () => draw() }, detectors.map(([detector]) => html("option", { selected: detector === "vim" ? "" : null }, detector)));
    const draw = () => {
      const bins = histograms.filter((row) => row.detector === choice.value);
      const series = grouped(bins, (row) => row.ood_set ?? "in distribution").map(([label, rows], index) => {
        const total = rows.reduce((sum, row) => sum + row.frames, 0);
        const steps = rows.flatMap((row) => [[row.score_from, row.frames / total], [row.score_to, row.frames / total]]);
        return { label: `${label} (${fixed(total)})`, ...pen(index), points: steps };
      });
      const range = [Math.min(...bins.map((row) => row.score_from)), Math.max(...bins.map((row) => row.score_to))];
      refill(plot, bins.length > 0 && chart({ label: "Score: higher is less familiar", range }, { label: "Share of the set" }, series));
    };
    draw();
    return [
      sets.map(([set, rows]) => figure(`Detectors of ${name} on ${set}`, "Percentages.", table(rows, [
        ["Detector", (row) => row.detector], column("auroc", "Ranking"),
        column("fpr95_id", "Unknown images accepted, when 95% of known ones are"), column("fpr95_ood", "Known images rejected, when 95% of unknown ones are"),
      ], { noun: "detector" }))),
      figure(["Scores of ", choice], ["The less the sets overlap, the better the detector.", html("span", { class: "print-only" }, "The other detectors are on the screen.")], plot),
    ];
  });
}

/** @returns {Child} */
function trainingSection() {
  /** @type {(title: string, about: string, measure: string, range?: number[]) => Child} */
  const plot = (title, about, measure, range) => {
    const phases = grouped(data.training.filter((row) => row[measure] != null), (row) => row.phase);
    const series = phases.map(([label, rows], index) => ({ label, ...pen(index), dot: 3, points: rows.map((row) => [row.epoch, row[measure]]) }));
    const epochs = { label: "Epoch", whole: true, range: [1, Math.max(...data.training.map((row) => row.epoch))] };
    return phases.length > 0 && figure(title, about, chart(epochs, { label: title, range }, series));
  };
  return data.training.length > 0 && grid(
    plot("Training loss", "The mean over each epoch.", "loss"),
    plot("Validation accuracy", "Over all frames, so common classes count most.", "validation_accuracy", UNIT),
    plot("Balanced accuracy", "The mean recall over classes, which by default chooses the epoch.", "validation_balanced_accuracy", UNIT));
}

/** @returns {Child} */
function auditSection() {
  return data.audits.length > 0 && data.audits.map(({ dataset, warnings, findings, total }) => {
    const columns = Object.keys(Object.assign({}, ...findings));
    /** @type {(value: unknown) => string} */
    const text = (value) => (typeof value === "number" && !Number.isInteger(value) ? fixed(value, 2) : [value].flat().join(", "));
    const about = total ? `${count(total, "finding")}.` : "Nothing was found across its splits.";
    return figure(`Dataset ${dataset}`, about,
      warnings.length > 0 && html("div", { class: "caveats" }, messages(warnings)),
      total > 0 && table(findings, columns.map((name) => [name[0].toUpperCase() + name.slice(1).replaceAll("_", " "), (row) => text(row[name])]), { page: 5, printed: 25, noun: "finding", total, rest: "The table audit_findings has them all." }));
  });
}

/** @returns {Child} */
function provenanceSection() {
  return [
    html("p", { class: "muted" }, `Written by ${data.program}. An id is a fingerprint of inputs and settings: the same ones give the same id.`),
    html("pre", {}, data.command),
    data.provenance.map(({ kind, id, created_at, inputs, settings, program_version }) => html("details", {},
      html("summary", {}, `${kind} `, html("code", {}, id), " ", html("small", {}, created_at.slice(0, 16).replace("T", " "), " UTC")),
      html("pre", {}, Object.entries({ program_version, inputs, ...settings }).map(([name, value]) => `${name}: ${JSON.stringify(value)}\n`)))),
  ];
}
