// A table that says how many rows it has, reaches all of them, and says what a print leaves out.

/** @template R @typedef {[heading: Child, cell: (row: R) => Child, style?: string]} TableColumn */

const MOST_ROWS_AT_ONCE = 1000;

/** @type {Map<HTMLElement, (isPrinting: boolean) => void>} */
const redraws = new Map();
addEventListener("beforeprint", () => redraws.forEach((redraw, table) => table.isConnected && redraw(true)));
addEventListener("afterprint", () => redraws.forEach((redraw, table) => table.isConnected && redraw(false)));

/**
 * The first column is the key, and stays in view. `total` is for when `rows` are only the first.
 * @template R
 * @param {R[]} rows
 * @param {TableColumn<R>[]} columns
 * @param {{ page?: number, printed?: number, noun?: string, total?: number, rest?: string }} [options]
 * @returns {HTMLElement}
 */
function table(rows, columns, { page = 50, printed = MOST_ROWS_AT_ONCE, noun = "row", total = rows.length, rest = "" } = {}) {
  const [body, status] = [html("tbody"), html("span", { "aria-live": "polite" })];
  let [first, size] = [0, page];
  /** @type {(label: string, to: () => number) => HTMLButtonElement} */
  const button = (label, to) => html("button", { click: () => ((first = to()), redraw(false)) }, label);
  const back = [button("First", () => 0), button("Previous", () => first - size)];
  const onward = [button("Next", () => first + size), button("Last", () => size * Math.floor((rows.length - 1) / size))];
  const more = button(rows.length <= MOST_ROWS_AT_ONCE ? "Show all" : "100 at a time", () => ((size = rows.length <= MOST_ROWS_AT_ONCE ? rows.length : 100), 0));
  const pager = html("div", { class: "pager" }, status, back, onward, more);

  /** @param {boolean} isPrinting */
  function redraw(isPrinting) {
    const shown = isPrinting ? rows.slice(0, printed) : rows.slice(first, first + size);
    refill(body, shown.map((row) => html("tr", {}, columns.map(([, cell, style]) => html("td", { class: style }, cell(row))))));
    const place = shown.length === total ? `All ${count(total, noun)}.`
      : isPrinting ? `Only the first ${fixed(shown.length)} of ${count(total, noun)} are printed.`
      : `${fixed(first + 1)} to ${fixed(first + shown.length)} of ${count(total, noun)}.`;
    status.textContent = rows.length < total ? `${place} This page holds the first ${fixed(rows.length)}. ${rest}` : place;
    pager.hidden = total <= Math.min(page, printed);
    back.forEach((button) => Object.assign(button, { hidden: rows.length <= size, disabled: first === 0 }));
    onward.forEach((button) => Object.assign(button, { hidden: rows.length <= size, disabled: first + size >= rows.length }));
    more.hidden = size !== page || rows.length <= page;
  }
  const head = html("thead", {}, html("tr", {}, columns.map(([heading, , style]) => html("th", { class: style, scope: "col" }, heading))));
  const element = html("div", {}, html("div", { class: "scroll" }, html("table", {}, head, body)), pager);
  redraw(false);
  redraws.set(element, redraw);
  return element;
}

/** @type {(digits: number, ...columns: string[][]) => TableColumn<Row>[]} */
const numberColumns = (digits, ...columns) => columns.map(([heading, name]) => [heading, (row) => fixed(row[name], digits), "number"]);

/** Those of the metrics that some row has. @type {(rows: { metrics: Metrics }[], ...metrics: string[]) => TableColumn<{ metrics: Metrics }>[]} */
const metricColumns = (rows, ...metrics) => metrics.filter((metric) => rows.some((row) => row.metrics[metric]?.value != null))
  .map((metric) => [heading(metric), (row) => withInterval(row.metrics[metric]), "number"]);
