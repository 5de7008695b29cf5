// The sections behind the verdict: curves, the sweep, classes, OOD, training, the audit and provenance.

const UNIT = [0, 1];
/** @type {Series} */
const DIAGONAL = { colour: "#b9c0c9", dash: "3 4", points: [[0, 0], [1, 1]] };

/**
 * One series for each evaluation.
 * @type {(name: string, series: (rows: Row[]) => Partial<Series>) => Series[]}
 */
function eachJudged(name, series) {
  return judged.map((evaluation) => ({
    label: data.comparison ? evaluation.name : undefined,
    ...(evaluation === data.evaluation ? { colour: COLOURS.blue } : { colour: COLOURS.grey, dash: "6 3" }),
    points: [],
    ...series(evaluation.tables[name]),
  }));
}

/** @returns {Child} */
function curvesSection() {
  const { metrics, tables } = data.evaluation;
  if (!tables.calibration_bins.length) return null;
  /** @type {(x: number | null, y: number | null) => Series[]} */
  const operating = (x, y) => x == null || y == null ? [] : [{ label: "The alerts that are judged", colour: COLOURS.red, line: false, dot: 5, points: [[x, y]] }];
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

/** @type {(rule: Row) => string} */
function ruleShape({ window, min_run, hysteresis, median, close_gaps, min_event }) {
  const live = [window > 1 && `mean of ${window}`, min_run > 1 && `${min_run} in a row`, hysteresis && "hysteresis"];
  const ahead = [median > 1 && `median of ${median}`, close_gaps > 0 && `gaps of ${close_gaps} closed`, min_event > 1 && `events from ${min_event}`];
  const parts = [...live, ...ahead].filter(Boolean).join(", ") || "threshold alone";
  return ahead.some(Boolean) ? `${parts} (not live)` : parts;
}

/** @template R @param {R[]} rows @param {(row: R) => string} keyOf @returns {[string, R[]][]} */
function grouped(rows, keyOf) {
  /** @type {Map<string, R[]>} */
  const groups = new Map();
  for (const row of rows) groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
  return [...groups];
}

/** @returns {Child} */
function sweepSection() {
  const rows = data.evaluation.tables.sweep.filter((row) => row.lesion_sensitivity != null);
  if (!rows.length) return null;
  const shapes = grouped(rows, ruleShape).filter(([, rules]) => rules.length > 1);
  const lowest = Math.min(0.9, Math.floor(10 * Math.min(...rows.map((row) => row.lesion_sensitivity))) / 10);
  /** @type {(title: string, about: string, measure: string, axis: Axis) => Child} */
  const plot = (title, about, measure, axis) => {
    /** @type {(rules: Row[]) => Pick<Series, "points" | "tips">} */
    const trace = (rules) => {
      const defined = rules.filter((row) => row[measure] != null).sort((a, b) => a.threshold - b.threshold);
      return { points: defined.map((row) => [row[measure], row.lesion_sensitivity]), tips: defined.map((row) => `${ruleShape(row)}, threshold ${fixed(row.threshold, 3)}`) };
    };
    return rows.some((row) => row[measure] != null) && figure(title, about, chart(axis, { label: "Share of lesions found", range: [lowest, 1] }, [
      ...shapes.map(([label, rules], index) => ({ label, ...pen(index), dot: 2.5, ...trace(rules) })),
      { label: "The rule in use", colour: COLOURS.ink, line: false, dot: 6, ...trace(rows.filter((row) => row.is_current)) },
    ]));
  };
  /** @type {(a: Row, b: Row) => boolean} */
  const beats = (a, b) => a.lesion_sensitivity >= b.lesion_sensitivity && a.false_alarms <= b.false_alarms;
  const current = rows.filter((row) => row.is_current);
  // An alert that is always on finds every lesion with few false alarms, so F1 has to keep such rules out.
  const ranked = rows.filter((row) => row.f1 >= 0.9 * current[0]?.f1)
    .sort((a, b) => b.lesion_sensitivity - a.lesion_sensitivity || a.false_alarms - b.false_alarms || b.f1 - a.f1);
  const gains = ranked.filter((row, at) => !ranked.slice(0, at).some((other) => beats(other, row)) && !row.is_current);
  return [
    html("p", { class: "muted" }, "Each line is one kind of alert rule, from a low threshold to a high one; up and to the left is better. A rule marked “not live” looks ahead, so it suits only recorded video. Choose a rule with endolake fit, on validation frames, and not from these."),
    grid(
      plot("False alarms", "What it costs a reader to find more lesions.", "false_alarms_per_video", { label: "False alarms a video", compress: true }),
      plot("Latency", "A rule that waits makes the first alert come later.", "fdl_mean", { label: "Mean frames before the first alert" }),
      plot("Jitter", "Smoothing and hysteresis steady the alert.", "tji_mean", { label: "Mean changes of alert per 1,000 lesion frames" }),
      figure("Rules worth a look", "The one in use, then those that no other beats, within a tenth of its F1.", table([...current, ...gains], [
        ["Rule", (row) => (row.is_current ? html("b", {}, ruleShape(row)) : ruleShape(row))],
        ["Threshold", (row) => fixed(row.threshold, 2), "number"],
        ["Found", (row) => fixed(row.lesion_sensitivity, 3), "number"],
        ["False alarms", (row) => fixed(row.false_alarms), "number"],
        ["Latency", (row) => fixed(row.fdl_mean, 1), "number"],
        ["Jitter", (row) => fixed(row.tji_mean, 1), "number"],
      ], 7))),
  ];
}

/** @returns {Child} */
function classesSection() {
  const { confusion, class_metrics } = data.evaluation.tables;
  if (!confusion.length) return null;
  const truths = grouped(confusion, (row) => row.true_class).sort(([a], [b]) => a.localeCompare(b));
  const predicted = [...new Set(confusion.map((row) => row.predicted_class))].sort((a, b) => a.localeCompare(b));
  const rows = truths.map(([name, cells]) => {
    const total = cells.reduce((sum, cell) => sum + cell.frames, 0);
    return html("tr", {}, html("th", { class: "name" }, name), predicted.map((column) => {
      const frames = cells.find((cell) => cell.predicted_class === column)?.frames ?? 0;
      const style = `background: rgb(86 180 233 / ${0.85 * Math.sqrt(frames / total)})`;
      return html("td", { class: "number", style, title: `${fixed((100 * frames) / total, 1)}% of ${name}` }, frames ? fixed(frames) : "·");
    }));
  });
  const heading = html("tr", {}, html("th"), predicted.map((name) => html("th", { class: "number" }, name)));
  return [
    figure("Confusion matrix", "Rows are the truth and columns the prediction. Shading is the share of the row.",
      html("div", { class: "scroll" }, html("table", { class: "matrix" }, heading, rows))),
    class_metrics.length > 0 && figure("Each class against the rest", "By the most probable class.", table(class_metrics, [
      ["Class", (row) => row.class, "name"], ["Frames", (row) => fixed(row.frames), "number"],
      ...numberColumns(4, ["Precision", "precision"], ["Recall", "recall"], ["Specificity", "specificity"], ["F1", "f1"], ["AUROC", "auroc"]),
    ])),
  ];
}

/** @type {(digits: number, ...columns: string[][]) => [string, (row: Row) => Child, string][]} */
const numberColumns = (digits, ...columns) => columns.map(([heading, name]) => [heading, (row) => fixed(row[name], digits), "number"]);

/** @returns {Child} */
function metricsSection() {
  const { metrics, groups } = data.evaluation;
  if (!metrics.frames) return null;
  const shownByGroup = ["frames", "videos", "auroc", "recall", "specificity", "tji_mean", "vrbi_mean"];
  const byGroup = grouped(groups.filter((group) => group.group_by !== "video_id"), (group) => group.group_by).map(([by, rows]) =>
    figure(`By ${by}`, { class: "Each lesion class against the normal frames.", finding: "Each class by its own score, against all other frames." }[by] ?? null, table(rows, [
      [by, (row) => row.group_value ?? "(none)", "name"],
      ...shownByGroup.map((name) => /** @type {[string, (row: Row) => Child, string]} */ ([
        name, (row) => [row.metrics[name]?.shown ?? "–", row.metrics[name]?.interval && [html("br"), html("small", {}, row.metrics[name].interval)]], "number",
      ])),
    ], 20)));
  return [
    byGroup,
    html("details", {}, html("summary", {}, "Every metric"), table(Object.entries(metrics), [
      ["Metric", ([name]) => html("code", {}, name)],
      ["Value", ([, metric]) => metric.shown, "number"],
      ["95% interval", ([, metric]) => metric.interval, "number"],
      ["Meaning", ([name, metric]) => [data.meanings[name], metric.why_undefined && `. Undefined: ${metric.why_undefined}`], "prose"],
    ])),
  ];
}

/** @returns {Child} */
function oodSection() {
  return data.ood.length > 0 && data.ood.map(({ name, metrics, histograms }) => {
    const sets = grouped(metrics, (row) => row.ood_set);
    const detectors = grouped(metrics, (row) => row.detector);
    /** @type {(set: string, heading: string, measure: string) => [string, (detector: [string, Row[]]) => Child, string]} */
    const column = (set, heading, measure) => [`${set}: ${heading}`, ([, rows]) => fixed(100 * rows.find((row) => row.ood_set === set)?.[measure], 2).replace("NaN", "–"), "number"];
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
      plot.replaceChildren();
      fill(plot, {}, [bins.length > 0 && chart({ label: "Score: higher is less familiar", range }, { label: "Share of the set" }, series)]);
    };
    draw();
    return [
      figure(`Detectors: ${name}`, "Percentages. fpr95_id is the share of unknown images accepted when 95% of known ones are; fpr95_ood, of known ones rejected when 95% of unknown ones are caught.",
        table(detectors, [["Detector", ([detector]) => detector], ...sets.flatMap(([set]) => [column(set, "AUROC", "auroc"), column(set, "fpr95_id", "fpr95_id"), column(set, "fpr95_ood", "fpr95_ood")])])),
      figure(["Scores of ", choice], "The less the sets overlap, the better the detector.", plot),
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
    const about = total ? `${count(total, "finding")}; the table audit_findings has them all.` : "Nothing was found across its splits.";
    return figure(`Dataset ${dataset}`, about,
      warnings.length > 0 && html("div", { class: "caveats" }, messages(warnings)),
      total > 0 && table(findings, columns.map((name) => [name, (row) => text(row[name])]), 5));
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
