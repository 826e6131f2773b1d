// Saves a figure as SVG or PNG, as it is drawn, and a table as CSV or LaTeX.

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

async function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

// By a table's name, a function that gives the places of the lines to save, in their order.
const chosenLines = {};

{
  const [MARGIN, LEAST_WIDTH, PIXELS_PER_POINT, MOST_PIXELS] = [16, 420, 3, 16000];
  const PAINT = ["fill", "stroke", "stroke-width", "opacity", "font-size", "font-style", "text-anchor"];
  const FONT = "Helvetica, Arial, 'Noto Sans', sans-serif";
  const TYPES = { csv: "text/csv", tex: "application/x-tex", svg: "image/svg+xml" };
  // XML can hold no control characters.
  const legal = (text) => text.replace(/[^\P{Cc}\n\t]/gu, "\ufffd");
  let tables = null;

  function download(name, content) {
    const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(content) });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  }

  // Each word's line and place, joined again by line.
  function linesOf(node) {
    const [lines, span] = [[], document.createRange()];
    for (const word of node.data.matchAll(/\S+/g)) {
      span.setStart(node, word.index);
      span.setEnd(node, word.index + word[0].length);
      const [{ left, right, top, bottom }, last] = [span.getBoundingClientRect(), lines.at(-1)];
      if (last?.top !== top) lines.push({ text: word[0], left, right, top, bottom });
      else Object.assign(last, { text: `${last.text} ${word[0]}`, left: Math.min(left, last.left), right: Math.max(right, last.right) });
    }
    return lines;
  }

  function styledCopy(svg, { x, y, width, height }) {
    const copy = svg.cloneNode(true);
    const copies = copy.querySelectorAll("*");
    svg.querySelectorAll("*").forEach((each, at) => {
      const style = getComputedStyle(each);
      for (const name of PAINT) copies[at].setAttribute(name, style.getPropertyValue(name));
    });
    return shape("svg", { x, y, width, height, overflow: "visible" }, ...copy.childNodes);
  }

  // The shapes of what a node shows, each with its box. What is only scrolled away is included.
  function* shapesOf(node, clip = null) {
    if (!node.checkVisibility() || node.matches(".save, .unsaved")) return;
    const [style, box] = [getComputedStyle(node), node.getBoundingClientRect()];
    const place = { x: box.x, y: box.y, width: box.width, height: box.height };
    if (clip && (box.bottom <= clip.top || box.top >= clip.bottom)) return;
    if (node instanceof SVGElement) return yield [styledCopy(node, box), box];
    if (node instanceof HTMLCanvasElement) return yield [shape("image", { ...place, href: node.toDataURL(), preserveAspectRatio: "none" }), box];
    if (style.backgroundColor !== "rgba(0, 0, 0, 0)") {
      const edge = style.boxShadow === "none" ? {} : { stroke: "#e8eaee", "stroke-width": 0.6 };
      yield [shape("rect", { ...place, fill: style.backgroundColor, "shape-rendering": "crispEdges", ...edge }), box];
    }
    // The only gradients are the marks in cells' corners.
    if (style.backgroundImage !== "none") yield [shape("path", { d: `M${box.right - 7} ${box.top}h7v7z`, fill: style.color }), box];
    const font = { fill: style.color, "font-size": style.fontSize, "font-weight": style.fontWeight, "font-style": style.fontStyle };
    const turn = style.writingMode === "horizontal-tb" ? 0 : 90;
    for (const child of node.childNodes) {
      // Lines end where their column's tokens stand now, so those out of view are left out.
      if (child instanceof Element) yield* shapesOf(child, node.matches(".column") ? box : clip);
      for (const line of child instanceof Text ? linesOf(child) : []) {
        const middle = `translate(${(line.left + line.right) / 2} ${(line.top + line.bottom) / 2}) rotate(${turn})`;
        const length = turn ? line.bottom - line.top : line.right - line.left;
        const fitted = line.text.length > 8 ? { textLength: length, lengthAdjust: "spacingAndGlyphs" } : {};
        yield [shape("text", { ...font, ...fitted, transform: middle, dy: "0.35em", "text-anchor": "middle" }, legal(line.text)), line];
      }
    }
  }

  function wrapped(text, size, width) {
    const context = Object.assign(document.createElement("canvas").getContext("2d"), { font: `bold ${size}px ${FONT}` });
    const lines = [];
    for (const word of legal(text).split(/\s+/).filter(Boolean)) {
      if (lines.length && context.measureText(`${lines.at(-1)} ${word}`).width <= width) lines.push(`${lines.pop()} ${word}`);
      else lines.push(word);
    }
    return lines;
  }

  function drawing(figure, title, notes) {
    const shapes = [...shapesOf(figure)];
    const edge = (side, pick) => shapes.reduce((most, [, box]) => pick(most, box[side]), shapes[0][1][side]);
    const [left, top, right, bottom] = [edge("left", Math.min), edge("top", Math.min), edge("right", Math.max), edge("bottom", Math.max)];
    const room = Math.max(right - left, LEAST_WIDTH);
    let y = MARGIN;
    const written = (text, size, more) => wrapped(text, size, room).map((line) =>
      shape("text", { x: MARGIN, y: (y += 1.35 * size) - 0.35 * size, "font-size": size, ...more }, line));
    const heading = written(title, 16, { fill: "#1b2330", "font-weight": 700 });
    const body = shape("g", { transform: `translate(${MARGIN - left} ${(y += 10) - top})` }, ...shapes.map(([each]) => each));
    y += bottom - top + 10;
    const foot = written(notes, 11, { fill: "#5a6474" });
    const size = { width: Math.ceil(room + 2 * MARGIN), height: Math.ceil(y + MARGIN) };
    const sheet = { ...size, viewBox: `0 0 ${size.width} ${size.height}`, "font-family": FONT };
    return shape("svg", sheet, shape("title", {}, legal(title)), shape("rect", { ...size, fill: "#fff" }), ...heading, body, ...foot);
  }

  async function asPng(text) {
    const image = Object.assign(new Image(), { src: `data:${TYPES.svg},${encodeURIComponent(text)}` });
    await image.decode();
    const scale = Math.min(PIXELS_PER_POINT, MOST_PIXELS / Math.max(image.width, image.height));
    const canvas = Object.assign(document.createElement("canvas"), { width: scale * image.width, height: scale * image.height });
    canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
    return new Promise((resolve) => canvas.toBlob(resolve));
  }

  async function saveFigure(menu, format) {
    const [figure, title] = [document.getElementById(menu.dataset.figure), menu.querySelector("input").value];
    const kind = document.body.dataset.shown?.match(/(un)?answerable$/)?.[0];
    const notes = menu.dataset.notes + (kind ? ` Only the ${kind} questions among them count here.` : "");
    const text = new XMLSerializer().serializeToString(drawing(figure, title, notes));
    const name = [menu.dataset.figure, document.body.dataset.shown].filter(Boolean).join("_");
    download(`${name}.${format}`, format === "png" ? await asPng(text) : new Blob([text], { type: TYPES.svg }));
  }

  async function saveTable(name, format) {
    tables ??= await (await inflated(data.tables)).json();
    const [head, lines, tail] = tables[`${name}.${format}`];
    const chosen = chosenLines[name.split("_")[0]]?.().map((at) => lines[at]) ?? lines;
    download(`${name}.${format}`, new Blob([head, ...chosen, tail], { type: TYPES[format] }));
  }

  document.addEventListener("click", ({ target }) => {
    const menu = target.closest(".save button") && target.closest(".save");
    if (!menu) return;
    if (["svg", "png"].includes(target.value)) saveFigure(menu, target.value);
    else saveTable(menu.dataset.table, target.value);
  });
}
