// Filtering and sorting. The page is complete without them.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const tools = document.getElementById("tools");
const cards = (root = document) => [...root.querySelectorAll(".finding")];
const visibleCards = () => cards().filter((card) => !card.hidden);
const ranks = new Map(cards().map((card, place) => [card.id, place]));

function filter() {
  const wanted = Object.fromEntries(new FormData(tools));
  const text = wanted.text.trim().toLowerCase();
  for (const section of document.querySelectorAll("section")) {
    const members = cards(section);
    let changed = false;
    for (const card of members) {
      const hidden = !(
        (!wanted.class || card.dataset.class === wanted.class) &&
        (!wanted.review || card.dataset.review === wanted.review) &&
        (wanted.severity === "0" || +card.dataset.severity >= +wanted.severity) &&
        (!text || card.textContent.toLowerCase().includes(text))
      );
      if (card.hidden !== hidden) [card.hidden, changed] = [hidden, true];
    }
    if (changed) arrange(section, members);
    section.hidden = members.every((card) => card.hidden);
  }
  document.getElementById("count").value = `${visibleCards().length} of ${cards().length} shown`;
}

function sort() {
  const order = tools.elements.order.value;
  const key = (card) => (order === "rank" ? (ranks.get(card.id) ?? -1) : card.dataset[order] * (order === "input" ? 1 : -1));
  for (const section of document.querySelectorAll("section")) {
    const keyed = cards(section).map((card) => [key(card), card]);
    arrange(section, keyed.sort((a, b) => a[0] - b[0]).map(([, card]) => card));
  }
}

// Each batch gets 24 visible cards, which fill whole rows at any width.
function arrange(section, members) {
  const fresh = () => Object.assign(document.createElement("div"), { className: "batch" });
  const batches = [fresh()];
  let visible = 0;
  for (const card of members) {
    if (!card.hidden && visible++ && visible % 24 === 1) batches.push(fresh());
    batches.at(-1).append(card);
  }
  section.querySelector(".cards").replaceChildren(...batches);
}

tools.hidden = false;
tools.addEventListener("submit", (event) => event.preventDefault());
tools.addEventListener("input", (event) => (event.target.name === "order" ? sort() : filter()));
addEventListener("beforeprint", () => {
  for (const image of document.images) image.loading = "eager";
});
filter();

