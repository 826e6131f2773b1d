// The means and each shaded passage as they are saved. Follows drawing.js.

for (const [kind, { rows, axis }] of Object.entries(data.means)) {
  drawers[kind] = () => intervalPlot(rows, axis, (tick) => String(tick).replace("-", "−"));
}

const [TEXT_WIDTH, TEXT_SIZE, LINE_HEIGHT] = [620, 12, 19];
// These are the colours of attribution.css.
const shade = (depth) => (depth < 0 ? `rgba(211,91,75,${-0.45 * depth})` : `rgba(58,131,188,${0.55 * depth})`);

// Breaks a passage into lines, each a list of stretches that look alike.
function brokenLines(passage) {
  const lines = [[]];
  const used = () => lines.at(-1).reduce((sum, { width }) => sum + width, 0);
  const endLine = () => lines.at(-1).length && lines.push([]);
  for (const node of [...passage.childNodes].filter((each) => each.nodeName !== "SMALL")) {
    const weight = node.nodeName === "B" ? "bold" : "normal";
    if (weight === "bold") endLine();
    for (const { segment, isWordLike } of new Intl.Segmenter(undefined, { granularity: "word" }).segment(node.textContent)) {
      const width = widthOf(segment, TEXT_SIZE, weight);
      if (segment.includes("\n") || (isWordLike && used() + width > TEXT_WIDTH)) endLine();
      if (!segment.trim() && !used()) continue;
      if (lines.at(-1).at(-1)?.node !== node) lines.at(-1).push({ node, weight, text: "", width: 0 });
      const stretch = lines.at(-1).at(-1);
      Object.assign(stretch, { text: stretch.text + segment, width: stretch.width + width });
    }
    if (weight === "bold") endLine();
  }
  return lines.filter((line) => line.length);
}

function shadedPassage(passage) {
  const lines = brokenLines(passage);
  const room = Math.max(TEXT_WIDTH, ...lines.map((line) => line.reduce((sum, { width }) => sum + width, 0)));
  const direction = getComputedStyle(passage).direction;
  const nodes = lines.flatMap((line, row) => {
    let done = 0;
    return line.flatMap(({ node, weight, text, width }) => {
      const [left, top] = [direction === "rtl" ? room - done - width : done, row * LINE_HEIGHT];
      const depth = (node.classList?.contains("helps") ? -1 : 1) * node.style?.getPropertyValue("--depth");
      done += width;
      return [
        ...(depth ? [box(left, top + 1, width, LINE_HEIGHT - 2, shade(depth))] : []),
        ...(node.classList?.contains("evidence") ? [box(left, top + LINE_HEIGHT - 2.5, width, 1.5, INK)] : []),
        lettering(text, direction === "rtl" ? left + width : left, top + LINE_HEIGHT / 2, { size: TEXT_SIZE, direction, "font-weight": weight }),
      ];
    });
  });
  return { nodes, width: room, height: lines.length * LINE_HEIGHT };
}

for (const card of document.querySelectorAll(".card")) {
  drawers[card.id] = () => {
    const said = (selector) => card.querySelector(selector).textContent.replace(/\s+/g, " ").trim();
    const ticks = [-1, -0.25, 0, 0.25, 1].map((share) => signedTick(Number((share * card.dataset.fullest).toPrecision(2))));
    const key = colourKey((along) => shade(2 * along - 1), ticks, "what hiding it costs, in nats (square-root scale)");
    const opening = paragraph(`Answer: ${said("dd bdi, dd i")}`, TEXT_WIDTH, 13);
    return stacked([opening, shadedPassage(card.querySelector(".passage")), key, paragraph(said(".rests"), TEXT_WIDTH, 11, { fill: SOFT })], 10);
  };
}
