// What the parts of the page share, and the grid of answers by zone and layer.

const find = (selector) => document.querySelector(selector);
const findAll = (selector) => [...document.querySelectorAll(selector)];
const tooltip = find("#tooltip");

// Strings become text nodes, so markup in the data stays text.
function element(tag, attributes, ...children) {
  const node = Object.assign(document.createElement(tag), attributes);
  node.append(...children);
  return node;
}

// Isolated, so that an Arabic word does not reorder the line around it.
function written(text, inQuestion = false) {
  return element("bdi", { lang: document.body.dataset[inQuestion ? "questionLanguage" : "language"] }, text);
}

const percent = (share) => (isNaN(share) ? "–" : `${(100 * share).toFixed(1)}%`);
const weightText = (weight) => (weight > 0 && weight < 0.0005 ? "< 0.001" : weight.toFixed(3));

const BLUES = range(256).map((step) => channels(-step / 255));
const blue = (weight, highest) => `rgb(${BLUES[highest ? Math.round(255 * Math.sqrt(weight / highest)) : 0]})`;

const weightKey = (highest, meaning = "weight") => colourKey((along) => blue(along, 1), ["0", weightText(highest / 2), weightText(highest)], meaning);

function showScale(node, highest) {
  node.replaceChildren("0", ramp((along) => blue(along, 1)), weightText(highest));
}

// The one head, numbered through all layers, and the one word that every part of the page shows.
// A word is its first token, on the side that attends or that is attended to. A link adds a target.
const selection = { head: data.opening ?? null, word: null, side: "from", target: null };
const onSelect = (show) => document.addEventListener("selection", ({ detail }) => show(detail));

function select(change) {
  Object.assign(selection, "word" in change ? { side: "from", target: null } : {}, change);
  document.dispatchEvent(new CustomEvent("selection", { detail: change }));
}

// Wraps a drawing that waits for data. It is told when a later call has overtaken it.
function latestOnly(node, draw) {
  let latest = 0;
  return async () => {
    const turn = ++latest;
    node.setAttribute("aria-busy", true);
    await draw(() => turn !== latest);
    if (turn === latest) node.setAttribute("aria-busy", false);
  };
}

const nameOf = (head) => `layer ${Math.floor(head / data.links.heads)}, head ${head % data.links.heads}`;

// Makes a grid one stop for the Tab key. The arrow keys move within it.
function asOneTabStop(nodes, columns) {
  nodes.forEach((node, at) => {
    node.tabIndex = at ? -1 : 0;
    node.addEventListener("focus", () => nodes.forEach((each) => (each.tabIndex = each === node ? 0 : -1)));
    node.addEventListener("keydown", (event) => {
      const next = nodes[at + { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key]];
      if (next) event.preventDefault();
      next?.focus();
    });
  });
}

// Gives a canvas the screen's resolution. Drawing is then in CSS pixels.
function sharpContext(canvas, width, height) {
  const ratio = Math.min(devicePixelRatio, 16000 / width);
  Object.assign(canvas, { width: Math.round(width * ratio), height: Math.round(height * ratio) });
  const context = canvas.getContext("2d");
  context.scale(ratio, ratio);
  return context;
}

function press(buttons, isPressed) {
  buttons.forEach((button, at) => button.setAttribute("aria-pressed", isPressed(button, at)));
}

function showTip(x, y, [first, ...rest]) {
  const lines = [[element("strong", {}, ...first)], ...rest];
  tooltip.replaceChildren(...lines.map((line) => element("p", {}, ...line)));
  Object.assign(tooltip, { hidden: false }).style.left = "0";
  const { width, height } = tooltip.getBoundingClientRect();
  tooltip.style.left = `${Math.max(8, Math.min(x + 14, innerWidth - width - 8))}px`;
  tooltip.style.top = `${y + height + 24 > innerHeight ? y - height - 12 : y + 16}px`;
}

const hideTip = () => (tooltip.hidden = true);

// `describe` takes a place within the node, and gives the tooltip's lines or null.
function withTip(node, describe) {
  const follow = ({ clientX, clientY }) => {
    const box = node.getBoundingClientRect();
    const lines = describe(clientX - box.left, clientY - box.top);
    if (lines) showTip(clientX, clientY, lines);
    else hideTip();
  };
  node.addEventListener("mousemove", follow);
  node.addEventListener("mouseleave", hideTip);
}

const changeIn = (cell) => cell.dataset.value - cell.closest("figure").dataset.baseline || 0;
// A probability moves by 1 at most, and a logit difference by any amount.
const largestChange = Math.max(1, ...findAll("#by-layer td").map(changeIn).map(Math.abs));

function paintAnswer(cell) {
  const { condition, answer, note } = cell.dataset;
  const change = changeIn(cell) / largestChange;
  cell.style.backgroundColor = `rgb(${channels(change)})`;
  if (Math.abs(change) > 0.6) cell.style.color = "#fff";
  const lines = [[condition], answer ? ["“", written(answer), "”"] : ["no answer"], [note]];
  withTip(cell, () => lines);
  cell.addEventListener("focus", () => showTip(cell.getBoundingClientRect().x, cell.getBoundingClientRect().bottom - 10, lines));
  cell.addEventListener("blur", hideTip);
}

if (find("#by-layer")) {
  const { baseline, unit } = find("#by-layer").dataset;
  const ticks = [-1, 0, 1].map((side) => (unit === "nats" ? (side * largestChange).toFixed(1) : String(100 * side)).replace("-", "−").replace(/^(?=[1-9])/, "+"));
  const key = [(along) => `rgb(${channels(2 * along - 1)})`, ticks, `change from the baseline's ${unit === "nats" ? `${Number(baseline).toFixed(1)} nats` : `${percent(baseline)}, in points`}`];
  find("#by-layer-scale").append(ticks[0], ramp(key[0]), ticks[2], ` ${key[2]}`);
  drawers["by-layer"] = () => {
    const [[, ...layers], ...rows] = findAll("#by-layer tr").map((row) => [...row.cells]);
    const cellAt = (row, column) => {
      const cell = rows[row][column + 1];
      const change = changeIn(cell) / largestChange;
      return { text: cell.textContent, fill: `rgb(${channels(change)})`, isMarked: cell.matches(".changed"), isDark: Math.abs(change) > 0.6 };
    };
    const texts = (cells) => cells.map((cell) => cell.textContent);
    const grid = labelled(cellGrid(rows.length, layers.length, [38, 28], cellAt), texts(rows.map(([zone]) => zone)), texts(layers), ["zone", "layer"]);
    return stacked([titled(find("#by-layer h3").textContent, grid), colourKey(...key)]);
  };
}
findAll("#by-layer td").forEach(paintAnswer);
document.addEventListener("keydown", ({ key }) => key === "Escape" && selection.word !== null && select({ word: null }));
asOneTabStop(findAll("#by-layer td"), findAll("#by-layer thead th").length - 1);
document.addEventListener("scroll", () => document.activeElement.matches("#by-layer td") || hideTip(), { capture: true, passive: true });
const marked = find("#passage mark");
if (marked) marked.parentNode.scrollTop = marked.offsetTop - marked.parentNode.clientHeight / 2;
