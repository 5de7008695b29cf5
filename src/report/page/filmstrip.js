// A place's frames side by side, with their scores and labels, and a picture that enlarges.

// `rows` in `filmstrips.rs` picks the same frames.
const NEIGHBOURS = 2;
const MOST_INSIDE = 8;

/** @type {(first: number, end: number, frames: number) => number[]} */
function filmstripRows(first, end, frames) {
  const shown = Math.min(end - first, MOST_INSIDE);
  const inside = Array.from({ length: shown }, (_, index) => first + Math.floor((index * (end - first - 1)) / Math.max(shown - 1, 1)));
  /** @type {(from: number) => number[]} */
  const neighbours = (from) => Array.from({ length: NEIGHBOURS }, (_, index) => from + index).filter((row) => row >= 0 && row < frames);
  return [...neighbours(first - NEIGHBOURS), ...inside, ...neighbours(end)];
}

/** A frame's labels, and what each model made of it. @type {(video: Video, row: number) => Child} */
function frameFacts({ main, baseline }, row) {
  const number = main.numbers[row];
  /** @type {(timeline: Timeline | null) => Child} */
  const verdictOf = (timeline) => {
    const at = timeline ? rowOf(timeline, number) : 0;
    if (timeline?.numbers[at] !== number) return "not scored";
    const [flags, score, alerting] = [timeline.flags[at], scoreAt(timeline, at), classesAt(timeline.alerting, at)];
    const style = flags & FLAG.falseAlert ? "bad" : flags & FLAG.alert ? "alert" : "";
    return [
      score && `score ${score}, `, html("span", { class: style }, flags & FLAG.alert ? "alert" : "no alert"),
      flags & FLAG.ood ? ", out of distribution" : "", alerting && html("div", { class: "muted" }, `Says: ${alerting}`),
    ];
  };
  const sides = data.comparison
    ? [html("div", {}, "Baseline: ", verdictOf(baseline)), html("div", {}, "Candidate: ", verdictOf(main))]
    : html("div", {}, verdictOf(main));
  const isLabelled = main.flags[row] & (FLAG.normal | FLAG.lesion);
  return [
    html("b", {}, `Frame ${number}`),
    html("div", { class: main.flags[row] & FLAG.lesion ? "lesion" : null }, isLabelled ? `Label: ${classesAt(main.labels, row)}` : "No label"),
    sides,
  ];
}

/** Says what is drawn on the pictures. On a served page it also lets the reader choose that. @returns {Child} */
function boxLegend() {
  const { has_boxes, has_heat_maps } = data.pictures;
  const whose = data.comparison ? "the candidate's" : "the model's";
  const meanings = [
    has_boxes && "Green boxes are true.",
    data.evaluation.settings.min_iou && `Blue boxes are ${whose}; where none reaches the threshold, the surest is dashed.`,
    has_heat_maps && `A heat map leaves bright what raised ${whose} score, and its peak is a blue cross.`,
  ].filter(Boolean);
  const options = [["boxes", "Boxes", true], ["heat-maps", "Heat maps", has_heat_maps], ["nothing", "Nothing", has_boxes]].filter(([, , isOffered]) => isOffered);
  const choice = html("select", { class: "drawing", change: () => redraw(choice.value) },
    options.map(([value, words]) => html("option", { value, selected: value === drawing ? "" : null }, String(words))));
  return meanings.length > 0 && html("p", { class: "muted box-legend" }, data.is_served && html("label", {}, "Draw ", choice, " "), meanings.join(" "));
}

/** @param {string} chosen */
function redraw(chosen) {
  drawing = chosen;
  document.querySelectorAll("select.drawing").forEach((choice) => (/** @type {HTMLSelectElement} */ (choice).value = chosen));
  document.querySelectorAll("img").forEach((image) => image.src.startsWith("http") && (image.src = withDrawing(image.src)));
}

/** @type {(address: string) => string} */
const withDrawing = (address) => (address.startsWith("data:") ? address : address.replace(/&draw=[\w-]+$/, `&draw=${drawing}`));

/** @type {(frames: SimilarFrame[]) => Child} */
const similarFrames = (frames) => frames.map(({ key, labels, similarity, image }) => {
  const facts = () => [html("b", {}, key), html("div", {}, `Label: ${labels.join(", ") || "none"}`), `similarity ${fixed(similarity, 3)}`];
  return html("figure", { class: "neighbour" }, image && thumbnail(image, key, facts), html("figcaption", {}, facts()));
});

/** On a served page, it fetches the training frames that are most like the one with this key. @type {(key: string) => Child} */
function similarButton(key) {
  const search = async (/** @type {Event} */ event) => {
    event.stopPropagation();
    holder.ariaBusy = "true";
    refill(holder, html("small", {}, "Searching the training frames…"));
    const reply = await fetch(`/similar?${new URLSearchParams({ evaluation: data.evaluation.reference, key })}`).catch(() => null);
    refill(holder, reply?.ok
      ? [html("b", {}, "The most similar training frames"), html("div", { class: "frames" }, similarFrames(await reply.json()))]
      : html("small", {}, `No similar frames: ${(await reply?.text()) ?? "endolake view has stopped"}`));
    holder.ariaBusy = null;
    holder.scrollIntoView({ block: "nearest" });
  };
  const holder = html("div", { class: "similar" }, html("button", { click: search }, "Similar training frames"));
  return data.is_served && data.why.has_features && holder;
}

/** @type {(video: Video, row: number) => Child} */
const factsAndSimilar = (video, row) => [frameFacts(video, row), similarButton(`${video.id}_${video.main.numbers[row]}`)];

const lightbox = html("dialog", { "aria-label": "The frame, enlarged", click: () => lightbox.close() });

/** @type {(address: string, name: string, facts: () => Child, large?: string) => HTMLElement} */
function thumbnail(address, name, facts, large = address) {
  const enlarge = (/** @type {Event} */ event) => {
    // A click inside the enlarged frame would close it.
    if (lightbox.open) event.stopPropagation();
    refill(lightbox, html("img", { src: withDrawing(large), alt: name }), html("div", {}, facts()), html("button", {}, "Close"));
    if (!lightbox.open) document.body.appendChild(lightbox).showModal();
  };
  const explain = async () => {
    const reason = await fetch(address).then((reply) => reply.text(), () => "endolake view has stopped");
    refill(holder, html("small", {}, `No picture: ${reason}`));
  };
  const holder = html("div", {}, html("button", { class: "picture", title: "Enlarge", click: enlarge }, html("img", { src: address, alt: name, error: explain })));
  return holder;
}

/** For the rows `first` up to `end`. @type {(video: Video, first: number, end: number, choose: (row: number) => void) => Child} */
function filmstrip(loaded, first, end, choose) {
  const { numbers } = loaded.main;
  const rows = filmstripRows(first, end, numbers.length);
  const frames = rows.map((row) => {
    const address = pictureOf(loaded.id, numbers[row]);
    return html("figure", { class: row >= first && row < end ? "inside" : "neighbour", "data-frame": numbers[row], click: () => choose(row) },
      address && thumbnail(address, `Frame ${numbers[row]}`, () => factsAndSimilar(loaded, row)),
      html("figcaption", {}, frameFacts(loaded, row)));
  });
  const lacks = rows.some((row) => !pictureOf(loaded.id, numbers[row]));
  const advice = !lacks ? ""
    : data.pictures_from ? " This file holds pictures only for the first rows of each list. endolake view has all that exist."
    : " For pictures, give endolake eval its --images or --videos.";
  const extent = end === first ? "None of these frames has a score, so only their neighbours are shown."
    : end - first > MOST_INSIDE ? `The outlined frames are spread evenly over its ${fixed(end - first)}. The others are their neighbours.`
    : "The frames with no outline are neighbours.";
  const place = end > first && html("h3", {}, `Video ${loaded.id}, frames ${numbers[first]}–${numbers[end - 1]}`);
  return [place, html("p", { class: "muted" }, extent, advice), html("div", { class: "frames" }, frames)];
}
