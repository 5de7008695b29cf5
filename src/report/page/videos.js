// Unpacks a video's frames, for any lesion or for one finding. `timeline.rs` packs them.

const FLAG = { normal: 1, lesion: 2, alert: 4, falseAlert: 8, ood: 16, quiet: 32 };

/** The baseline comes first, so that the judged evaluation is drawn over it. */
const judged = [...(data.comparison ? [data.comparison.baseline] : []), data.evaluation];
const packedTimelines = new Map(judged.map((side) => [side, new Map(side.timelines.map((packed) => [packed.video_id, packed]))]));
/** The findings that can be looked at by themselves. */
const findingNames = data.evaluation.findings.length > 1 ? data.evaluation.findings.map(({ name }) => name) : [];
/** A timeline can also show where a context class is, and where the model says it is. */
const viewableClasses = [...new Set([...findingNames, ...(data.evaluation.timelines[0]?.alerting ? data.evaluation.roles.context : [])])];

/** @type {(side: Evaluation) => string} */
const sideName = (side) => `${side === data.evaluation ? "Candidate" : "Baseline"} ${side.name}`;

/** @type {(side: Evaluation, finding: string | null) => Row} */
const ruleOf = (side, finding) => side.findings.find(({ name }) => name === finding)?.rule ?? side.rule;

/** @type {(packed: string) => Promise<Uint8Array>} */
async function inflate(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body?.pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

/** @type {(packed: string) => Promise<any>} */
const inflateJson = async (packed) => JSON.parse(new TextDecoder().decode(await inflate(packed)));

/** @type {(packed: string) => Promise<number[]>} */
async function inflateLeb128(packed) {
  const numbers = [];
  let [number, weight] = [0, 1];
  for (const byte of await inflate(packed)) {
    number += (byte & 127) * weight;
    weight *= 128;
    if (byte > 127) continue;
    numbers.push(number);
    [number, weight] = [0, 1];
  }
  return numbers;
}

/** @type {(packed: PackedClasses | null, frames: number) => Promise<Classes>} */
async function unpackClasses(packed, frames) {
  const codes = new Uint32Array(frames);
  if (!packed) return { sets: [[]], codes };
  const runs = await inflateLeb128(packed.runs);
  for (let [at, row] = [0, 0]; at < runs.length; row += runs[at + 1], at += 2) codes.fill(runs[at], row, row + runs[at + 1]);
  return { sets: await inflateJson(packed.sets), codes };
}

/** @type {(side: Evaluation, id: string, finding: string | null) => Promise<Timeline | null>} */
async function unpack(side, id, finding) {
  // To a side that has only this finding, it is any lesion.
  if (side.findings.length === 1 && side.findings[0].name === finding) finding = null;
  const place = side.findings.findIndex(({ name }) => name === finding);
  const track = finding == null ? 0 : place < 0 ? -1 : 1 + place;
  let packed = packedTimelines.get(side)?.get(id);
  if (!packed || (finding != null && !(packed.alerting && (place >= 0 || side.roles.context.includes(finding))))) return null;
  if (data.is_served && (packed.scores[track]?.bin ?? 1) > 1) {
    const reply = await fetch(`/timeline?${new URLSearchParams({ evaluation: side.reference, video: id })}`).catch(() => null);
    if (reply?.ok) packed = /** @type {PackedTimeline} */ (await reply.json());
  }
  const scores = packed.scores[track] ?? null;
  const [steps, flags, labels, alerting, codes] = await Promise.all([
    inflateLeb128(packed.steps), inflate(packed.flags), unpackClasses(packed.labels, packed.frames),
    unpackClasses(packed.alerting, packed.frames), scores && inflate(scores.codes),
  ]);
  const numbers = new Float64Array(packed.frames).fill(packed.first_frame);
  /** @type {Map<number, number>} */
  const seen = new Map();
  steps.forEach((step, row) => {
    numbers[row + 1] = numbers[row] + step;
    seen.set(step, (seen.get(step) ?? 0) + 1);
  });
  const usualStep = [...seen].sort((a, b) => b[1] - a[1] || a[0] - b[0])[0]?.[0] ?? 1;
  if (finding != null) narrow(flags, labels, alerting, finding);
  const exact = new Map(Object.entries(packed.exact).map(([number, codes]) => [Number(number), codes[track]]));
  const hasOneThreshold = !side.has_hard_labels && !(finding == null && side.alerts_by_finding);
  return { side, hasOneThreshold, rule: ruleOf(side, finding), numbers, usualStep, flags, labels, alerting, codes, bin: scores?.bin ?? 1, exact };
}

/** Makes the flags those of one finding. @type {(flags: Uint8Array, labels: Classes, alerting: Classes, finding: string) => void} */
function narrow(flags, labels, alerting, finding) {
  /** @type {(name: string) => string} */
  const simple = (name) => name.toLowerCase().replace(/[\s_]/g, "");
  const [isTrue, alerts] = [labels, alerting].map(({ sets }) => sets.map((set) => set.some((name) => simple(name) === simple(finding))));
  flags.forEach((flag, row) => {
    const truth = !(flag & (FLAG.normal | FLAG.lesion)) ? 0 : isTrue[labels.codes[row]] ? FLAG.lesion : FLAG.normal;
    const alert = !alerts[alerting.codes[row]] ? 0 : truth === FLAG.normal ? FLAG.alert | FLAG.falseAlert : FLAG.alert;
    flags[row] = (flag & FLAG.ood) | truth | alert;
  });
}

/** @type {(id: string, finding: string | null) => Promise<Video | null>} */
async function loadVideo(id, finding) {
  const [main, baseline] = await Promise.all([unpack(data.evaluation, id, finding), data.comparison && unpack(data.comparison.baseline, id, finding)]);
  return main && { id, finding, main, baseline };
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

/** The code of the lowest (`end` 0) or the highest (1) score that a row may have. @type {(timeline: Timeline, row: number, end: number) => number} */
const codeAt = ({ codes, bin }, row, end) => (codes ? codes[bin === 1 ? row : 2 * Math.floor(row / bin) + end] : NaN);

/** @type {(timeline: Timeline, row: number) => string | null} */
function scoreAt(timeline, row) {
  if (!timeline.codes || timeline.side.has_hard_labels) return null;
  const exact = timeline.exact.get(timeline.numbers[row]);
  const [low, high] = [0, 1].map((end) => scoreText(exact ?? codeAt(timeline, row, end), timeline.rule.threshold));
  return low === high ? low : `${low} to ${high}`;
}

/** @type {(classes: Classes, row: number) => string} */
const classesAt = ({ sets, codes }, row) => sets[codes[row]].join(", ");

/** What `view` draws on the pictures: a value of `Drawing` in `overlay.rs`. */
let drawing = "boxes";

/** @type {(route: string, place: Record<string, string>) => string} */
const servedPicture = (route, place) =>
  `/${route}?${new URLSearchParams({ evaluation: data.pictures_from ?? "", ...place, boxes: data.evaluation.reference, draw: drawing })}`;

/** Where a frame's picture is, if there is one. @type {(id: string, number: number) => string | undefined} */
function pictureOf(id, number) {
  if (data.is_served && data.pictures_from) return servedPicture("frame", { video: id, frame: String(number) });
  return Object.hasOwn(data.pictures.of_videos, id) ? data.pictures.of_videos[id][number] : undefined;
}
