// The section on causes: stress tests, picture quality, weak slices and suspect labels. `why.rs` gathers it.

/** @type {(share: number) => string} */
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : share < 1 && share > 0.999 ? ">99.9%" : `${fixed(100 * share, 1)}%`);

/** @type {(frame: ShownFrame) => HTMLElement} */
function shownFrame({ key, place, labels, score, image }) {
  const facts = () => [
    html("b", {}, place ? placeLink(place) : key),
    html("div", {}, `Label: ${labels.join(", ")}`),
    !data.evaluation.has_hard_labels && `score ${scoreText(score, data.evaluation.rule.threshold)}`,
  ];
  const large = !data.is_served ? undefined : place ? pictureOf(place.video_id, place.first_frame) : servedPicture("still", { key });
  return html("figure", {}, image && thumbnail(image, key, () => [facts(), similarButton(key)], large), html("figcaption", {}, facts()));
}

/** @returns {Child} */
function stressFigure() {
  if (!data.why.stress) return null;
  const { table: { lead, metrics, clean, clean_ood, rows }, images } = data.why.stress;
  const asItIs = { stress: "clean", description: "as it is", cells: clean.map((shown) => ({ shown, delta: "", interval: null, is_worse: false })), ood: clean_ood && `flags ${clean_ood}` };
  const all = [asItIs, ...rows].map((row, index) => ({ ...row, image: images[index] }));
  /** @type {TableColumn<typeof all[0]>[]} */
  const columns = [["Corruption", ({ stress, description }) => [html("code", {}, stress), html("small", { class: "beneath" }, description)]]];
  if (images.length) columns.push(["Example", ({ image, stress, description }) => thumbnail(image, stress, () => `${stress}: ${description}`), "example"]);
  metrics.forEach((metric, place) => columns.push([heading(metric), ({ cells: { [place]: cell } }) => [
    html("span", { class: cell.is_worse ? "bad strong" : null }, cell.shown),
    cell.delta && html("small", { class: "beneath" }, cell.is_worse && "worse: ", cell.delta, cell.interval && ` (${cell.interval})`),
  ], "number"]));
  if (clean_ood) columns.push(["Does the detector of unknown frames notice?", (row) => row.ood, "number"]);
  const about = `${lead.replaceAll("`", "")} The model keeps its rule. Beneath each figure is its change, with the ${data.evaluation.level} interval of that.`;
  return fill(figure("Stress tests", about, table(all, columns, { noun: "test" })), { id: "stress" }, []);
}

/** @returns {Child} */
function qualityFigure() {
  /** @type {(wrong: number, frames: number) => Child} */
  const share = (wrong, frames) => (frames ? [percent(wrong / frames), html("small", { class: "beneath" }, `${fixed(wrong)} of ${fixed(frames)}`)] : "–");
  const tables = grouped(data.why.quality, (row) => row.measure).map(([measure, rows]) => table(rows, [
    [measure, (row) => row.bin_name],
    ["Lesion frames missed", (row) => share(row.missed_frames, row.lesion_frames), "number"],
    ["Normal frames that alert", (row) => share(row.false_alerts, row.normal_frames), "number"],
  ]));
  const about = "Brightness is from 0 to 1, a higher sharpness is crisper, and glare is the share of nearly white pixels. These are plain counts, which one patient can sway.";
  return tables.length > 0 && fill(figure("Picture quality", about, html("div", { class: "grid three" }, tables)), { id: "quality" }, []);
}

/** @returns {Child} */
function slicesFigure() {
  if (!data.why.search) return null;
  const { columns, slices, frames } = data.why.search;
  const one = (/** @type {Row} */ slice, /** @type {number} */ index) => html("div", { class: "cause" },
    html("b", {}, `${slice.rank}. ${slice.is_lesion ? "Lesion frames are missed" : "Normal frames alert"} where ${slice.slice}`),
    html("p", {}, `${percent(slice.error_rate)} of them ${slice.is_lesion ? "are missed" : "alert"} (${percent(slice.low)} to ${percent(slice.high)}), against ${percent(slice.other_error_rate)} elsewhere. `,
      `The slice has ${count(slice.frames, "frame")}, from ${fixed(slice.clusters)} patients, videos or stills.`),
    html("div", { class: "frames" }, frames[index].map(shownFrame)));
  const about = `Searched: ${columns.join(", ")}. A slice is found on half of the patients, and is shown only if the other half confirms it. The shares are those of that half.`;
  const none = html("p", {}, "None was confirmed. With few patients, a real one can go unseen.");
  return fill(figure(`Weak slices: ${slices.length}`, about, slices.length ? slices.map(one) : none), { id: "slices" }, []);
}

/** @returns {Child} */
function suspectsFigure() {
  const { total, is_full, frames, similar } = data.why.suspects;
  const about = [
    "The model, or the labels of neighbouring or similar frames, speak strongly against these labels. A hard case looks the same, so let a reader decide. ",
    similar.length > 0 && "Beside each, on grey, are the most similar training frames. ",
    total > frames.length && ["The ", html("a", { href: "#review" }, "review queue"), " has the rest."],
  ];
  const galleries = similar.length ? frames.map((frame, index) => [shownFrame(frame), similarFrames(similar[index])]) : [frames.map(shownFrame)];
  return total > 0 && fill(figure(`Suspect labels: ${is_full ? "the first " : ""}${fixed(total)}`, about, galleries.map((gallery) => html("div", { class: "frames" }, gallery))), { id: "suspects" }, []);
}

/** @returns {Child} */
function whySection() {
  const figures = [stressFigure(), slicesFigure(), qualityFigure(), suspectsFigure()].filter(Boolean);
  const hint = data.is_served && data.why.has_features && html("p", { class: "muted" }, "Enlarge any frame to find the training frames that are most like it.");
  return figures.length > 0 && [hint, figures];
}
