// Paints the heat maps in the chosen metric, and shows a cell's interval on hover.

const tooltip = document.getElementById("tooltip");
const sharedScale = document.getElementById("shared-scale");
const questionKind = document.getElementById("question-kind");
// What the address says, and the place in `data.metrics` of its metric on its kind of question.
let [view, chosenMetric] = [{ cell: "" }, 0];
const placeOf = (key) => data.metrics.findIndex((metric) => metric.name === key);
// Groups may label one metric differently, such as EM and accuracy.
const ownMetric = (group, at) => ({ ...data.metrics[at], label: group.labels[data.metrics[at].name] ?? data.metrics[at].label });
const isCell = (id) => Object.hasOwn(data.groups[parseInt(id, 10)]?.cells ?? {}, id);
const nodesOf = (id) => [...document.querySelectorAll(`[data-cell="${CSS.escape(id)}"]`)];
const mapped = new Map([...document.querySelectorAll(".heat [data-cell]")].reverse().map((node) => [node.dataset.cell, node]));
const mappedNode = (id) => mapped.get(id);

// Strings become text nodes, so markup in the data stays text.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.filter((child) => child !== null));
  return node;
}

function cellOf(id) {
  const group = data.groups[parseInt(id, 10)];
  const [condition, type, n, estimated, rows, further] = group.cells[id];
  const figures = rows.map(([value, delta, low, high, p, marked]) => ({ value, delta, low, high, p, marked }));
  return { id, group, condition, type, n, estimated, figures, ...further };
}

function number(value, digits, signed) {
  if (value === null) return "–";
  const text = (Math.abs(value) + 1e-9).toFixed(digits);
  return (Number(text) === 0 ? "" : value < 0 ? "−" : signed ? "+" : "") + text;
}

function brief(value, metric) {
  if (value === null) return "–";
  const size = Math.abs(value);
  const digits = [9.95, ...(metric.digits === 1 ? [0.095] : [0.995, 0.0095])].filter((least) => size < least).length;
  const text = number(value, digits, true);
  if (text.startsWith("0")) return "0";
  return digits > 1 ? text.replace("0.", ".") : text;
}

function interval({ low, high }, metric) {
  return `${number(low, metric.digits, true)} to ${number(high, metric.digits, true)}`;
}

function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function scope(cell, kind) {
  const noun = [kind, cell.type && `“${cell.type}”`, "question"].filter(Boolean).join(" ");
  const questions = counted(kind ? (cell[`n_${kind}`] ?? 0) : cell.n, noun);
  return cell.estimated ? `estimated, ${questions}` : questions;
}

// Lines for what only some runs know.
function furtherLines(cell) {
  const percent = (share) => `${number(100 * share, Math.abs(share) < 0.01 ? 2 : 1)}%`;
  const lines = [];
  if ("abstained" in cell) {
    const best = "best_f1" in cell ? `; F1 ${number(cell.best_f1, 1)} at the best threshold, ${number(cell.best_threshold, 2)}` : "";
    lines.push(`Abstains on ${number(cell.abstained, 1)}%${best}`);
  }
  if ("attention" in cell) {
    const within = "attention_low" in cell ? ` (${percent(cell.attention_low)} to ${percent(cell.attention_high)})` : "";
    lines.push(`Share of attention ${percent(cell.attention)}${within}`);
  }
  if ("share" in cell) {
    const within = "share_low" in cell ? `${percent(cell.share_low)} to ${percent(cell.share_high)}` : "unbounded, since that effect may be zero";
    lines.push(`Share of the counterfactual's effect ${percent(cell.share)} (${within})`);
  }
  return lines;
}

// A difference of two runs is neither a loss nor a gain, so it has colours of its own.
const colour = (depth, compares) => `rgb(${channels(depth, compares ? data.differenceColours : data.colours)})`;
const limitOf = (figure, panel) => (view.scale ? data.ownLimits[figure.dataset.map][panel] : data.sharedLimits)[chosenMetric];

// Gives the colour along the key, its ticks, and what it means. `holder` has the cells that it serves.
function keyOf(limit, metric, holder, figure) {
  const deltas = [...holder.querySelectorAll("[data-cell]")].map((node) => cellOf(node.dataset.cell).figures[chosenMetric].delta);
  const ticks = [-1, -0.25, 0, 0.25, 1].map((share) => {
    const sign = share < 0 ? "−" : share > 0 ? "+" : "";
    const isCut = Math.abs(share) === 1 && deltas.some((delta) => delta * share > 1.001 * limit);
    return (isCut ? (share < 0 ? "≤ " : "≥ ") : "") + sign + Number(Math.abs(share * limit).toPrecision(3));
  });
  const compares = "compares" in figure.dataset;
  const meaning = `${compares ? "difference of the two changes" : "change"} in ${metric.label}, in ${metric.unit} (square-root scale)`;
  return [(along) => colour(2 * along - 1, compares), ticks, meaning];
}

function legend([colourAt, ticks, meaning]) {
  return [
    element("div", { class: "bar" }, ramp(colourAt), element("div", { class: "ticks" }, ...ticks.map((tick) => element("span", {}, tick)))),
    element("span", {}, meaning, element("br", {}), "bold, with a corner mark: significant after correction"),
  ];
}

// Colour stands for size alone, and the mark for significance.
function lookOf(id, limit, metric) {
  const { figures, minus } = cellOf(id);
  const { delta, marked } = figures[chosenMetric];
  const text = brief(delta, metric);
  // The square root keeps one head's effect visible beside a whole layer's.
  const depth = text === "0" ? 0 : Math.sign(delta) * Math.sqrt(Math.min(Math.abs(delta) / limit, 1));
  return { text, fill: colour(depth, minus), isMarked: Boolean(marked), isDark: Math.abs(depth) > 0.66 };
}

function paint(figure) {
  const metric = data.metrics[chosenMetric];
  figure.querySelectorAll(".panel").forEach((panel, at) => {
    for (const node of panel.querySelectorAll("[data-cell]")) {
      const { text, fill, isMarked, isDark } = lookOf(node.dataset.cell, limitOf(figure, at), metric);
      Object.assign(node, { textContent: text }).style.backgroundColor = fill;
      node.classList.toggle("significant", isMarked);
      node.classList.toggle("dark", isDark);
    }
    panel.querySelector(".legend").replaceChildren(...(view.scale ? legend(keyOf(limitOf(figure, at), metric, panel, figure)) : []));
  });
  figure.querySelector("figcaption").replaceChildren(...(view.scale ? [] : legend(keyOf(limitOf(figure), metric, figure, figure))));
}

function paintAll() {
  const key = view.metric;
  if (sharedScale) sharedScale.checked = !view.scale;
  if (questionKind) Object.assign(questionKind, { value: view.questions, disabled: placeOf(`${key}_answerable`) < 0 });
  chosenMetric = Math.max(placeOf(key), placeOf(`${key}_${view.questions}`));
  Object.assign(document.body.dataset, { shown: data.metrics[chosenMetric].name, unit: data.metrics[chosenMetric].unit });
  for (const node of document.querySelectorAll("[data-only]")) node.hidden = node.dataset.only !== key;
  for (const node of document.querySelectorAll("[data-metric]")) {
    node.setAttribute("aria-pressed", node.dataset.metric === key);
  }
  document.querySelectorAll("[data-map]").forEach(paint);
  document.dispatchEvent(new Event("metricchange"));
}

// Scrolls to a cell on its map, or else to wherever it stands.
function revealCell(id) {
  const node = mappedNode(id) ?? nodesOf(id).find((each) => each.checkVisibility());
  node?.closest("details")?.setAttribute("open", "");
  node?.scrollIntoView({ block: "center", inline: "center" });
  if (!node) return;
  node.closest(".heat")?.querySelector("[tabindex]").removeAttribute("tabindex");
  node.tabIndex = 0;
  if (drawer.hidden) node.focus({ preventScroll: true });
  // The drawer hands the focus back to it.
  else if (id === view.cell) [chosenNode, chosenPart] = [node, node.closest("figure, section")];
}

// An interval that leaves out zero looks like a finding, so this says why it is none.
function whyUnmarked({ low, high, p, marked }) {
  if (marked || p === null || !(low > 0 || high < 0)) return [];
  const cause = p > 0.05 ? `its p is ${p.toFixed(2)}, the largest of three tests', as happens with few clusters or changes` : "it does not survive the correction for many tests";
  return [`The interval leaves out zero, but ${cause}`];
}

let tooltipNode = null;

// A scroll takes the cell from under the pointer. One that has the keyboard's focus keeps its tooltip.
function followScroll() {
  if (tooltip.hidden) return;
  const { top, bottom } = tooltipNode.getBoundingClientRect();
  const isHeld = tooltipNode === document.activeElement || tooltipNode.matches(":hover");
  if (isHeld && bottom > 0 && top < innerHeight) showTooltip({ target: tooltipNode });
  else tooltip.hidden = true;
}

function showTooltip(event) {
  const node = event.target.closest?.("[data-cell]");
  tooltip.hidden = !node || event.pointerType === "touch";
  if (tooltip.hidden) return;
  const cell = cellOf((tooltipNode = node).dataset.cell);
  // A table's entry keeps its own metric, whatever the maps show.
  const key = node.dataset.ofMetric ?? data.metrics[chosenMetric].name;
  const [metric, figure] = [ownMetric(cell.group, placeOf(key)), cell.figures[placeOf(key)]];
  const lead = cell.minus ? `The two changes in ${metric.label} differ by ` : `${metric.label} ${number(figure.value, metric.digits)}, a change of `;
  const change = element("strong", {}, `${number(figure.delta, metric.digits, true)} ${metric.unit}`);
  tooltip.replaceChildren(
    element("p", {}, element("strong", {}, cell.condition)),
    element("p", {}, lead, change),
    element("p", {}, `95% interval ${interval(figure, metric)}`),
    element("p", {}, `${figure.marked ? "Significant" : "Not significant"} after correction · ${scope(cell, key.match(/(un)?answerable$/)?.[0])}`),
    ...whyUnmarked(figure).map((line) => element("p", {}, line)),
    ...(node.matches("circle") || questionKind || "share" in cell ? furtherLines(cell) : []).map((line) => element("p", {}, line)),
  );
  tooltip.style.left = "0";
  const box = node.getBoundingClientRect();
  const furthest = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  const above = box.top - tooltip.offsetHeight - 8;
  tooltip.style.left = `${Math.max(8, Math.min(box.left + (box.width - tooltip.offsetWidth) / 2, furthest))}px`;
  tooltip.style.top = `${above < 8 ? box.bottom + 8 : above}px`;
}

// Each heat map and chart is one stop for the Tab key, and the arrow keys move within it.
function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const node = event.target;
  if (!step || !node.matches(":is(.heat, .charts) [data-cell]")) return;
  const points = [...(node.closest("svg")?.querySelectorAll("[data-cell]") ?? [])];
  const next = points.length ? points[points.indexOf(node) + step[0] + step[1]] : node.closest("table").rows[node.parentNode.rowIndex + step[0]]?.cells[node.cellIndex + step[1]];
  if (!next?.dataset.cell) return;
  event.preventDefault();
  node.removeAttribute("tabindex");
  next.tabIndex = 0;
  next.focus();
}

for (const table of document.querySelectorAll(".heat")) table.querySelector("[data-cell]").tabIndex = 0;
document.addEventListener("pointerover", showTooltip);
document.addEventListener("focusin", showTooltip);
document.addEventListener("keydown", moveFocus);
document.addEventListener("wheel", () => { tooltip.hidden = true; }, { passive: true });
document.addEventListener("scroll", followScroll, { capture: true, passive: true });
addEventListener("beforeprint", () => document.querySelectorAll("main details").forEach((each) => (each.open = true)));
