// Puts the page together. A section with nothing to show is left out.

/** @type {[id: string, title: string, build: () => Child][]} */
const SECTIONS = [
  ["verdict", "Verdict", verdictSection],
  ["changes", "What changed", changesSection],
  ["trend", "Trend", trendSection],
  ["drift", "Drift", driftSection],
  ["timelines", "Timelines", timelinesSection],
  ["failures", "Where it fails", failuresSection],
  ["curves", "Ranking and calibration", curvesSection],
  ["sweep", "Alert rules", sweepSection],
  ["abstention", "Abstention", abstentionSection],
  ["review", "Review queue", reviewSection],
  ["classes", "Classes", classesSection],
  ["metrics", "Metrics", metricsSection],
  ["ood", "Out of distribution", oodSection],
  ["training", "Training", trainingSection],
  ["audit", "Audit", auditSection],
  ["provenance", "Provenance", provenanceSection],
];

/** @returns {string} */
function subtitle() {
  const { counts, settings, is_smoothed } = data.evaluation;
  const hysteresis = settings.off_threshold != null && settings.off_threshold < settings.threshold;
  const rule = ruleShape({ ...settings, hysteresis });
  const facts = [
    data.audits[0] && `Dataset ${data.audits[0].dataset}`,
    count(counts.frames, "frame"),
    counts.videos > 0 && count(counts.videos, "video"),
    counts.stills > 0 && count(counts.stills, "still"),
    counts.patients > 0 && count(counts.patients, "patient"),
    is_smoothed && "smoothed scores (not live)",
    `threshold ${fixed(settings.threshold, 3)}`,
    rule !== "threshold alone" && rule,
  ];
  return facts.filter(Boolean).join(" · ");
}

const title = data.comparison ? `${data.evaluation.name} against ${data.comparison.baseline.name}` : data.evaluation.name;
const sections = SECTIONS.map(([id, title, build]) => ({ id, title, content: build() })).filter(({ content }) => content);
document.title = `${title} · endolake`;
document.body.append(
  html("header", {}, html("div", { class: "brand" }, "endolake report"), html("h1", {}, title), html("p", { class: "muted" }, subtitle())),
  html("nav", {}, html("div", {}, sections.map(({ id, title }) => html("a", { href: `#${id}` }, title)))),
  html("main", {}, sections.map(({ id, title, content }) => html("section", { id }, id !== "verdict" && html("h2", {}, title), content))),
  html("footer", {}, "endolake is an evaluation tool, not a medical device."),
);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
