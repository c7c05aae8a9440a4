// Filtering and sorting. The page is complete without them.
"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const tools = document.getElementById("tools");
const cards = (root = document) => [...root.querySelectorAll(".finding")];
const visibleCards = () => cards().filter((card) => !card.hidden);
const ranks = new Map(cards().map((card, place) => [card.id, place]));

// A finding that needs a scale has its least `severity` and a `maxSeverity`. One that no rule covers has neither.
function hasSeverity({ severity, maxSeverity }, wanted) {
  if (wanted === "scale") return Boolean(maxSeverity);
  if (wanted === "none") return !severity && !maxSeverity;
  if (wanted.startsWith("=")) return severity === wanted.slice(1);
  return !severity || +(maxSeverity || severity) >= +wanted; // all that may be so severe
}

function filter() {
  const wanted = Object.fromEntries(new FormData(tools)), text = wanted.text.trim().toLowerCase(), all = cards();
  let changed = false;
  for (const card of all) {
    const hidden = !(
      ["class", "folder"].every((name) => !wanted[name] || card.dataset[name] === wanted[name]) &&
      (!wanted.review || card.dataset.review === wanted.review || wanted.review in card.dataset) && // "question"
      (!wanted.severity || hasSeverity(card.dataset, wanted.severity)) &&
      (!text || card.textContent.toLowerCase().includes(text))
    );
    if (card.hidden !== hidden) [card.hidden, changed] = [hidden, true];
  }
  if (changed) arrange(all);
  document.getElementById("count").value = `${visibleCards().length} of ${all.length} shown`;
}

function sort() {
  const order = tools.elements.order.value, all = cards();
  const key = (card) => (order === "rank" ? (ranks.get(card.id) ?? -1) : card.dataset[order] * (order === "input" ? 1 : -1));
  const sorted = all.map((card) => [key(card), card]).sort((a, b) => a[0] - b[0]).map(([, card]) => card);
  if (sorted.some((card, place) => card !== all[place])) arrange(sorted);
}

// Each batch gets 24 visible cards, which fill whole rows at any width.
function arrange(members) {
  const fresh = () => Object.assign(document.createElement("div"), { className: "batch" });
  const batches = [fresh()];
  let visible = 0;
  for (const card of members) {
    if (!card.hidden && visible++ && visible % 24 === 1) batches.push(fresh());
    batches.at(-1).append(card);
  }
  document.getElementById("cards").replaceChildren(...batches);
}

// Does what the controls say. A printout has no controls, so it gets their values as text.
function applyTools() {
  sort();
  filter();
  const used = [...tools.querySelectorAll("input, select")].filter((control) => control.value.trim());
  const words = used.map((control) => `${control.ariaLabel}: ${control.selectedOptions?.[0].text ?? control.value}`);
  document.getElementById("chosen").value = words.join(" · ");
}

tools.hidden = false;
tools.addEventListener("submit", (event) => event.preventDefault());
tools.addEventListener("input", applyTools);
addEventListener("pageshow", applyTools); // after Back, the browser has by now filled in the controls again
document.addEventListener("click", (event) => {
  const folder = event.target.dataset.showFolder;
  if (folder === undefined) return;
  tools.elements.folder.value = folder;
  applyTools();
});
addEventListener("beforeprint", () => {
  for (const image of document.images) image.loading = "eager";
});

