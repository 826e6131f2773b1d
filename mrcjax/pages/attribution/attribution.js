// Orders the questions, and brings each one's evidence into view.

const cards = document.getElementById("cards");
const [order, onlyStrong] = ["order", "only-strong"].map((id) => document.getElementById(id));

function showEvidence() {
  const evidence = [...cards.querySelectorAll(".evidence")];
  const tops = evidence.map((each) => each.offsetTop - each.parentNode.clientHeight / 3);
  evidence.forEach((each, at) => (each.parentNode.scrollTop = tops[at]));
}

function arrange() {
  const key = order?.value ?? "place";
  const compare = (one, other) => one.dataset[key] - other.dataset[key] || one.dataset.place - other.dataset.place;
  cards.append(...[...cards.children].sort(compare));
  cards.classList.toggle("only-strong", onlyStrong.checked);
  showEvidence();
}

for (const choice of [order, onlyStrong]) choice?.addEventListener("change", arrange);
arrange();
