// Saves a figure as SVG or PNG, and a table as CSV or LaTeX. Follows drawing.js.

async function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate")));
}

// By a table's kind, a function that gives the `places` of the lines shown, and `how` they were chosen.
const chosenLines = {};

{
  const [MARGIN, LEAST_WIDTH, PIXELS_PER_POINT, MOST_PIXELS] = [16, 420, 3, 16000];
  const TYPES = { csv: "text/csv", tex: "application/x-tex", svg: "image/svg+xml" };
  let tables = null;

  function download(name, content) {
    const link = Object.assign(document.createElement("a"), { download: name, href: URL.createObjectURL(content) });
    link.click();
    setTimeout(() => URL.revokeObjectURL(link.href), 60000);
  }

  function sheet(drawing, title, notes) {
    const room = Math.max(drawing.width, LEAST_WIDTH);
    const whole = stacked([paragraph(title, room, 16, { "font-weight": 700 }), drawing, paragraph(notes, room, 11, { fill: SOFT })], 12);
    const size = { width: Math.ceil(Math.max(room, whole.width) + 2 * MARGIN), height: Math.ceil(whole.height + 2 * MARGIN) };
    const attributes = { ...size, viewBox: `0 0 ${size.width} ${size.height}`, "font-family": FIGURE_FONT };
    return shape("svg", attributes, shape("title", {}, legal(title)), box(0, 0, size.width, size.height, "#fff"), moved(whole, MARGIN, MARGIN));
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
    const kind = document.body.dataset.shown?.match(/(un)?answerable$/)?.[0];
    const notes = menu.dataset.notes + (kind ? ` Only the ${kind} questions among them count here.` : "");
    const drawn = sheet(await drawers[menu.dataset.figure](), menu.querySelector("input").value, notes);
    const text = new XMLSerializer().serializeToString(drawn);
    const name = [menu.dataset.figure, document.body.dataset.shown].filter(Boolean).join("_");
    download(`${name}.${format}`, format === "png" ? await asPng(text) : new Blob([text], { type: TYPES.svg }));
  }

  // As `latex.py` does, this begins a new float where one is full.
  function floats(file, rows, how) {
    const hash = [...how].reduce((sum, letter) => (31 * sum + letter.codePointAt(0)) % 1679616, 0).toString(36);
    const escaped = [...how].map((letter) => tables.escapes[letter] ?? letter).join("");
    const filled = (text) => text.replaceAll(tables.slots.label, () => (how ? `-${hash}` : "")).replace(tables.slots.caption, () => escaped && ` ${escaped}`);
    return range(Math.max(Math.ceil(rows.length / file.most), 1)).map((part) => {
      const own = rows.slice(part * file.most, (part + 1) * file.most);
      const lines = own.map(([heading, line], at) => (heading === own[at - 1]?.[0] ? line : heading + line));
      return filled(part ? file.continued : file.head) + lines.join("") + file.tail;
    });
  }

  // A table that folds its later lines away is saved as far as it is open.
  function shownLines(menu) {
    const rows = [...menu.parentNode.querySelectorAll("tr[data-line]")];
    const shown = rows.filter((row) => !row.matches(".more") || menu.parentNode.querySelector(".show-more:checked"));
    return rows.length ? { places: shown.map((row) => Number(row.dataset.line)), how: "" } : null;
  }

  async function saveTable(menu, format) {
    tables ??= await (await inflated(data.tables)).json();
    const name = menu.dataset.table;
    const file = tables.files[`${name}.${format}`];
    const { places, how } = chosenLines[name.split("_")[0]]?.() ?? shownLines(menu) ?? { places: range(file.rows.length), how: "" };
    const rows = places.map((at) => file.rows[at]);
    const cut = rows.length < file.rows.length ? `These are ${rows.length} of its ${file.rows.length} rows.` : "";
    const parts = format === "tex" ? floats(file, rows, `${how} ${cut}`.trim()) : [file.head, ...rows];
    download(`${name}.${format}`, new Blob(parts, { type: TYPES[format] }));
  }

  document.addEventListener("click", ({ target }) => {
    const menu = target.closest(".save button") && target.closest(".save");
    if (menu) (["svg", "png"].includes(target.value) ? saveFigure : saveTable)(menu, target.value);
  });
}
