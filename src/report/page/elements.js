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
const count = (number, noun) => `${fixed(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @type {(title: Child, explanation: Child, ...content: Child[]) => HTMLElement} */
const figure = (title, explanation, ...content) =>
  html("figure", {}, html("figcaption", {}, html("h3", {}, title), html("p", {}, explanation)), content);

/** A list of the program's messages, with their `names` set as code. @type {(lines: string[]) => HTMLElement} */
const messages = (lines) =>
  html("ul", {}, lines.map((line) => html("li", {}, line.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part)))));

/** @type {(...figures: Child[]) => HTMLElement} */
const grid = (...figures) => html("div", { class: "grid" }, figures);

/**
 * A table that shows its first rows, and more on request.
 * @template R
 * @param {R[]} rows
 * @param {[heading: string, cell: (row: R) => Child, style?: string][]} columns
 * @param {number} [page]
 * @returns {HTMLElement}
 */
function table(rows, columns, page = 100) {
  const body = html("tbody");
  const more = html("button", { click: () => extend(10 * page) });
  /** @param {number} amount */
  function extend(amount) {
    for (const row of rows.slice(body.rows.length, body.rows.length + amount)) {
      body.append(html("tr", {}, columns.map(([, cell, style]) => html("td", { class: style }, cell(row)))));
    }
    more.textContent = `Show more (${fixed(rows.length - body.rows.length)} left)`;
    more.hidden = body.rows.length === rows.length;
  }
  extend(page);
  const head = html("thead", {}, html("tr", {}, columns.map(([heading, , style]) => html("th", { class: style }, heading))));
  return html("div", {}, html("div", { class: "scroll" }, html("table", {}, head, body)), more);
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
