// Draws figures for saving, from their data. Nothing here looks at where things lie on the screen.
// A drawing is `{ nodes, width, height }`, with its top left corner at the origin.

const [INK, SOFT, FIGURE_FONT] = ["#1b2330", "#5a6474", "Helvetica, Arial, 'Noto Sans', sans-serif"];
// By a figure's id, a function that gives its drawing. It may take its time.
const drawers = {};

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

// XML can hold no control characters.
const legal = (text) => String(text).replace(/[^\P{Cc}\n\t]/gu, "\ufffd");
const ruler = document.createElement("canvas").getContext("2d");
const widthOf = (text, size = 12, weight = "bold") => Object.assign(ruler, { font: `${weight} ${size}px ${FIGURE_FONT}` }).measureText(text).width;
const widest = (texts, size) => texts.reduce((most, text) => Math.max(most, widthOf(text, size)), 0);

// `y` is the middle of the line. With `turned`, the text runs upward.
function lettering(text, x, y, { size = 12, anchor = "start", turned = false, ...paint } = {}) {
  const transform = `translate(${x} ${y})${turned ? " rotate(-90)" : ""}`;
  return shape("text", { transform, dy: "0.35em", "font-size": size, "text-anchor": anchor, fill: INK, ...paint }, legal(text));
}

const box = (x, y, width, height, fill, more = {}) => shape("rect", { x, y, width, height, fill, ...more });
const moved = ({ nodes }, x, y) => shape("g", { transform: `translate(${x} ${y})` }, ...nodes);

function paragraph(text, width, size, paint = {}) {
  const lines = [];
  for (const { segment } of new Intl.Segmenter("en", { granularity: "word" }).segment(text)) {
    const isWord = /[\p{L}\p{N}]/u.test(segment);
    if (lines.length && (!isWord || widthOf(lines.at(-1) + segment, size) <= width)) lines.push(lines.pop() + segment);
    else lines.push(segment);
  }
  const nodes = lines.map((line, at) => lettering(line.trim(), 0, (at + 0.5) * 1.35 * size, { size, ...paint }));
  return { nodes, width: widest(lines, size), height: lines.length * 1.35 * size };
}

// Lays drawings side by side, and begins a new line where they would pass `width`.
function flowed(drawings, width, gap = 14) {
  const whole = { nodes: [], width: 0, height: 0 };
  let [x, y] = [0, 0];
  for (const each of drawings.filter((drawing) => drawing?.height)) {
    if (x && x + each.width > width) [x, y] = [0, whole.height + gap];
    whole.nodes.push(moved(each, x, y));
    Object.assign(whole, { width: Math.max(whole.width, x + each.width), height: Math.max(whole.height, y + each.height) });
    x += each.width + 2 * gap;
  }
  return whole;
}

const stacked = (drawings, gap) => flowed(drawings, 0, gap);
const titled = (title, drawing) => stacked([paragraph(title, Math.max(drawing.width, 300), 13, { "font-weight": 700 }), drawing], 6);

// `ticks` are evenly spaced texts, and `colourAt` takes 0 to 1.
function colourKey(colourAt, ticks, meaning) {
  const [steps, length, left] = [55, 220, widthOf(ticks[0], 11) / 2];
  const nodes = range(steps).map((at) => box(left + (at * length) / steps, 0, length / steps + 0.3, 9, colourAt((at + 0.5) / steps)));
  nodes.push(...ticks.map((tick, at) => lettering(tick, left + (at * length) / (ticks.length - 1), 19, { size: 11, anchor: "middle", fill: SOFT })));
  nodes.push(lettering(meaning, 0, 35, { size: 11, fill: SOFT }));
  return { nodes: [shape("g", { class: "key" }, ...nodes)], width: Math.max(length + 2 * left + 12, widthOf(meaning, 11)), height: 42 };
}

// `entries` are names with their colours.
function seriesKey(entries, width) {
  const entry = ([name, fill]) => ({ nodes: [shape("circle", { cx: 5, cy: 7, r: 4.5, fill }), lettering(name, 14, 7)], width: 14 + widthOf(name), height: 14 });
  const key = flowed(entries.map(entry), width, 6);
  return { ...key, nodes: [shape("g", { class: "key" }, ...key.nodes)] };
}

// Puts labels and the axes' names around a body of rows × columns. Labels that lack room are turned.
function labelled(body, down, across, [downName, acrossName]) {
  const [wide, high] = [body.width / across.length, body.height / down.length];
  const size = Math.min(12, wide, high);
  const turned = widest(across, size) > wide;
  const [left, top] = [widest(down, size) + 26, 24 + (turned ? widest(across, size) : size)];
  const axis = { anchor: "middle", fill: SOFT, "font-style": "italic" };
  const nodes = [
    moved(body, left, top),
    ...down.map((label, at) => lettering(label, left - 5, top + (at + 0.5) * high, { size, anchor: "end" })),
    ...across.map((label, at) => lettering(label, left + (at + 0.5) * wide, top - (turned ? 5 : 9), { size, turned, anchor: turned ? "start" : "middle" })),
    lettering(downName, 7, top + body.height / 2, { ...axis, turned: true }),
    lettering(acrossName, left + body.width / 2, 7, axis),
  ];
  return { nodes, width: left + body.width, height: top + body.height };
}

// `cellAt(row, column)` gives a `fill`, and may give a `text`, `isMarked` and `isDark`; or nothing.
function cellGrid(rows, columns, [wide, high], cellAt) {
  const nodes = range(rows).flatMap((row) => range(columns).flatMap((column) => {
    const [cell, x, y] = [cellAt(row, column), column * wide, row * high];
    if (!cell) return [];
    const ink = cell.isDark ? "#fff" : INK;
    return [
      box(x, y, wide - 1, high - 1, cell.fill, { stroke: "#e8eaee", "stroke-width": 0.5 }),
      ...(cell.isMarked ? [shape("path", { d: `M${x + wide - 8} ${y}h7v7z`, fill: ink })] : []),
      ...(cell.text ? [lettering(cell.text, x + wide / 2, y + high / 2, { size: 11, anchor: "middle", fill: ink, "font-weight": cell.isMarked ? 700 : 400 })] : []),
    ];
  }));
  return { nodes, width: columns * wide, height: rows * high };
}

// Round numbers within the range, about `count` of them.
function ticksWithin(low, high, count, least = 0) {
  const rough = Math.max((high - low) / count, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((each) => each * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, at) => Number(((first + at) * step).toPrecision(6)));
}

function paddedRange(values) {
  const known = values.filter((value) => value !== null);
  const [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const margin = 0.04 * (high - low) || 1;
  return [low - margin, high + margin];
}

const signedTick = (value) => (value > 0 ? `+${value}` : String(value).replace("-", "−"));

// Each row has a `label`, a `value` from `low` to `high`, a `text` for those, and whether it `isFilled`.
function intervalPlot(rows, axisName, tickText = signedTick) {
  const [high, length, left] = [22, 260, widest(rows.map((row) => row.label)) + 16];
  const limits = paddedRange([0, ...rows.flatMap(({ value, low, high }) => [value, low, high])]);
  const x = (value) => left + (length * (value - limits[0])) / (limits[1] - limits[0]);
  const bottom = rows.length * high;
  const nodes = rows.flatMap((row, at) => {
    const [y, stroke] = [(at + 0.5) * high, row.isFilled ? "#17599c" : SOFT];
    const words = [lettering(row.label, 0, y), lettering(row.text, left + length + 14, y)];
    if (row.value === null) return words;
    const bar = shape("line", { x1: x(row.low ?? row.value), x2: x(row.high ?? row.value), y1: y, y2: y, stroke, "stroke-width": 1.5 });
    return [...words, bar, shape("circle", { cx: x(row.value), cy: y, r: 3.4, stroke, fill: row.isFilled ? stroke : "#fff" })];
  });
  const axis = shape("g", { class: "key" },
    shape("path", { d: `M${x(0)} 0V${bottom}M${left} ${bottom}h${length}`, stroke: "#98a1af" }),
    ...ticksWithin(...limits, 5).map((tick) => lettering(tickText(tick), x(tick), bottom + 11, { size: 11, anchor: "middle", fill: SOFT })),
    lettering(axisName, left + length / 2, bottom + 28, { anchor: "middle", fill: SOFT, "font-style": "italic" }));
  return { nodes: [axis, ...nodes], width: left + length + 14 + widest(rows.map((row) => row.text)), height: bottom + 36 };
}
