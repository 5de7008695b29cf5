// Draws a stretch of a video on a canvas. A pixel shows every flag of every frame that falls on it,
// so a single alert among a million frames still gets its own line.

const FLAG = { normal: 1, lesion: 2, alert: 4, falseAlert: 8, ood: 16, quiet: 32 };
const NORMAL_GREY = "#d5dae0";

/** The baseline comes first, so that the judged evaluation is drawn over it. */
const judged = [...(data.comparison ? [data.comparison.baseline] : []), data.evaluation];

/** @type {(packed: string) => Promise<Uint8Array>} */
async function inflate(packed) {
  const bytes = Uint8Array.from(atob(packed), (letter) => letter.charCodeAt(0));
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @type {(packed: PackedTimeline) => Promise<Timeline>} */
async function unpack(packed) {
  const [steps, flags, p] = await Promise.all([packed.steps, packed.flags, packed.p].map(inflate));
  const numbers = new Float64Array(flags.length).fill(packed.first_frame);
  /** @type {Map<number, number>} */
  const seen = new Map();
  let [row, step, weight] = [0, 0, 1];
  for (const byte of steps) {
    step += (byte & 127) * weight;
    weight *= 128;
    if (byte > 127) continue;
    numbers[row + 1] = numbers[row] + step;
    seen.set(step, (seen.get(step) ?? 0) + 1);
    [row, step, weight] = [row + 1, 0, 1];
  }
  const usualStep = [...seen].sort((a, b) => b[1] - a[1] || a[0] - b[0])[0]?.[0] ?? 1;
  return { numbers, flags, p, bin: packed.bin, usualStep };
}

/** @typedef {{ main: Timeline, baseline: Timeline | null }} Video */

/** @type {Map<string, Promise<Video>>} */
const unpacked = new Map();

/** @type {(id: string) => Promise<Video>} */
function video(id) {
  /** @type {(evaluation?: Evaluation) => PackedTimeline | undefined} */
  const find = (evaluation) => evaluation?.timelines.find((packed) => packed.video_id === id);
  const load = async () => {
    const baseline = find(data.comparison?.baseline);
    return { main: await unpack(/** @type {PackedTimeline} */ (find(data.evaluation))), baseline: baseline ? await unpack(baseline) : null };
  };
  const promise = unpacked.get(id) ?? load();
  unpacked.set(id, promise);
  return promise;
}

/** The first row whose frame number is `number` or more. @type {(timeline: Timeline, number: number) => number} */
function rowOf({ numbers }, number) {
  let [low, high] = [0, numbers.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (numbers[middle] < number) low = middle + 1;
    else high = middle;
  }
  return low;
}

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
      const bin = 2 * Math.floor(at / timeline.bin);
      column.flags |= timeline.flags[at] | (timeline.flags[at] & FLAG.alert ? 0 : FLAG.quiet);
      column.low = Math.min(column.low, timeline.p[bin] / 255);
      column.high = Math.max(column.high, timeline.p[bin + 1] / 255);
    }
    return column;
  });
}

/** @typedef {{ label: string, timeline: Timeline, colours: [flag: number, colour: string][] }} Lane */

/** Later colours win. @type {(video: Video) => Lane[]} */
function lanesOf({ main, baseline }) {
  /** @type {Lane["colours"]} */
  const alerts = [[FLAG.alert, COLOURS.blue], [FLAG.falseAlert, COLOURS.red]];
  /** @type {Lane[]} */
  const lanes = [{ label: "Truth", timeline: main, colours: [[FLAG.normal, NORMAL_GREY], [FLAG.lesion, COLOURS.orange]] }];
  if (baseline) lanes.push({ label: "Baseline", timeline: baseline, colours: alerts });
  lanes.push({ label: baseline ? "Candidate" : "Alerts", timeline: main, colours: alerts });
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

/** A whole video in a few pixels of height. @type {(id: string) => HTMLElement} */
function strip(id) {
  const canvas = html("canvas", { height: 1, "data-video": id });
  whenSized(canvas, async (width) => {
    const loaded = await video(id);
    const lanes = lanesOf(loaded);
    const context = blank(canvas, width, 8 * lanes.length);
    lanes.forEach(({ timeline, colours }, index) => {
      paint(context, columnsOf(loaded.main, timeline, 0, loaded.main.flags.length, width), colours, 8 * index, 7);
    });
  });
  return canvas;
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
    write(p === 0.5 ? "p(lesion)" : String(p), -8, yOf(p), "right");
  }
  const gaps = [];
  for (let row = from + 1; row < to; row++) if (main.numbers[row] - main.numbers[row - 1] > main.usualStep) gaps.push(row);
  if (gaps.length < width / 8) for (const row of gaps) stroke([[xOf(row), top], [xOf(row), top + plotHeight]], "#aab2bd", 1, [1, 3]);
  for (const [timeline, colour] of /** @type {const} */ ([[baseline, "#9aa3ae"], [main, COLOURS.blue]])) {
    const scored = timeline ? columnsOf(main, timeline, from, to, width).filter((column) => column.low <= 1) : [];
    stroke(scored.flatMap(({ x, width, low, high }) => [[x + width / 2, yOf(low)], [x + width / 2, yOf(high)]]), colour, 1.3);
    context.fillStyle = colour;
    for (const { x, width, high } of scored) if (width > 7) context.fillRect(x + width / 2 - 1.5, yOf(high) - 1.5, 3, 3);
  }
  const threshold = yOf(data.evaluation.settings.threshold);
  stroke([[0, threshold], [width, threshold]], COLOURS.ink, 1, [5, 4]);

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

/** @returns {HTMLElement} */
function timelineLegend() {
  return legend([
    { label: data.comparison ? "Candidate" : "Probability", colour: COLOURS.blue },
    { label: data.comparison ? "Baseline" : undefined, colour: "#9aa3ae" },
    { label: `Threshold ${fixed(data.evaluation.settings.threshold, 3)}`, colour: COLOURS.ink, dash: "5 4" },
    { label: "Gap in the frames", colour: "#aab2bd", dash: "1 3" },
    { label: "Lesion", colour: COLOURS.orange, bar: 1 },
    { label: "Normal", colour: NORMAL_GREY, bar: 1 },
    { label: "Alert", colour: COLOURS.blue, bar: 1 },
    { label: "False alert", colour: COLOURS.red, bar: 1 },
    { label: data.evaluation.counts.flagged_ood != null ? "Out of distribution" : undefined, colour: COLOURS.purple, bar: 1 },
  ]);
}

/** One segment, not to be zoomed. @type {(place: Place) => HTMLElement} */
function closeUp({ video_id, first_frame, last_frame }) {
  const canvas = html("canvas", { height: 1 });
  whenSized(canvas, async () => {
    const loaded = await video(video_id);
    drawTimeline(canvas, loaded, rowOf(loaded.main, first_frame), rowOf(loaded.main, last_frame + 1), 100);
  });
  return canvas;
}
