// What the parts of the page share, and the grid of answers by zone and layer.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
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
const range = (count) => Array.from({ length: count }, (_, at) => at);

// `depth` runs from −1 (blue) to 1 (red).
function channels(depth) {
  const place = ((depth + 1) / 2) * (data.colours.length - 1);
  const below = Math.min(Math.floor(place), data.colours.length - 2);
  return [1, 3, 5].map((at) => {
    const [from, to] = [below, below + 1].map((stop) => parseInt(data.colours[stop].slice(at, at + 2), 16));
    return Math.round(from + (to - from) * (place - below));
  });
}

const BLUES = range(256).map((step) => channels(-step / 255));
const blue = (weight, highest) => `rgb(${BLUES[highest ? Math.round(255 * Math.sqrt(weight / highest)) : 0]})`;

function showScale(node, highest) {
  const ramp = element("span", { className: "ramp" });
  ramp.style.background = `linear-gradient(90deg, ${range(33).map((step) => blue(step, 32))})`;
  node.replaceChildren("0", ramp, weightText(highest));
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

function paintAnswer(cell) {
  const { condition, answer, probability } = cell.dataset;
  const change = probability - cell.closest("figure").dataset.baseline || 0;
  cell.style.backgroundColor = `rgb(${channels(change)})`;
  if (Math.abs(change) > 0.6) cell.style.color = "#fff";
  const lines = [[condition], answer ? ["“", written(answer), "”"] : ["no answer"], [`original answer: ${percent(probability)}`]];
  withTip(cell, () => lines);
  cell.addEventListener("focus", () => showTip(cell.getBoundingClientRect().x, cell.getBoundingClientRect().bottom - 10, lines));
  cell.addEventListener("blur", hideTip);
}

findAll("#by-layer td").forEach(paintAnswer);
const marked = find("#passage mark");
if (marked) marked.parentNode.scrollTop = marked.offsetTop - marked.parentNode.clientHeight / 2;
