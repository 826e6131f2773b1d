// Paints the heat maps in the chosen metric, and shows a cell's interval on hover.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const tooltip = document.getElementById("tooltip");
const sharedScale = document.getElementById("shared-scale");
const questionKind = document.getElementById("question-kind");
// The tables' metric, and the place in `data.metrics` of that metric on the chosen kind of question.
let [chosenKey, chosenMetric] = ["em", 0];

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
  const figures = rows.map(([value, delta, low, high, marked]) => ({ value, delta, low, high, marked }));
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
  const digits = size >= 9.95 ? 0 : size >= 0.995 || metric.digits === 1 ? 1 : 2;
  const text = number(value, digits, true);
  if (text.startsWith("0")) return "0";
  return digits === 2 ? text.replace("0.", ".") : text;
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
  const percent = (share) => `${number(100 * share, share < 0.01 ? 2 : 1)}%`;
  const lines = [];
  if ("abstained" in cell) {
    const best = "best_f1" in cell ? `; F1 ${number(cell.best_f1, 1)} at the best threshold, ${number(cell.best_threshold, 2)}` : "";
    lines.push(`Abstains on ${number(cell.abstained, 1)}%${best}`);
  }
  if ("attention" in cell) {
    const within = "attention_low" in cell ? ` (${percent(cell.attention_low)} to ${percent(cell.attention_high)})` : "";
    lines.push(`Share of attention ${percent(cell.attention)}${within}`);
  }
  return lines;
}

// `depth` runs from −1 to 1.
function colour(depth) {
  const place = ((depth + 1) / 2) * (data.colours.length - 1);
  const below = Math.min(Math.floor(place), data.colours.length - 2);
  const channels = [1, 3, 5].map((at) => {
    const [from, to] = [below, below + 1].map((stop) => parseInt(data.colours[stop].slice(at, at + 2), 16));
    return Math.round(from + (to - from) * (place - below));
  });
  return `rgb(${channels})`;
}

function paint(figure) {
  const metric = data.metrics[chosenMetric];
  const limit = (sharedScale.checked ? data.sharedLimits : data.ownLimits[figure.dataset.map])[chosenMetric];
  for (const node of figure.querySelectorAll("[data-cell]")) {
    const { delta, marked } = cellOf(node.dataset.cell).figures[chosenMetric];
    // The square root keeps one head's effect visible beside a whole layer's.
    const depth = Math.sign(delta) * Math.sqrt(Math.min(Math.abs(delta) / limit, 1));
    node.textContent = brief(delta, metric);
    node.style.backgroundColor = colour(depth);
    node.classList.toggle("significant", Boolean(marked));
    node.dataset.shade = depth === 0 ? "none" : Math.abs(depth) > 0.66 ? "dark" : Math.abs(depth) > 0.3 ? "middle" : "light";
  }
  const ticks = [-1, -0.25, 0, 0.25, 1].map((share) => {
    const sign = share < 0 ? "−" : share > 0 ? "+" : "";
    return element("span", {}, sign + Number(Math.abs(share * limit).toPrecision(3)));
  });
  figure.querySelector("figcaption").replaceChildren(
    element("div", { class: "bar" },
      element("div", { class: "ramp", style: `background: linear-gradient(90deg, ${data.colours})` }),
      element("div", { class: "ticks" }, ...ticks)),
    element("span", {}, `change in ${metric.name}, in ${metric.unit} (square-root scale)`),
  );
}

function paintAll() {
  const key = chosenKey;
  const placeOf = (wanted) => data.metrics.findIndex((metric) => metric.key === wanted);
  if (questionKind) questionKind.disabled = placeOf(`${key}_answerable`) < 0;
  chosenMetric = placeOf(questionKind && !questionKind.disabled ? key + questionKind.value : key);
  for (const node of document.querySelectorAll("[data-only]")) node.hidden = node.dataset.only !== key;
  for (const node of document.querySelectorAll("[data-metric]")) {
    node.setAttribute("aria-pressed", node.dataset.metric === key);
  }
  document.querySelectorAll("[data-map]").forEach(paint);
  document.dispatchEvent(new Event("metricchange"));
}

function showTooltip(event) {
  const node = event.target.closest?.("[data-cell]");
  tooltip.hidden = !node || event.pointerType === "touch";
  if (tooltip.hidden) return;
  const cell = cellOf(node.dataset.cell);
  // A table's entry keeps its own metric, whatever the maps show.
  const key = node.dataset.measure ?? data.metrics[chosenMetric].key;
  const place = data.metrics.findIndex((each) => each.key === key);
  const [metric, figure] = [data.metrics[place], cell.figures[place]];
  const change = element("strong", {}, `${number(figure.delta, metric.digits, true)} ${metric.unit}`);
  tooltip.replaceChildren(
    element("p", {}, element("strong", {}, cell.condition)),
    element("p", {}, `${metric.name} ${number(figure.value, metric.digits)}, a change of `, change),
    element("p", {}, `95% interval ${interval(figure, metric)}`),
    element("p", {}, `${figure.marked ? "Significant" : "Not significant"} · ${scope(cell, key.match(/(un)?answerable$/)?.[0])}`),
    ...(node.matches("circle") || questionKind ? furtherLines(cell) : []).map((line) => element("p", {}, line)),
  );
  tooltip.style.left = "0";
  const box = node.getBoundingClientRect();
  const furthest = document.documentElement.clientWidth - tooltip.offsetWidth - 8;
  const above = box.top - tooltip.offsetHeight - 8;
  tooltip.style.left = `${Math.max(8, Math.min(box.left + (box.width - tooltip.offsetWidth) / 2, furthest))}px`;
  tooltip.style.top = `${above < 8 ? box.bottom + 8 : above}px`;
}

// Each heat map is one stop for the Tab key, and the arrow keys move within it.
function moveFocus(event) {
  const step = { ArrowLeft: [0, -1], ArrowRight: [0, 1], ArrowUp: [-1, 0], ArrowDown: [1, 0] }[event.key];
  const node = event.target;
  if (!step || !node.matches(".heat [data-cell]")) return;
  const next = node.closest("table").rows[node.parentNode.rowIndex + step[0]]?.cells[node.cellIndex + step[1]];
  if (!next?.dataset.cell) return;
  event.preventDefault();
  node.removeAttribute("tabindex");
  next.tabIndex = 0;
  next.focus();
}

for (const table of document.querySelectorAll(".heat")) table.querySelector("[data-cell]").tabIndex = 0;
for (const button of document.querySelectorAll("[data-metric]")) {
  button.addEventListener("click", () => {
    chosenKey = button.dataset.metric;
    paintAll();
  });
}
sharedScale?.addEventListener("change", paintAll);
questionKind?.addEventListener("change", paintAll);
document.addEventListener("pointerover", showTooltip);
document.addEventListener("focusin", showTooltip);
document.addEventListener("keydown", moveFocus);
document.addEventListener("wheel", () => { tooltip.hidden = true; }, { passive: true });
paintAll();
