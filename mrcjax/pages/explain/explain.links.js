// The question × passage matrix of words, with each question word's strongest passage words.
{
  const { question, passage, heads } = data.links;
  const canvas = find("#matrix canvas");
  const [HEIGHT, WIDTH, BEST] = [24, passage.length > 26 ? 15 : 24, 3];
  const chosen = { direction: "q2p", pooling: "strongest" };
  const weights = () => data.links[chosen.direction][chosen.pooling];

  function draw() {
    const cells = weights();
    const highest = cells.reduce((a, b) => Math.max(a, b), 0);
    const context = sharpContext(canvas, passage.length * WIDTH, question.length * HEIGHT);
    cells.forEach((weight, at) => {
      context.fillStyle = blue(weight, highest);
      context.fillRect((at % passage.length) * WIDTH, Math.floor(at / passage.length) * HEIGHT, WIDTH - 1, HEIGHT - 1);
    });
    find("#matrix-best").replaceChildren(...question.map(strongestOf));
    showScale(find("#matrix-scale"), highest);
  }

  function strongestOf(word, row) {
    const own = weights().slice(row * passage.length, (row + 1) * passage.length);
    const best = range(passage.length).filter((at) => own[at] > 0 && !passage[at].punctuation);
    best.sort((a, b) => own[b] - own[a]);
    const entry = (at) => element("span", {}, written(passage[at].text), " ", element("small", {}, weightText(own[at])));
    return element("div", {}, element("b", {}, written(word.text, true)), ...best.slice(0, BEST).map(entry));
  }

  function describe(x, y) {
    const [row, column] = [Math.floor(y / HEIGHT), Math.floor(x / WIDTH)];
    if (!question[row] || !passage[column]) return null;
    const at = row * passage.length + column;
    const words = [written(question[row].text, true), " → ", written(passage[column].text)];
    const head = data.links[chosen.direction].head[at];
    const source = chosen.pooling === "mean" ? ", mean of all heads" : ` in layer ${Math.floor(head / heads)}, head ${head % heads}`;
    return [chosen.direction === "q2p" ? words : words.reverse(), [weightText(weights()[at]), find("#pooling").hidden ? "" : source]];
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

  find("#matrix").style.setProperty("--width", `${WIDTH}px`);
  Object.assign(canvas.style, { width: `${passage.length * WIDTH}px`, height: `${question.length * HEIGHT}px` });
  find("#matrix-rows").append(...question.map((word) => element("div", {}, written(word.text, true))));
  find("#matrix-columns").append(...passage.map((word) => element("span", { className: word.answer ? "before" : "" }, written(word.text))));
  withTip(canvas, describe);
  draw();
  new ResizeObserver(([{ target }]) => (find("#matrix-scrolls").hidden = target.scrollWidth <= target.clientWidth)).observe(canvas.parentNode);
  canvas.parentNode.scrollLeft = passage.findIndex((word) => word.answer) * WIDTH - canvas.parentNode.clientWidth / 2;
}
