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
  for (const card of cards()) {
    card.hidden = !(
      (!wanted.class || card.dataset.class === wanted.class) &&
      (!wanted.review || card.dataset.review === wanted.review) &&
      +card.dataset.severity >= +wanted.severity &&
      (!text || card.textContent.toLowerCase().includes(text))
    );
  }
  for (const section of document.querySelectorAll("section")) {
    section.hidden = !section.querySelector(".finding:not([hidden])");
  }
  document.getElementById("count").value = `${visibleCards().length} of ${cards().length} shown`;
}

function sort() {
  const order = tools.elements.order.value;
  const key = (card) => (order === "rank" ? (ranks.get(card.id) ?? -1) : card.dataset[order] * (order === "input" ? 1 : -1));
  for (const list of document.querySelectorAll(".cards")) {
    const keyed = cards(list).map((card) => [key(card), card]);
    for (const [, card] of keyed.sort((a, b) => a[0] - b[0])) list.append(card);
  }
}

tools.hidden = false;
tools.addEventListener("submit", (event) => event.preventDefault());
tools.addEventListener("input", (event) => (event.target.name === "order" ? sort() : filter()));
addEventListener("beforeprint", () => {
  for (const image of document.images) image.loading = "eager";
});
filter();

