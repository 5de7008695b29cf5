// The sections that a reader decides from: the verdict, what changed, and where the model fails.

/** Titles and metrics; for each, the first metric that is defined is shown. @type {[string, string][][]} */
const HEADLINES = [
  [["Lesions found", "lesion_sensitivity"], ["Recall", "recall"]],
  [["False events a video", "false_events_per_video"], ["False alarms a video", "false_alarms_per_video"], ["Specificity", "specificity"]],
  [["Flicker on a lesion", "tji_mean"], ["Precision", "precision"]],
  [["Review burden", "vrbi_mean"], ["F1", "f1"]],
  [["AUROC", "auroc"]],
  [["Calibration error", "ece"]],
];

const CHANGES = { better: ["✓ better", "good"], worse: ["✗ worse", "bad"], unclear: ["not certain", "muted"], same: ["same", "muted"] };

/** @type {(difference: Difference) => HTMLElement} */
const changeMark = ({ change }) => html("span", { class: CHANGES[change][1] }, CHANGES[change][0]);

/** @returns {string} */
function inBrief() {
  const { metrics, counts, roles } = data.evaluation;
  if (!metrics.frames) return `No frame has a label, so there are no metrics. ${fixed(counts.alerts)} of ${count(counts.frames, "frame")} alert.`;
  /** @type {(name: string) => string} */
  const percent = (name) => `${fixed(100 * (metrics[name].value ?? 0), 1)}%`;
  const sentences = [
    metrics.lesion_sensitivity.value != null && (metrics.lesions
      ? `${metrics.lesions_found.shown} of ${count(metrics.lesions.value ?? 0, "lesion")} found.`
      : `${percent("lesion_sensitivity")} of lesions get an alert.`),
    !!metrics.unscored_lesions?.value && `The predictions leave out ${count(metrics.unscored_lesions.value, "lesion")}.`,
    metrics.false_events_per_video?.value != null && `A reader meets ${metrics.false_events_per_video.shown} false events a video.`,
    metrics.review_fraction.value != null && `${percent("review_fraction")} of frames alert.`,
    roles.lesion.length > 0 && `Counted as lesions: ${roles.lesion.join(", ")}.`,
  ];
  return sentences.filter(Boolean).join(" ");
}

/** @type {(choices: [string, string][]) => Child} */
function card(choices) {
  const { metrics } = data.evaluation;
  const [title, name] = choices.find(([, name]) => metrics[name]?.value != null) ?? choices[0];
  const [metric, difference] = [metrics[name], data.comparison?.differences.find((row) => row.metric === name)];
  return metric && html("div", { class: "card" },
    html("h3", {}, title),
    html("strong", {}, metric.shown), html("small", {}, metric.interval),
    difference && html("p", {}, `${difference.shown} from the baseline, `, changeMark(difference)),
    html("p", {}, metric.why_undefined ? `Undefined: ${metric.why_undefined}. ` : `${data.meanings[name]}. `, html("code", {}, name)));
}

/** @returns {Child} */
function verdictSection() {
  const failed = data.gates.filter((gate) => !gate.passed).length;
  const [style, headline] = !data.gates.length ? ["", "No gates were set"]
    : failed ? ["failed", `✗ Fails ${failed} of ${count(data.gates.length, "gate")}`]
    : ["passed", `✓ Passes ${["its gate", "both gates"][data.gates.length - 1] ?? `all ${data.gates.length} gates`}`];
  const hasIntervals = Object.values(data.evaluation.metrics).some((metric) => metric.interval);
  return [
    html("div", { class: `verdict ${style}` },
      html("h2", {}, headline),
      html("p", {}, inBrief()),
      html("ul", {}, data.gates.map(({ gate, passed, why }) =>
        html("li", {}, html("span", { class: passed ? "good" : "bad" }, passed ? "✓ " : "✗ "), html("code", {}, gate), " · ", html("small", {}, why))))),
    html("div", { class: "cards" }, HEADLINES.map(card)),
    hasIntervals && html("div", {}, html("small", {}, "Ranges are 95% intervals from resampling whole patients or videos.")),
    data.warnings.length > 0 && html("div", { class: "caveats" },
      html("b", {}, "Read with care"),
      messages(data.warnings)),
  ];
}

/** @returns {Child} */
function changesSection() {
  if (!data.comparison?.differences.length) return null;
  const { differences, frames, better, worse } = data.comparison;
  /** @type {(title: string, rows: (Place & Row)[]) => HTMLElement} */
  const segments = (title, rows) => figure(title, rows.length ? "The largest changes first." : "None.", rows.length > 0 && table(rows, [
    ["Video, frames", placeLink, "name"], ["Measure", (row) => row.measure], ["Baseline", (row) => row.before, "number"], ["Candidate", (row) => row.after, "number"],
  ], 8));
  const headline = new Set(["missed_segments", "tji_p95", "tdp_mean", "fdl_mean", "fp_per_1000_mean", "auprc", ...HEADLINES.flat().map(([, name]) => name)]);
  const rows = [true, false].flatMap((first) => differences.filter((row) => headline.has(row.metric) === first));
  return [
    html("p", { class: "muted" }, `Candidate minus baseline, ${frames ? `on the ${count(frames, "frame")} that they share` : "each on its own frames"}. A change counts as better or worse when its interval leaves out zero.`),
    table(rows, [
      ["Metric", (row) => html("code", { title: data.meanings[row.metric] }, row.metric)],
      ["Baseline", (row) => row.baseline, "number"],
      ["Candidate", (row) => row.candidate, "number"],
      ["Difference", (row) => row.shown, "number"],
      ["95% interval", (row) => row.interval, "number"],
      ["", changeMark, "name"],
    ], differences.filter((row) => headline.has(row.metric)).length),
    frames > 0 && grid(segments("Segments that got worse", worse), segments("Segments that got better", better)),
  ];
}

/** @returns {Child} */
function timelinesSection() {
  const { timelines, worst_segments: worst, groups } = data.evaluation;
  if (!timelines.length) return null;
  const opening = data.comparison?.worse[0] ?? worst.jitter[0] ?? worst.missed[0] ?? worst.burden[0];
  viewer.show(opening?.video_id ?? timelines[0].video_id);
  const byVideo = new Map(groups.filter((group) => group.group_by === "video_id").map((group) => [group.group_value, group.metrics]));
  /** @type {(heading: string, name: string) => [string, (row: PackedTimeline) => Child, string]} */
  const column = (heading, name) => [heading, (row) => byVideo.get(row.video_id)?.[name]?.shown ?? "–", "number"];
  /** @type {(row: PackedTimeline, name: string) => number | null | undefined} */
  const value = (row, name) => byVideo.get(row.video_id)?.[name]?.value;
  const worstFirst = [...timelines].sort((a, b) =>
    (value(a, "lesion_sensitivity") ?? 1) - (value(b, "lesion_sensitivity") ?? 1) || (value(b, "false_alarms") ?? 0) - (value(a, "false_alarms") ?? 0));
  return [
    viewer.element,
    table(worstFirst, [
      ["Video, worst first", (row) => viewerLink(row.video_id, undefined, row.video_id), "name"],
      ["Truth above alerts", (row) => strip(row.video_id), "wide"],
      column("Labelled frames", "frames"), column("Lesions found", "lesion_sensitivity"), column("False alarms", "false_alarms"), column("Jitter", "tji_mean"),
    ], 12),
  ];
}

/** @returns {Child} */
function failuresSection() {
  const { worst_segments: { missed, jitter, burden }, steadiest, tables } = data.evaluation;
  /** @type {(title: string, about: string, rows: (Place & Row)[], ...columns: [string, (row: Row) => Child, string?][]) => Child} */
  const list = (title, about, rows, ...columns) => rows.length > 0 && figure(title, about, table(rows, [["Video, frames", placeLink, "name"], ...columns], 10));
  /** @type {(title: string, segment: Place & Row) => HTMLElement} */
  const example = (title, segment) => figure(title, [placeLink(segment), ` · ${segment.class}, jitter ${fixed(segment.tji, 1)}`], closeUp(segment));
  /** @type {(title: string, isLesion: boolean) => Child} */
  const gallery = (title, isLesion) => {
    const frames = data.worst_frames.filter((frame) => frame.is_lesion === isLesion).map((frame) => html("figure", {},
      html("img", { src: `data:image/jpeg;base64,${frame.image}`, alt: frame.frame_key }),
      html("b", {}, `p ${fixed(frame.p_lesion, 3)}`), ` ${frame.labels.join(", ")}`, html("br"),
      frame.video_id == null ? html("small", {}, frame.frame_key.split("/").pop().slice(0, 32))
        : viewerLink(frame.video_id, { video_id: frame.video_id, first_frame: frame.frame_number, last_frame: frame.frame_number }, frame.frame_key)));
    return frames.length > 0 && html("div", {}, html("h3", {}, title), html("div", { class: "frames" }, frames));
  };
  const lists = [
    list("Most flicker", "Lesions on which the alert turns on and off most.", jitter,
      ["Class", (row) => row.class], ["Jitter", (row) => fixed(row.tji, 1), "number"], ["Persistence", (row) => fixed(row.tdp, 2), "number"]),
    list("Heaviest burden", "Normal stretches with the most, and the longest, false alarms.", burden,
      ["False alerts", (row) => fixed(row.alerts), "number"], ["Bursts", (row) => fixed(row.bursts), "number"], ["Burden", (row) => fixed(row.vrbi, 1), "number"]),
    list("Missed lesions", "The longest lesions with no alert at all.", missed, ["Class", (row) => row.class], ["Frames", (row) => fixed(row.n_frames), "number"]),
    list("Alerts to review", "The longest runs of alerts on frames that have no label.", /** @type {(Place & Row)[]} */ (tables.alert_events),
      ["Frames", (row) => fixed(row.n_frames), "number"], ["Peak p", (row) => fixed(row.peak_p_lesion, 3), "number"]),
  ].filter(Boolean);
  const parts = [
    lists.length > 0 && grid(lists),
    jitter[0] && grid(steadiest && example("A steady lesion", steadiest), example("The least steady lesion", jitter[0])),
    gallery("Lesion frames with no alert, lowest probability first", true),
    gallery("Normal frames that alert, highest probability first", false),
  ];
  return parts.some(Boolean) && parts;
}
