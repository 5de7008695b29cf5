// Builds the page's elements. Text always goes in as text nodes, so no name can become markup.

/** @type {ReportData} */
const data = JSON.parse(document.getElementById("data")?.textContent ?? "");

const COLOURS = { blue: "#0072b2", orange: "#e69f00", red: "#d55e00", green: "#009e73", purple: "#cc79a7", sky: "#56b4e9", grey: "#6f7885", ink: "#1c2430" };
const PALETTE = [COLOURS.blue, COLOURS.red, COLOURS.green, COLOURS.purple, COLOURS.orange, COLOURS.sky, COLOURS.grey, COLOURS.ink];

/**
 * @template {Element} E
 * @param {E} element
 * @param {Row} attributes
 * @param {Child[]} children
 * @returns {E}
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value != null) element.setAttribute(name, value);
  }
  for (const child of children) {
    if (Array.isArray(child)) fill(element, {}, child);
    else if (child != null && child !== false) element.append(child instanceof Node ? child : String(child));
  }
  return element;
}

/** @type {<K extends keyof HTMLElementTagNameMap>(tag: K, attributes?: Row, ...children: Child[]) => HTMLElementTagNameMap[K]} */
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Row, ...children: Child[]) => SVGElement} */
const svg = (tag, attributes = {}, ...children) => fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(value: number | null | undefined, digits?: number) => string} */
const fixed = (value, digits = 0) => value?.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits }) ?? "–";

/** @type {(number: number, noun: string) => string} */
const count = (number, noun) => `${fixed(number)} ${noun}${number === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;

/** @type {(title: Child, explanation: Child, ...content: Child[]) => HTMLElement} */
const figure = (title, explanation, ...content) =>
  html("figure", {}, html("figcaption", {}, html("h3", {}, title), html("p", {}, explanation)), content);

/** A list of the program's messages, with their `names` set as code. @type {(lines: string[]) => HTMLElement} */
const messages = (lines) =>
  html("ul", {}, lines.map((line) => html("li", {}, line.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)))));

/** @type {(...figures: Child[]) => HTMLElement} */
const grid = (...figures) => html("div", { class: "grid" }, figures);

/** @template R @param {R[]} rows @param {(row: R) => string} keyOf @returns {[string, R[]][]} */
function grouped(rows, keyOf) {
  /** @type {Map<string, R[]>} */
  const groups = new Map();
  for (const row of rows) groups.get(keyOf(row))?.push(row) ?? groups.set(keyOf(row), [row]);
  return [...groups];
}

/** @type {(element: Element, ...children: Child[]) => void} */
function refill(element, ...children) {
  element.replaceChildren();
  fill(element, {}, children);
}

/** @type {(lines: string[]) => Child} */
const caveats = (lines) => lines.length > 0 && html("div", { class: "caveats", id: "caveats" }, html("b", {}, "Read with care"), messages(lines));

/**
 * A section with nothing to show is left out.
 * @type {(title: string, subtitle: Child, parts: [id: string, title: string, build: () => Child][], headingOf?: (id: string, title: string) => string) => void}
 */
function showPage(title, subtitle, parts, headingOf) {
  const sections = parts.map(([id, title, build]) => ({ id, title, content: build() })).filter(({ content }) => content);
  const brand = data.is_served ? html("a", { href: "/" }, "endolake: all evaluations") : "endolake report";
  document.title = `${title} · endolake`;
  fill(document.body, {}, [
    html("header", {}, html("div", { class: "brand" }, brand), html("h1", {}, title), html("p", { class: "muted" }, subtitle)),
    sections.length > 1 && html("nav", {}, html("div", {}, sections.map(({ id, title }) => html("a", { href: `#${id}` }, title)))),
    html("main", {}, sections.map(({ id, title, content }) => html("section", { id }, id !== "verdict" && html("h2", {}, headingOf?.(id, title) ?? title), content))),
    html("footer", {}, "endolake is an evaluation tool, not a medical device."),
  ]);
  addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((details) => (details.open = true)));
}

/**
 * Calls `draw` whenever the element gets a new width.
 * @param {Element} element
 * @param {(width: number) => void} draw
 */
function whenSized(element, draw) {
  let drawn = 0;
  new ResizeObserver(() => {
    const width = element.clientWidth;
    // Drawing changes the height, which must not happen while sizes are being reported.
    if (width > 0 && width !== drawn) setTimeout(() => draw((drawn = width)));
  }).observe(element);
}
