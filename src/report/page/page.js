// Puts an evaluation's page together, and follows its address.

const OF_BOTH_SIDES = ["changes", "trend", "timelines", "drift", "curves", "provenance"];

/** @returns {Child} */
function subtitle() {
  const { counts } = data.evaluation;
  const sizes = [
    data.audits[0] && `Dataset ${data.audits[0].dataset}`,
    count(counts.frames, "frame"),
    counts.videos > 0 && count(counts.videos, "video"),
    counts.stills > 0 && count(counts.stills, "still"),
    counts.patients > 0 && count(counts.patients, "patient"),
  ];
  const rules = judged.map((side) => [
    side.has_hard_labels && "hard labels", side.is_smoothed && "smoothed scores (not live)",
    side.has_lesion_classes && !(side.has_hard_labels && ruleShape(side.rule) === "threshold alone") && ruleInFull(side.rule),
    side.findings.some(({ rule }) => rule.threshold !== side.rule.threshold) && "some findings with their own",
    !side.has_lesion_classes && "no class is a lesion",
  ].filter(Boolean).join(", "));
  const facts = sizes.filter(Boolean).join(" · ");
  return data.comparison ? [facts, judged.map((side, index) => [html("br"), `${sideName(side)}: ${rules[index]}`])] : `${facts} · ${rules[0]}`;
}

/** Returns whether the address names a place in a video. */
async function followAddress() {
  const address = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (address.video != null) {
    await viewer.show({ ...address, video: address.video });
    viewer.element.scrollIntoView();
    viewer.slider.focus({ preventScroll: true });
  } else if (address.failures != null) {
    showLists(address.failures);
    document.getElementById("failures")?.scrollIntoView();
  }
  return viewer.loaded != null;
}

showPage(data.comparison ? `Candidate ${data.evaluation.name} against baseline ${data.comparison.baseline.name}` : data.evaluation.name, subtitle(), [
  ["verdict", "Verdict", verdictSection],
  ["changes", "What changed", changesSection],
  ["trend", "Trend", trendSection],
  ["failures", "Where it fails", failuresSection],
  ["why", "Why it fails", whySection],
  ["timelines", "Timelines", timelinesSection],
  ["drift", "Drift", driftSection],
  ["sweep", "Alert rules", sweepSection],
  ["curves", "Ranking and calibration", curvesSection],
  ["classes", "Classes", classesSection],
  ["abstention", "Abstention", abstentionSection],
  ["review", "Review queue", () => caseList("review")],
  ["metrics", "Metrics", metricsSection],
  ["ood", "Out of distribution", oodSection],
  ["training", "Training", trainingSection],
  ["audit", "Audit", auditSection],
  ["provenance", "Provenance", provenanceSection],
], (id, title) => (OF_BOTH_SIDES.includes(id) ? title : ofCandidate(title)));
addEventListener("hashchange", followAddress);
// A link to the address that is already open changes nothing, and still has to lead there.
addEventListener("click", ({ target }) => target instanceof Element && target.closest("a")?.href === location.href && followAddress());

followAddress().then(async (hasPlace) => {
  if (hasPlace || !data.evaluation.timelines.length) return;
  const list = data.lists.find(({ kind }) => kind !== "review" && kind !== "better");
  const worst = list && (await unpackList(list))[0];
  if (!viewer.loaded) await viewer.show(worst ? addressOf(worst, list.finding) : { video: data.evaluation.timelines[0].video_id });
  if (!viewer.loaded) await viewer.show({ video: data.evaluation.timelines[0].video_id });
});
