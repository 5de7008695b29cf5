// How the page words metrics and alert rules. A metric's title is the catalog's.

/** @type {(metric: string) => string} */
const titleOf = (metric) => data.catalog[metric]?.title ?? metric;

/** Words, with the metric's name beneath. @type {(metric: string, words?: string) => Child} */
const heading = (metric, words = titleOf(metric)) => [words, html("code", { class: "beneath" }, metric)];

/** @type {(metric?: { shown: string, interval?: string | null }) => Child} */
const withInterval = (metric) => [metric?.shown ?? "–", metric?.interval && html("small", { class: "beneath" }, metric.interval)];

/** @type {(metrics: Metrics) => string} */
const lesionsFound = (metrics) => (metrics.lesions?.value == null ? "–" : `${metrics.lesions_found.shown} of ${metrics.lesions.shown}`);

/** @type {(metrics: Metrics) => number} */
const lesionFrames = (metrics) => (metrics.tp?.value ?? 0) + (metrics.fn?.value ?? 0);

/** @type {(metrics: Metrics) => string} */
const framesFound = (metrics) => `${fixed(metrics.tp?.value)} of ${fixed(lesionFrames(metrics))}`;

/** @type {(rule: Row) => string} */
function ruleShape({ threshold, off_threshold, window, min_run, median, close_gaps, min_event }) {
  const live = [window > 1 && `mean of ${window}`, min_run > 1 && `${min_run} in a row`, off_threshold < threshold && "hysteresis"];
  const ahead = [median > 1 && `median of ${median}`, close_gaps > 0 && `gaps of ${close_gaps} closed`, min_event > 1 && `events from ${min_event}`];
  const parts = [...live, ...ahead].filter(Boolean).join(", ") || "threshold alone";
  return ahead.some(Boolean) ? `${parts} (not live)` : parts;
}

/** Thresholds are never rounded, since a rounded one gives other alerts. @type {(rule: Row) => string} */
function ruleInFull(rule) {
  const shape = ruleShape(rule).replace("hysteresis", `off below ${rule.off_threshold}`);
  return `threshold ${rule.threshold}${shape === "threshold alone" ? "" : `, ${shape}`}`;
}

/**
 * A score from its code, which is twice its hundredths, plus one if it reaches the threshold.
 * @type {(code: number, threshold: number) => string}
 */
function scoreText(code, threshold) {
  const [rounded, reaches] = [(code >> 1) / 100, code % 2 === 1];
  return rounded >= threshold === reaches ? fixed(rounded, 2) : `just ${reaches ? "over" : "under"} ${threshold}`;
}
