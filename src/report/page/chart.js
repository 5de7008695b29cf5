// Line, dot and bar charts in SVG.

/**
 * @typedef {{ label?: string, colour: string, points: number[][], dash?: string, line?: boolean, dot?: number, bar?: number, area?: boolean, tips?: string[] }} Series
 * @typedef {{ label: string, range?: number[], whole?: boolean, compress?: boolean, ticks?: number[] }} Axis
 *   `compress` is logarithmic above 1, and keeps 0.
 */

const UNIT = [0, 1];
const DASHES = ["", "6 3", "2 3", "8 3 2 3"];

/** @type {(index: number) => { colour: string, dash: string }} */
const pen = (index) => ({ colour: PALETTE[index % PALETTE.length], dash: DASHES[(index + Math.floor(index / PALETTE.length)) % DASHES.length] });

/** @type {(low: number, high: number, wanted: number, whole?: boolean) => number[]} */
function roundTicks(low, high, wanted, whole) {
  const rough = Math.max((high - low) / wanted, whole ? 1 : 0);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * ([1, 2, 5].find((factor) => factor * power >= 0.999 * rough) ?? 10);
  const first = Math.ceil(low / step - 1e-9);
  const length = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

/** @type {(axis: Axis, values: number[], from: number, to: number) => { at: (value: number) => number, ticks: number[] }} */
function scale(axis, values, from, to) {
  let [low, high] = axis.range ?? [Math.min(0, ...values), 1.05 * Math.max(...values)];
  if (!(high > low)) high = low + 1;
  if (axis.compress && !axis.range && Math.min(...values) >= 1) low = 10 ** Math.floor(Math.log10(Math.min(...values)));
  const compress = axis.compress && high > 20 * Math.max(low, 1);
  /** @type {(value: number) => number} */
  const warp = compress ? Math.log1p : (value) => value;
  const decades = axis.ticks ?? [0, ...Array.from({ length: 9 }, (_, power) => 10 ** power)].filter((tick) => low <= tick && tick <= high);
  return {
    at: (value) => from + ((warp(value) - warp(low)) / (warp(high) - warp(low))) * (to - from),
    ticks: compress ? decades : roundTicks(low, high, 5, axis.whole),
  };
}

/** @type {(entries: { label?: string, colour: string, dash?: string, line?: boolean, dot?: number, bar?: number }[]) => HTMLElement} */
function legend(entries) {
  const items = entries.filter((entry) => entry.label).map(({ label, colour, dash, line, dot, bar }) => {
    const mark = line === false && !bar
      ? svg("circle", { cx: 11, cy: 5, r: Math.min(dot ?? 4, 5), fill: colour })
      : svg("path", { d: "M0 5H22", stroke: colour, "stroke-width": bar ? 10 : 2, "stroke-dasharray": dash });
    return html("span", {}, svg("svg", {}, mark), label);
  });
  return html("div", { class: "legend" }, items);
}

/** @type {(xAxis: Axis, yAxis: Axis, series: Series[], height?: number) => [plot: Child, legend: Child]} */
function chart(xAxis, yAxis, series, height = 250) {
  const picture = svg("svg", { role: "img", "aria-label": `${yAxis.label} against ${xAxis.label}`, height });
  const holder = html("div", {}, picture);
  const points = series.flatMap((one) => one.points);
  whenSized(holder, (width) => {
    const [left, right, top, bottom] = [52, width - 12, 10, height - 38];
    const x = scale(xAxis, points.map(([value]) => value), left, right);
    const y = scale(yAxis, points.map(([, value]) => value), bottom, top);
    /** @type {(tick: number) => string} */
    const tickText = (tick) => tick.toLocaleString("en", { maximumFractionDigits: 6 });
    picture.replaceChildren();
    fill(picture, { viewBox: `0 0 ${width} ${height}` }, [
      y.ticks.map((tick) => [
        svg("path", { d: `M${left} ${y.at(tick)}H${right}`, stroke: "#e8ebef" }),
        svg("text", { x: left - 6, y: y.at(tick) + 4, "text-anchor": "end" }, tickText(tick)),
      ]),
      x.ticks.map((tick) => svg("text", { x: x.at(tick), y: bottom + 15, "text-anchor": "middle" }, tickText(tick))),
      svg("path", { d: `M${left} ${top}V${bottom}H${right}`, stroke: "#aab2bd", fill: "none" }),
      svg("text", { x: (left + right) / 2, y: height - 5, "text-anchor": "middle" }, xAxis.label),
      svg("text", { transform: `translate(11 ${(top + bottom) / 2}) rotate(-90)`, "text-anchor": "middle" }, yAxis.label),
      series.map(({ colour, points, dash, line = true, dot, bar, area, tips }) => [
        area && svg("polygon", { points: points.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" "), fill: colour, opacity: 0.15 }),
        line && !bar && !area && svg("polyline", {
          points: points.map(([a, b]) => `${x.at(a)},${y.at(b)}`).join(" "),
          fill: "none", stroke: colour, "stroke-width": 1.8, "stroke-dasharray": dash, "stroke-linejoin": "round",
        }),
        (dot || bar) ? points.map(([a, b], index) => {
          const tip = tips && svg("title", {}, tips[index]);
          if (!bar) return svg("circle", { cx: x.at(a), cy: y.at(b), r: dot, fill: colour, stroke: "#fff", "stroke-width": 0.7 }, tip);
          return svg("rect", { x: x.at(a) + 1, y: y.at(b), width: x.at(a + bar) - x.at(a) - 2, height: bottom - y.at(b), fill: colour }, tip);
        }) : null,
      ]),
    ]);
  });
  return [holder, legend(series)];
}

const FROC_TICKS = [0, 1, 2, 4, 8, 16, 32, 64];

/**
 * Lesions found against false events. Each curve is a staircase, since no threshold lies between two of its points.
 * @type {(curves: (Partial<Series> & { colour: string, rows: Row[] })[], marks?: Series[]) => Child}
 */
function frocChart(curves, marks = []) {
  const most = FROC_TICKS[FROC_TICKS.length - 1];
  /** @type {(rows: Row[], column: string) => number[][]} */
  const stairs = (rows, column) => {
    const points = [[0, 0]];
    const reached = rows.filter((row) => row.false_events_per_video <= most).sort((a, b) => a.false_events_per_video - b.false_events_per_video);
    for (const { false_events_per_video: rate, [column]: share } of reached) {
      const best = points[points.length - 1][1];
      if (share > best) points.push([rate, best], [rate, share]);
    }
    return [...points, [most, points[points.length - 1][1]]];
  };
  const band = curves.length === 1 && curves[0].rows.some((row) => row.low != null)
    ? [{ colour: curves[0].colour, area: true, points: [...stairs(curves[0].rows, "low"), ...stairs(curves[0].rows, "high").reverse()] }] : [];
  return chart({ label: "False events a video", range: [0, most], compress: true, ticks: FROC_TICKS }, { label: "Share of lesions found", range: UNIT }, [
    ...band,
    ...curves.map(({ rows, ...series }) => ({ ...series, points: stairs(rows, "lesion_sensitivity") })),
    ...marks.filter(({ points }) => points[0][0] <= most),
  ]);
}
