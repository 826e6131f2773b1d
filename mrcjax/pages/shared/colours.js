// The colour scale of all pages.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
const range = (count) => Array.from({ length: count }, (_, at) => at);

// `depth` runs from −1 to 1, which is by default from blue to red.
function channels(depth, colours = data.colours) {
  const place = ((depth + 1) / 2) * (colours.length - 1);
  const below = Math.min(Math.floor(place), colours.length - 2);
  return [1, 3, 5].map((at) => {
    const [from, to] = [below, below + 1].map((stop) => parseInt(colours[stop].slice(at, at + 2), 16));
    return Math.round(from + (to - from) * (place - below));
  });
}

// `colourAt` takes 0 to 1.
function ramp(colourAt, steps = 44) {
  const node = Object.assign(document.createElement("span"), { className: "ramp" });
  for (const step of range(steps)) {
    node.appendChild(document.createElement("span")).style.backgroundColor = colourAt((step + 0.5) / steps);
  }
  return node;
}
