// The timeline that can be zoomed and read frame by frame, and the addresses that lead into it.

const FEWEST_FRAMES_SHOWN = 10;
/** A pointer that moves further than this drags, and does not tap. */
const TAP_PIXELS = 6;

/** @typedef {{ video: string, finding?: string | null, frames?: string, view?: string, frame?: string | number }} Address */

/** @type {(address: Address) => string} */
const addressText = (address) => `#${new URLSearchParams(Object.entries(address).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]])))}`;

class Viewer {
  /** @type {Video | null} */
  loaded = null;
  /** What was last asked for. @type {Address | null} */
  asked = null;
  /** The rows in view. */
  from = 0;
  to = 0;
  /** The row that is being read. */
  cursor = 0;
  /** The rows of the place that was asked for. @type {number[] | undefined} */
  marked;
  /** Where a pointer went down. @type {{ x: number, from: number, hasMoved: boolean } | null} */
  grip = null;
  remembering = 0;

  canvas = html("canvas", { height: 1, role: "img", "aria-label": "Timeline of the chosen video" });
  marker = html("div", { class: "marker" });
  slider = html("input", { type: "range", "aria-label": "Frame", input: () => this.choose(this.slider.valueAsNumber) });
  range = html("output");
  key = html("div");
  picture = html("div");
  readout = html("div", { class: "readout", "aria-live": "polite" });
  film = html("div", { class: "filmstrip" });
  videoChoice = html("select", { "aria-label": "Video", change: () => this.go({ video: this.videoChoice.value, finding: this.loaded?.finding }) },
    data.evaluation.timelines.map(({ video_id }) => html("option", { value: video_id }, video_id)));
  findingChoice = html("select", { "aria-label": "Finding", change: () => this.go({ ...this.address(), finding: this.findingChoice.value || null }) },
    data.evaluation.has_lesion_classes && html("option", { value: "" }, "Any lesion"), viewableClasses.map((name) => html("option", { value: name }, name)));
  element = html("figure", { id: "viewer" },
    html("div", { class: "controls" },
      this.videoChoice, viewableClasses.length > 0 && this.findingChoice,
      html("button", { click: () => this.zoom(0.5) }, "Zoom in"),
      html("button", { click: () => this.zoom(2) }, "Zoom out"),
      html("button", { click: () => this.zoom(Infinity) }, "Whole video"),
      this.range),
    html("div", { class: "plot" }, this.canvas, this.marker, this.slider),
    this.key,
    boxLegend(),
    html("div", { class: "reading" }, this.picture, this.readout,
      html("small", { class: "screen-only" }, "Tap or click a frame to read it, and step with the arrow keys. Drag to move. Double-click, or scroll with Ctrl, to zoom.")),
    this.film);

  constructor() {
    whenSized(this.canvas, () => this.view(this.from, this.to - this.from));
    fill(this.canvas, {
      pointerdown: (/** @type {PointerEvent} */ event) => {
        this.canvas.setPointerCapture(event.pointerId);
        this.grip = { x: event.offsetX, from: this.from, hasMoved: false };
      },
      pointermove: (/** @type {PointerEvent} */ event) => {
        if (!this.grip || !(this.grip.hasMoved ||= Math.abs(event.offsetX - this.grip.x) > TAP_PIXELS)) return;
        const span = this.to - this.from;
        this.view(this.grip.from + (this.share(this.grip.x) - this.share(event.offsetX)) * span, span);
        this.remember();
      },
      pointerup: (/** @type {PointerEvent} */ event) => {
        if (this.grip?.hasMoved !== false) return;
        this.choose(Math.min(this.to - 1, Math.floor(this.from + this.share(event.offsetX) * (this.to - this.from))));
      },
      click: () => this.slider.focus({ preventScroll: true }),
      lostpointercapture: () => (this.grip = null),
      dblclick: (/** @type {MouseEvent} */ event) => this.zoom(0.25, this.share(event.offsetX)),
      wheel: (/** @type {WheelEvent} */ event) => {
        // A plain wheel scrolls the page. Pinching a touchpad arrives as a wheel with Ctrl.
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        this.zoom(event.deltaY > 0 ? 1.25 : 0.8, this.share(event.offsetX));
      },
    }, []);
    // The slider spans the frames in view, and the arrow keys go on beyond them.
    this.slider.addEventListener("keydown", (event) => {
      const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
      if (!step || event.altKey || event.metaKey) return;
      event.preventDefault();
      this.choose(this.cursor + step);
    });
  }

  /** How far across the plot that is, from 0 to 1. @param {number} x */
  share(x) {
    return Math.max(0, (x - GUTTER) / (this.canvas.clientWidth - GUTTER));
  }

  /** @param {Address} address */
  async show(address) {
    this.asked = address;
    const finding = viewableClasses.find((name) => name === address.finding) ?? (data.evaluation.has_lesion_classes ? null : viewableClasses[0] ?? null);
    const isOpen = this.loaded?.id === address.video && this.loaded.finding === finding;
    const loaded = isOpen ? this.loaded : await loadVideo(address.video, finding);
    if (this.asked !== address || !loaded) return;
    this.loaded = loaded;
    [this.videoChoice.value, this.findingChoice.value] = [loaded.id, finding ?? ""];
    /** @type {(frames?: string) => number[] | undefined} */
    const rowsOf = (frames) => /^(\d+)-(\d+)$/.exec(frames ?? "")?.slice(1).map((number, end) => rowOf(loaded.main, Number(number) + end));
    this.marked = rowsOf(address.frames);
    const [first, end] = this.marked ?? [0, loaded.main.flags.length];
    const margin = Math.max(FEWEST_FRAMES_SHOWN, (end - first) / 4);
    const [from, to] = rowsOf(address.view) ?? [first - margin, end + margin];
    this.cursor = Math.min(address.frame == null ? first : rowOf(loaded.main, Number(address.frame)), loaded.main.flags.length - 1);
    refill(this.key, timelineLegend(loaded));
    refill(this.film, this.marked && first <= end && filmstrip(loaded, first, end, (row) => this.choose(row)));
    this.view(from, to - from);
    this.describe();
  }

  /** @param {Address} address */
  async go(address) {
    await this.show(address);
    this.remember();
  }

  /** @returns {Address} */
  address() {
    const { id, finding, main: { numbers } } = /** @type {Video} */ (this.loaded);
    return { video: id, finding, frames: this.asked?.frames, view: `${numbers[this.from]}-${numbers[this.to - 1]}`, frame: numbers[this.cursor] };
  }

  /** Browsers limit how often the address may change. */
  remember() {
    clearTimeout(this.remembering);
    const { asked } = this;
    this.remembering = setTimeout(() => this.loaded && asked === this.asked && history.replaceState(null, "", addressText(this.address())), 150);
  }

  /** @param {number} factor @param {number} [anchor] The share of the width that stays in place; by default the cursor's. */
  zoom(factor, anchor) {
    const span = this.to - this.from;
    const zoomed = Math.min(Math.max(FEWEST_FRAMES_SHOWN, span * factor), this.loaded?.main.flags.length ?? 0);
    const kept = anchor ?? Math.min(Math.max((this.cursor + 0.5 - this.from) / span, 0), 1);
    this.view(this.from + kept * (span - zoomed), zoomed);
    this.remember();
  }

  /** @param {number} from @param {number} span */
  view(from, span) {
    if (!this.loaded) return;
    const { numbers } = this.loaded.main;
    const shown = Math.max(1, Math.min(Math.round(span), numbers.length));
    this.from = Math.max(0, Math.min(Math.round(from), numbers.length - shown));
    this.to = this.from + shown;
    if (this.canvas.clientWidth) drawTimeline(this.canvas, this.loaded, this.from, this.to, this.loaded.main.codes && !data.evaluation.has_hard_labels ? 150 : 50, this.marked);
    this.range.value = `Frames ${numbers[this.from]}–${numbers[this.to - 1]}, ${fixed(shown)} of ${fixed(numbers.length)}`;
    this.mark();
  }

  /** @param {number} row */
  choose(row) {
    if (!this.loaded) return;
    this.cursor = Math.max(0, Math.min(row, this.loaded.main.flags.length - 1));
    const span = this.to - this.from;
    if (this.cursor < this.from || this.cursor >= this.to) this.view(this.cursor - span / 2, span);
    this.mark();
    this.describe();
    this.remember();
  }

  mark() {
    const share = (this.cursor + 0.5 - this.from) / (this.to - this.from);
    this.marker.hidden = share < 0 || share > 1;
    // The gutter is a share too, since a print scales the whole picture.
    const gutter = GUTTER / (this.canvas.clientWidth || Infinity);
    this.marker.style.left = `${100 * (gutter + share * (1 - gutter))}%`;
    Object.assign(this.slider, { min: this.from, max: this.to - 1, value: this.cursor });
  }

  describe() {
    const [loaded, row] = [/** @type {Video} */ (this.loaded), this.cursor];
    const number = loaded.main.numbers[row];
    refill(this.readout, factsAndSimilar(loaded, row));
    this.slider.setAttribute("aria-valuetext", `Frame ${number}`);
    this.showPicture();
  }

  /** Scrubbing asks for one picture at a time, and the last one stays, dimmed, until the next has come. */
  async showPicture() {
    if (this.picture.ariaBusy) return;
    const [loaded, row] = [/** @type {Video} */ (this.loaded), this.cursor];
    const address = pictureOf(loaded.id, loaded.main.numbers[row]);
    const next = address && thumbnail(address, `Frame ${loaded.main.numbers[row]}`, () => factsAndSimilar(loaded, row));
    this.picture.ariaBusy = "true";
    // A picture that fails says why by itself.
    if (next) await next.querySelector("img")?.decode().catch(() => {});
    this.picture.ariaBusy = null;
    refill(this.picture, next);
    if (loaded !== this.loaded || row !== this.cursor) this.showPicture();
  }
}

const viewer = new Viewer();

/** @type {(address: Address, ...label: Child[]) => HTMLElement} */
const viewerLink = (address, ...label) => html("a", { href: addressText(address) }, label);

/** @type {(place: Place, finding?: string | null) => Address} */
const addressOf = (place, finding) => ({ video: place.video_id, finding, frames: `${place.first_frame}-${place.last_frame}` });

/** @type {(place: Place, finding?: string | null) => HTMLElement} */
function placeLink(place, finding) {
  const frames = place.first_frame === place.last_frame ? place.first_frame : `${place.first_frame}–${place.last_frame}`;
  return viewerLink(addressOf(place, finding), `${place.video_id}, `, html("span", { class: "name" }, frames));
}

/** @returns {Child} */
function timelinesSection() {
  const { timelines, groups } = data.evaluation;
  const byVideo = new Map(groups.filter((group) => group.group_by === "video_id").map((group) => [group.group_value, group.metrics]));
  const videos = timelines.map(({ video_id, frames }) => ({ video_id, frames, metrics: byVideo.get(video_id) ?? {} }));
  /** @type {(row: { metrics: Metrics }, name: string) => number} */
  const value = (row, name) => row.metrics[name]?.value ?? 0;
  /** @type {(row: { metrics: Metrics }) => number} */
  const missed = (row) => value(row, "lesions") - value(row, "lesions_found");
  videos.sort((a, b) => missed(b) - missed(a) || value(b, "false_events") - value(a, "false_events"));
  /** @type {TableColumn<typeof videos[0]>[]} */
  const ofLesions = [
    [data.comparison ? "Truth, then the baseline's alerts, then the candidate's" : "Truth above alerts", (row) => strip(row.video_id), "wide"],
    [heading("lesions_found"), (row) => lesionsFound(row.metrics), "number"],
    ...metricColumns(videos, "false_events", "tji_mean"),
  ];
  const about = data.evaluation.has_lesion_classes && [
    "Those with the most missed lesions first, then those with the most false events.",
    data.comparison && " The figures are the candidate's. A dotted line stands where the baseline scored other frames.",
  ];
  return videos.length > 0 && [
    viewer.element,
    figure("Videos", about, table(videos, [
      ["Video", (row) => viewerLink({ video: row.video_id }, row.video_id)],
      ["Frames", (row) => fixed(row.frames), "number"],
      ...(data.evaluation.has_lesion_classes ? ofLesions : []),
    ], { page: 10, noun: "video" })),
  ];
}
