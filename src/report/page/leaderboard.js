// The page of a leaderboard.

const board = data.leaderboard;

/** @returns {Child} */
function rankingSection() {
  const leaders = board.entries.filter((entry) => entry.best_rank === 1).map((entry) => entry.name);
  const ends = board.entries.flatMap(({ value, low, high }) => [low ?? value, high ?? value]);
  const [least, span] = [Math.min(...ends), Math.max(...ends) - Math.min(...ends) || 1];
  /** @type {(value: number) => string} */
  const at = (value) => `${3 + (94 * (value - least)) / span}%`;
  /** @type {(entry: Row) => SVGElement} */
  const whisker = ({ value, low, high }) => svg("svg", { height: 14 },
    svg("line", { x1: at(low ?? value), x2: at(high ?? value), y1: 7, y2: 7, stroke: COLOURS.blue, "stroke-width": 2 }),
    svg("circle", { cx: at(value), cy: 7, r: 4, fill: COLOURS.blue }));
  return [
    html("div", { class: "verdict" },
      html("h2", {}, leaders.length === 1 ? `${leaders[0]} leads` : "No one entry is certain to lead"),
      html("p", {}, leaders.length === 1 ? "No other entry could be first, after correcting for the number of pairs." : `Any of these could be first: ${leaders.join(", ")}.`)),
    table(board.entries, [
      ["Evaluation", (row) => `${row.rank}. ${row.name}`],
      ["Could rank", (row) => (row.best_rank === row.worst_rank ? row.best_rank : `${row.best_rank} to ${row.worst_rank}`), "number"],
      [heading(board.metric), (row) => withInterval({ shown: row.shown, interval: row.interval }), "number"],
      ["95% interval", whisker, "wide"],
      [heading("lesions_found"), (row) => (row.lesions ? `${fixed(row.lesions_found)} of ${fixed(row.lesions)}` : "–"), "number"],
      [heading("false_events_per_video"), (row) => row.false_events_per_video, "number"],
      [heading("specificity"), (row) => row.specificity, "number"],
    ], { noun: "evaluation" }),
    caveats(data.warnings),
    board.entries.filter((entry) => entry.warnings.length).map((entry) => html("div", { class: "caveats" }, html("b", {}, `About ${entry.name}`), messages(entry.warnings))),
  ];
}

/** @returns {Child} */
function pairsSection() {
  const pairs = [true, false].flatMap((holds) => board.pairs.filter((pair) => pair.is_significant === holds));
  return [
    html("p", { class: "muted" }, "A difference holds when its p-value is under 0.05 after Holm's correction for all the pairs. The intervals are not corrected."),
    table(pairs, [
      ["Ahead", (row) => row.ahead], ["Behind", (row) => row.behind],
      ["Difference, and its 95% interval", (row) => withInterval({ shown: row.shown, interval: row.interval }), "number"],
      ["Corrected p", (row) => row.p_value?.toPrecision(3) ?? "–", "number"],
      ["Result", (row) => html("span", { class: row.is_significant ? "good" : "muted" }, row.is_significant ? "✓ holds" : "not certain"), "name"],
    ], { page: 15, noun: "pair" }),
  ];
}

/** @returns {Child} */
function frocSection() {
  const curves = board.entries.filter((entry) => entry.froc.length).map((entry, index) => ({ label: entry.name, ...pen(index), rows: entry.froc }));
  return curves.length > 0 && [html("p", { class: "muted" }, "Each on all its own frames. Up and to the left is better."), frocChart(curves)];
}

showPage("Leaderboard", ["Ranked by ", html("code", {}, board.metric), ` on ${count(board.frames, "shared frame")}. ${data.catalog[board.metric].meaning}.`], [
  ["verdict", "Ranking", rankingSection],
  ["pairs", "Each pair", pairsSection],
  ["froc", "FROC", frocSection],
  ["provenance", "Provenance", () => [html("p", { class: "muted" }, `Written by ${data.program}.`), html("pre", {}, data.command)]],
]);
