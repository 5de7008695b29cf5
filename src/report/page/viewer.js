// The timeline that can be zoomed, and the links that lead into it.

const FEWEST_FRAMES_SHOWN = 10;

class Viewer {
  /** @type {Video | null} */
  loaded = null;
  /** The rows in view, and those of the segment that was asked for. */
  from = 0;
  to = 0;
  /** @type {number[] | undefined} */
  marked;
  /** Where a drag began. @type {{ x: number, from: number } | null} */
  grip = null;

  canvas = html("canvas", { height: 1, role: "img", "aria-label": "Timeline of the chosen video" });
  range = html("output");
  readout = html("p", { class: "readout" });
  choice = html("select", { "aria-label": "Video", change: () => this.show(this.choice.value) },
    data.evaluation.timelines.map(({ video_id }) => html("option", { value: video_id }, video_id)));
  element = html("figure", { id: "viewer" },
    html("div", { class: "controls" },
      this.choice,
      html("button", { click: () => this.zoom(0.5, 0.5) }, "Zoom in"),
      html("button", { click: () => this.zoom(2, 0.5) }, "Zoom out"),
      html("button", { click: () => this.view(0, Infinity) }, "Whole video"),
      this.range),
    this.canvas, this.readout, timelineLegend());

  constructor() {
    whenSized(this.canvas, () => this.view(this.from, this.to - this.from));
    fill(this.canvas, {
      pointerdown: (/** @type {PointerEvent} */ event) => {
        this.canvas.setPointerCapture(event.pointerId);
        this.grip = { x: this.share(event), from: this.from };
      },
      lostpointercapture: () => (this.grip = null),
      pointermove: (/** @type {PointerEvent} */ event) => {
        const span = this.to - this.from;
        if (this.grip) this.view(this.grip.from + (this.grip.x - this.share(event)) * span, span);
        this.describe(Math.floor(this.from + this.share(event) * span));
      },
      dblclick: (/** @type {MouseEvent} */ event) => this.zoom(0.25, this.share(event)),
      wheel: (/** @type {WheelEvent} */ event) => {
        // A plain wheel scrolls the page. Pinching a touchpad arrives as a wheel with Ctrl.
        if (!event.ctrlKey && !event.metaKey) return;
        event.preventDefault();
        this.zoom(event.deltaY > 0 ? 1.25 : 0.8, this.share(event));
      },
    }, []);
  }

  /** How far across the plot the pointer is, from 0 to 1. @param {MouseEvent} event */
  share(event) {
    return (event.offsetX - GUTTER) / (this.canvas.clientWidth - GUTTER);
  }

  /** Shows a whole video, or a place in it with some frames on each side. @param {string} id @param {Place} [place] */
  async show(id, place) {
    this.choice.value = id;
    const loaded = await video(id);
    if (this.choice.value !== id) return;
    this.loaded = loaded;
    this.marked = place && [rowOf(loaded.main, place.first_frame), rowOf(loaded.main, place.last_frame + 1)];
    const [first, end] = this.marked ?? [0, loaded.main.flags.length];
    const margin = Math.max(FEWEST_FRAMES_SHOWN, (end - first) / 4);
    this.view(first - margin, end - first + 2 * margin);
  }

  /** @param {number} factor @param {number} anchor The share of the width that stays in place. */
  zoom(factor, anchor) {
    const span = this.to - this.from;
    const zoomed = Math.max(FEWEST_FRAMES_SHOWN, span * factor);
    this.view(this.from + anchor * (span - zoomed), zoomed);
  }

  /** @param {number} from @param {number} span */
  view(from, span) {
    if (!this.loaded || !this.canvas.clientWidth) return;
    const { numbers } = this.loaded.main;
    const shown = Math.max(1, Math.min(Math.round(span), numbers.length));
    this.from = Math.max(0, Math.min(Math.round(from), numbers.length - shown));
    this.to = this.from + shown;
    drawTimeline(this.canvas, this.loaded, this.from, this.to, 170, this.marked);
    this.range.value = `Frames ${numbers[this.from]}–${numbers[this.to - 1]}, ${fixed(shown)} of ${fixed(numbers.length)}`;
    this.readout.textContent = "Drag to move. Double-click, or scroll with Ctrl, to zoom.";
  }

  /** @param {number} row */
  describe(row) {
    if (!this.loaded || row < this.from || row >= this.to) return;
    const { numbers, flags, p, bin } = this.loaded.main;
    const [low, high] = [0, 1].map((side) => fixed(p[2 * Math.floor(row / bin) + side] / 255, 2));
    const facts = [
      flags[row] & FLAG.lesion ? "lesion" : flags[row] & FLAG.normal ? "normal" : "no label",
      bin === 1 ? `p ${low}` : `p ${low}–${high} over ${bin} frames`,
      flags[row] & FLAG.alert ? "alert" : "no alert",
      flags[row] & FLAG.ood ? "out of distribution" : "",
    ];
    this.readout.textContent = `Frame ${numbers[row]}: ${facts.filter(Boolean).join(", ")}`;
  }
}

const viewer = new Viewer();

/** @type {(id: string, place: Place | undefined, ...label: Child[]) => HTMLElement} */
function viewerLink(id, place, ...label) {
  return html("a", { href: "#timelines", click: () => viewer.show(id, place) }, label);
}

/** @type {(place: Place) => HTMLElement} */
const placeLink = (place) => viewerLink(place.video_id, place, `${place.video_id}, ${place.first_frame}–${place.last_frame}`);
