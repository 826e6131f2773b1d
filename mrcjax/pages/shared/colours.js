// The colour scale of both pages.
"use strict";

const data = JSON.parse(document.getElementById("data").textContent);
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

// In steps, since a saved figure holds only plain colours. `colourAt` takes 0 to 1.
function ramp(colourAt, steps = 44) {
  const node = Object.assign(document.createElement("span"), { className: "ramp" });
  for (const step of range(steps)) {
    node.appendChild(document.createElement("span")).style.backgroundColor = colourAt((step + 0.5) / steps);
  }
  return node;
}
