// A matrix of words for each direction, with each row's strongest links.
{
  const { heads } = data.links;
  const canvas = find("#matrix canvas");
  const [HEIGHT, BEST] = [24, 3];
  const chosen = { direction: find("#direction button").value, pooling: "strongest" };
  const weights = () => data.links[chosen.direction][chosen.pooling];
  const textOf = (word, axis) => written(word.text || "␣", axes[axis] === "question");
  let [axes, down, across, width] = [[], [], [], 0];

  function listWords() {
    axes = data.links[chosen.direction].axes;
    [down, across] = axes.map((noun) => data.links[noun]);
    width = across.length > 26 ? 15 : 24;
    find("#matrix").style.setProperty("--width", `${width}px`);
    Object.assign(canvas.style, { width: `${across.length * width}px`, height: `${down.length * HEIGHT}px` });
    const marked = (word, axis) => element("span", { className: word.answer ? "before" : "" }, textOf(word, axis));
    find("#matrix-rows").replaceChildren(...down.map((word) => element("div", {}, marked(word, 0))));
    find("#matrix-columns").replaceChildren(...across.map((word) => marked(word, 1)));
    canvas.parentNode.scrollLeft = across.findIndex((word) => word.answer) * width - canvas.parentNode.clientWidth / 2;
    noteScrolling();
  }

  function noteScrolling() {
    find("#matrix-scrolls").hidden = canvas.parentNode.scrollWidth <= canvas.parentNode.clientWidth;
  }

  function draw() {
    if (String(axes) !== String(data.links[chosen.direction].axes)) listWords();
    const cells = weights();
    const highest = cells.reduce((a, b) => Math.max(a, b), 0);
    const context = sharpContext(canvas, across.length * width, down.length * HEIGHT);
    cells.forEach((weight, at) => {
      context.fillStyle = blue(weight, highest);
      context.fillRect((at % across.length) * width, Math.floor(at / across.length) * HEIGHT, width - 1, HEIGHT - 1);
    });
    find("#matrix-best").replaceChildren(...down.map(strongestOf));
    showScale(find("#matrix-scale"), highest);
  }

  function strongestOf(word, row) {
    const own = weights().slice(row * across.length, (row + 1) * across.length);
    const best = range(across.length).filter((at) => own[at] > 0 && !across[at].punctuation);
    best.sort((a, b) => own[b] - own[a]);
    const entry = (at) => element("span", {}, textOf(across[at], 1), " ", element("small", {}, weightText(own[at])));
    return element("div", {}, element("b", {}, textOf(word, 0)), ...best.slice(0, BEST).map(entry));
  }

  function describe(x, y) {
    const [row, column] = [Math.floor(y / HEIGHT), Math.floor(x / width)];
    if (!down[row] || !across[column]) return null;
    const at = row * across.length + column;
    const words = [textOf(down[row], 0), " → ", textOf(across[column], 1)];
    const { head: { [at]: head }, turned } = data.links[chosen.direction];
    const source = chosen.pooling === "mean" ? ", mean of all heads" : ` in layer ${Math.floor(head / heads)}, head ${head % heads}`;
    return [turned ? words.reverse() : words, [weightText(weights()[at]), find("#pooling").hidden ? "" : source]];
  }

  for (const choice of Object.keys(chosen)) {
    const buttons = findAll(`#${choice} button`);
    for (const button of buttons) {
      button.addEventListener("click", () => {
        chosen[choice] = button.value;
        press(buttons, (each) => each === button);
        draw();
      });
    }
  }

  withTip(canvas, describe);
  draw();
  new ResizeObserver(noteScrolling).observe(canvas.parentNode);
}
