// Draws a stretch of a video on a canvas. A pixel shows every flag of every frame that falls on it,
// so a single alert among a million frames still gets its own line.

const NORMAL_GREY = "#d5dae0";
const BASELINE_GREY = "#8a94a1";

/** @typedef {{ x: number, width: number, row: number, flags: number, low: number, high: number }} Column */

/**
 * The rows `from` up to `to` of `axis`, in at most one column a pixel, with what `timeline` has on those frames.
 * @type {(axis: Timeline, timeline: Timeline, from: number, to: number, width: number) => Column[]}
 */
function columnsOf(axis, timeline, from, to, width) {
  const length = Math.max(1, Math.min(to - from, Math.floor(width)));
  return Array.from({ length }, (_, index) => {
    const [row, end] = [index, index + 1].map((edge) => from + Math.floor((edge * (to - from)) / length));
    const [x, right] = [index, index + 1].map((edge) => Math.round((edge * width) / length));
    const column = { x, width: right - x, row, flags: 0, low: Infinity, high: -Infinity };
    const last = rowOf(timeline, axis.numbers[end - 1] + 1);
    for (let at = rowOf(timeline, axis.numbers[row]); at < last; at++) {
      column.flags |= timeline.flags[at] | (timeline.flags[at] & FLAG.alert ? 0 : FLAG.quiet);
      column.low = Math.min(column.low, (codeAt(timeline, at, 0) >> 1) / 100);
      column.high = Math.max(column.high, (codeAt(timeline, at, 1) >> 1) / 100);
    }
    return column;
  });
}

/** @typedef {{ label: string, timeline: Timeline, colours: [flag: number, colour: string][] }} Lane */

/** Later colours win. @type {Lane["colours"][]} */
const [TRUTH_COLOURS, ALERT_COLOURS] = [
  [[FLAG.normal, NORMAL_GREY], [FLAG.lesion, COLOURS.orange]],
  [[FLAG.alert, COLOURS.blue], [FLAG.falseAlert, COLOURS.red]],
];

/** @type {(video: Video) => Lane[]} */
function lanesOf({ main, baseline }) {
  /** @type {Lane[]} */
  const lanes = [{ label: "Truth", timeline: main, colours: TRUTH_COLOURS }];
  if (baseline) lanes.push({ label: "Baseline", timeline: baseline, colours: ALERT_COLOURS });
  lanes.push({ label: data.comparison ? "Candidate" : "Alerts", timeline: main, colours: ALERT_COLOURS });
  if (data.evaluation.counts.flagged_ood != null) lanes.push({ label: "Unknown", timeline: main, colours: [[FLAG.ood, COLOURS.purple]] });
  return lanes;
}

/** @type {(canvas: HTMLCanvasElement, width: number, height: number) => CanvasRenderingContext2D} */
function blank(canvas, width, height) {
  // Twice the screen's pixels at least, so that it prints sharply.
  const density = Math.max(2, Math.ceil(devicePixelRatio));
  Object.assign(canvas, { width: width * density, height: height * density }).style.height = `${height}px`;
  const context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  context.scale(density, density);
  context.font = `11px ${getComputedStyle(canvas).fontFamily}`;
  return context;
}

/** @type {(context: CanvasRenderingContext2D, columns: Column[], colours: Lane["colours"], top: number, height: number) => void} */
function paint(context, columns, colours, top, height) {
  for (const [flag, colour] of colours) {
    context.fillStyle = colour;
    for (const { x, width, flags } of columns) {
      // A notch shows an alert that drops out within one pixel.
      const notch = flag === FLAG.alert && flags & FLAG.quiet && !(flags & FLAG.falseAlert) ? Math.floor(height / 2) : 0;
      if (flags & flag) context.fillRect(x, top + notch, width, height - notch);
    }
  }
}

/** A whole video in a few pixels of height: the truth, then each side's alerts. @type {(id: string) => SVGElement} */
function strip(id) {
  const own = packedTimelines.get(data.evaluation)?.get(id);
  const lanes = [{ packed: own, colours: TRUTH_COLOURS }, ...judged.map((side) => ({ packed: packedTimelines.get(side)?.get(id), colours: ALERT_COLOURS }))];
  /** @type {(packed?: PackedTimeline) => boolean} */
  const hasSameFrames = (packed) => packed?.first_frame === own?.first_frame && packed?.steps === own?.steps;
  /** @type {(lane: number) => SVGElement} */
  const dots = (lane) => svg("path", { d: `M0 ${8 * lane + 4}H${own?.overview.length}`, stroke: BASELINE_GREY, "stroke-dasharray": "1 3", "vector-effect": "non-scaling-stroke" });
  const paths = lanes.map(({ packed, colours }, lane) => !hasSameFrames(packed) ? dots(lane) : colours.map(([flag, colour]) => {
    const has = [...(packed?.overview ?? "")].map((letter) => ((letter.charCodeAt(0) - 63) & flag ? "1" : "0")).join("");
    const d = [...has.matchAll(/1+/g)].map((run) => `M${run.index} ${8 * lane + 1}h${run[0].length}v6h-${run[0].length}z`).join("");
    // The outline keeps its width, so a single alert shows on a phone too.
    return d && svg("path", { d, fill: colour, stroke: colour, "stroke-width": 0.7, "vector-effect": "non-scaling-stroke" });
  }).filter(Boolean));
  return svg("svg", { "data-video": id, viewBox: `0 0 ${own?.overview.length} ${8 * lanes.length}`, preserveAspectRatio: "none", height: 8 * lanes.length }, paths);
}

const GUTTER = 64;

/**
 * The probability above the lanes, for rows `from` up to `to`. `marked` rows get a bracket.
 * @type {(canvas: HTMLCanvasElement, video: Video, from: number, to: number, plotHeight: number, marked?: number[]) => void}
 */
function drawTimeline(canvas, loaded, from, to, plotHeight, marked) {
  const { main, baseline } = loaded;
  const [lanes, top, width] = [lanesOf(loaded), 12, canvas.clientWidth - GUTTER];
  const bottom = top + plotHeight + 8 + 17 * lanes.length;
  const context = blank(canvas, canvas.clientWidth, bottom + 18);
  context.translate(GUTTER, 0);
  /** @type {(p: number) => number} */
  const yOf = (p) => top + (1 - p) * plotHeight;
  /** @type {(row: number) => number} */
  const xOf = (row) => ((row - from) / (to - from)) * width;
  /** @type {(text: string, x: number, y: number, align: CanvasTextAlign) => void} */
  const write = (text, x, y, align) => Object.assign(context, { fillStyle: "#5b6675", textAlign: align }).fillText(text, x, y + 4);
  /** @type {(points: number[][], colour: string, lineWidth: number, dash?: number[]) => void} */
  const stroke = (points, colour, lineWidth, dash = []) => {
    Object.assign(context, { strokeStyle: colour, lineWidth, lineJoin: "round" }).setLineDash(dash);
    context.beginPath();
    for (const [x, y] of points) context.lineTo(x, y);
    context.stroke();
  };

  const columns = columnsOf(main, main, from, to, width);
  paint(context, columns, [[FLAG.lesion, "#fdf1d8"]], top, plotHeight);
  for (const p of [0, 0.5, 1]) {
    stroke([[0, yOf(p)], [width, yOf(p)]], "#e8ebef", 1);
    write(p === 0.5 ? "Score" : String(p), -8, yOf(p), "right");
  }
  const gaps = [];
  for (let row = from + 1; row < to; row++) if (main.numbers[row] - main.numbers[row - 1] > main.usualStep) gaps.push(row);
  if (gaps.length < width / 8) for (const row of gaps) stroke([[xOf(row), top], [xOf(row), top + plotHeight]], "#aab2bd", 1, [1, 3]);
  for (const [timeline, colour] of /** @type {const} */ ([[baseline, BASELINE_GREY], [main, COLOURS.blue]])) {
    if (!timeline?.codes) continue;
    const scored = (timeline === main ? columns : columnsOf(main, timeline, from, to, width)).filter((column) => column.low <= 1);
    // Where a pixel has many frames, a band from their lowest score to their highest draws far faster than a line.
    context.fillStyle = colour;
    if (to - from > 2 * width || timeline.bin > 1) {
      context.globalAlpha = baseline ? 0.6 : 0.85;
      for (const { x, width, low, high } of scored) context.fillRect(x, yOf(high) - 0.5, width, yOf(low) - yOf(high) + 1);
      context.globalAlpha = 1;
      continue;
    }
    stroke(scored.flatMap(({ x, width, low, high }) => [[x + width / 2, yOf(low)], [x + width / 2, yOf(high)]]), colour, 1.3);
    for (const { x, width, high } of scored) if (width > 7) context.fillRect(x + width / 2 - 1.5, yOf(high) - 1.5, 3, 3);
  }
  for (const { level, colour, dash } of thresholdLines(loaded)) stroke([[0, yOf(level)], [width, yOf(level)]], colour, 1, dash.split(" ").map(Number));

  lanes.forEach(({ label, timeline, colours }, index) => {
    const y = top + plotHeight + 8 + 17 * index;
    Object.assign(context, { fillStyle: "#f5f7f9" }).fillRect(0, y, width, 13);
    paint(context, columnsOf(main, timeline, from, to, width), colours, y, 13);
    write(label, -8, y + 6, "right");
  });
  const ticks = Math.max(1, Math.min(Math.floor(width / 110), to - from - 1));
  for (let tick = 0; tick <= ticks; tick++) {
    const row = from + Math.round((tick * (to - from - 1)) / ticks);
    write(String(main.numbers[row]), xOf(row + 0.5), bottom + 7, tick === 0 ? "left" : tick === ticks ? "right" : "center");
  }
  if (marked && marked[1] > from && marked[0] < to) {
    const [left, right] = marked.map((row) => Math.min(Math.max(xOf(row), 1), width - 1));
    stroke([[left, 8], [left, 2], [right, 2], [right, 8]], COLOURS.ink, 1.5);
  }
}

/** @type {(video: Video) => { level: number, label: string, colour: string, dash: string }[]} */
function thresholdLines({ main, baseline }) {
  return [baseline, main].flatMap((timeline) => {
    if (!timeline?.codes || !timeline.hasOneThreshold) return [];
    const { threshold, off_threshold } = timeline.rule;
    const [whose, colour] = [!data.comparison ? "Threshold" : timeline === main ? "Candidate's threshold" : "Baseline's threshold", timeline === main ? COLOURS.ink : BASELINE_GREY];
    const on = { level: threshold, label: `${whose} ${threshold}`, colour, dash: timeline === main ? "5 4" : "9 3" };
    return off_threshold < threshold ? [on, { level: off_threshold, label: `off below ${off_threshold}`, colour, dash: "2 4" }] : [on];
  });
}

/** @type {(video: Video) => HTMLElement} */
function timelineLegend(loaded) {
  const { main, baseline, finding } = loaded;
  return legend([
    { label: !main.codes ? undefined : data.comparison ? sideName(main.side) : "Score", colour: COLOURS.blue },
    { label: baseline ? sideName(baseline.side) : undefined, colour: BASELINE_GREY },
    ...thresholdLines(loaded),
    { label: finding == null && main.side.alerts_by_finding ? "Choose a finding to see its threshold" : undefined, colour: "none" },
    { label: "Gap in the frames", colour: "#aab2bd", dash: "1 3" },
    { label: finding ?? "Lesion", colour: COLOURS.orange, bar: 1 },
    { label: finding ? "Other frames" : "Normal", colour: NORMAL_GREY, bar: 1 },
    { label: "Alert", colour: COLOURS.blue, bar: 1 },
    { label: finding ? "Alert on other frames" : "Alert off a lesion", colour: COLOURS.red, bar: 1 },
    { label: data.evaluation.counts.flagged_ood != null ? "Out of distribution" : undefined, colour: COLOURS.purple, bar: 1 },
  ]);
}
