// The picture at any zoom, with its boxes. The SVG's units are pixels of the source.
const viewer = document.getElementById("viewer");
const canvas = viewer.querySelector("svg");
const shown = { input: null, id: null, view: null, bare: false, draft: null, photo: () => null };
const currentCard = () => document.getElementById(shown.id);
const cardsOf = (input) => [...document.querySelectorAll(`.finding[data-input="${input}"]`)];
const boxOf = (text) => text.split(" ").map(Number);
const say = (text) => (document.getElementById("message").textContent = text);

function shape(tag, [left, top, right, bottom], attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  const all = { x: left, y: top, width: right - left, height: bottom - top, preserveAspectRatio: "none", ...attributes };
  for (const [name, value] of Object.entries(all)) element.setAttribute(name, value);
  return element;
}

function sourceOf(frame) {
  return frame.querySelector("img")?.src ?? getComputedStyle(frame).backgroundImage.slice(5, -2);
}

function paint() {
  const entry = data.inputs[shown.input], card = currentCard(), whole = [0, 0, ...entry.size];
  const photo = shown.photo(shown.input), layers = [];
  if (card) {
    const [crop, overview] = card.querySelectorAll(".frame");
    layers.push([whole, sourceOf(overview)]);
    if (!photo) layers.push([boxOf(card.dataset.crop), sourceOf(crop)]);
  }
  if (photo) layers.push([whole, photo]);
  const kept = [...canvas.querySelectorAll("image")]; // a large photo is not fetched again
  canvas.replaceChildren(
    ...layers.map(([box, href]) => kept.find((each) => each.getAttribute("href") === href) ?? shape("image", box, { href })),
  );
  if (!shown.bare) {
    canvas.append(...entry.gaps.map((box) => shape("rect", box, { class: "gap" })));
    for (const other of cardsOf(shown.input).filter((each) => !card || each.dataset.time === card.dataset.time)) {
      const dismissed = ["rejected", "merged"].includes(other.dataset.review) ? "dismissed" : "";
      const style = `${other === card && !shown.draft ? "current" : ""} ${dismissed}`;
      const margin = 2 * unit(), box = boxOf(other.dataset.box).map((edge, i) => edge + (i < 2 ? -margin : margin));
      canvas.append(shape("rect", box, { class: style, "data-id": other.id }));
    }
  }
  if (shown.draft) canvas.append(shape("rect", shown.draft, { class: "current" }));
}

function describe() {
  const entry = data.inputs[shown.input], card = currentCard();
  const lines = card ? [...card.querySelectorAll("h4, p")].map((line) => line.cloneNode(true)) : [entry.path];
  document.getElementById("caption").replaceChildren(...lines, entry.finished ? " (fully reviewed)" : "");
}

// Source pixels to a pixel of the screen.
const unit = () => Math.max(shown.view[2] / canvas.clientWidth, shown.view[3] / canvas.clientHeight);

function look(view) {
  shown.view = view;
  canvas.setAttribute("viewBox", view.join(" "));
  paint();
}

function zoom(factor, about) {
  const [left, top, width, height] = shown.view, [x, y] = about ?? [left + width / 2, top + height / 2];
  const long = Math.max(width, height), most = 2 * Math.max(...data.inputs[shown.input].size);
  const scale = Math.min(Math.max(1 / factor, 16 / long), most / long);
  look([x + (left - x) * scale, y + (top - y) * scale, width * scale, height * scale]);
}

const pan = (across, down) => look([shown.view[0] + across, shown.view[1] + down, ...shown.view.slice(2)]);
const lookAtWhole = () => look([0, 0, ...data.inputs[shown.input].size]);

function lookAtDefect() {
  if (!currentCard()) return lookAtWhole();
  const [left, top, right, bottom] = boxOf(currentCard().dataset.crop), margin = (right - left) / 4;
  look([left - margin, top - margin, right - left + 2 * margin, bottom - top + 2 * margin]);
}

function show(input, card) {
  Object.assign(shown, { input: +input, id: card?.id, bare: false });
  if (!viewer.open) viewer.showModal();
  describe();
  lookAtDefect();
}

function step(by) {
  const list = cards(), start = list.indexOf(currentCard());
  const next = (by > 0 ? list.slice(start + 1) : list.slice(0, Math.max(start, 0)).reverse()).find((card) => !card.hidden);
  if (next) show(next.dataset.input, next);
  return next;
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const keys = {
  j: () => step(1),
  k: () => step(-1),
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  0: lookAtWhole,
  z: lookAtDefect,
  h: () => ((shown.bare = !shown.bare), paint()),
  Escape: () => viewer.close(),
};
for (const [key, way] of Object.entries(ARROWS)) keys[key] = () => pan(...way.map((each) => 60 * each * unit()));

// The review page puts its own in front of these while a box is being drawn.
let mode = {};

// While this is a list, keys wait in it: the picture or the finding that they are meant for is on its way.
let waitingKeys = null;

function press(key, event) {
  if (event?.repeat && /^[cxufmdnp1-9]$/.test(key)) return;
  if (waitingKeys && key.length === 1) return waitingKeys.push(key);
  const handler = mode[key] ?? keys[key];
  if (handler) (event?.preventDefault(), handler(event));
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, #ask")) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key, card = event.target.closest(".finding");
  if (viewer.open) return press(key, event);
  if (card && ["Enter", " ", "z"].includes(key)) (event.preventDefault(), show(card.dataset.input, card));
  if (key === "j" || key === "k") {
    const list = visibleCards();
    list[Math.max(0, list.indexOf(card) + (key === "j" ? 1 : -1))]?.focus();
  }
});

document.addEventListener("click", (event) => {
  const opener = event.target.closest("[data-input]"), button = event.target.closest("[data-key]");
  if (opener && getSelection().isCollapsed) show(opener.dataset.input, opener.matches(".finding") ? opener : null);
  if (button && event.detail) canvas.focus();
  if (button) press(button.dataset.key);
});
viewer.addEventListener("close", () => currentCard()?.focus());

function pointAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
  return [x, y];
}

const pointers = new Map();
canvas.addEventListener("wheel", (event) => (event.preventDefault(), zoom(event.deltaY < 0 ? 1.25 : 0.8, pointAt(event))));
canvas.addEventListener("pointerdown", (event) => {
  const card = !mode.drag && document.getElementById(event.target.dataset.id);
  if (card) ((shown.id = card.id), describe(), paint());
  pointers.set(event.pointerId, { start: pointAt(event), last: event });
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  const pointer = pointers.get(event.pointerId), other = [...pointers.values()].find((each) => each !== pointer);
  if (!pointer) return;
  const before = pointer.last, apart = (one) => Math.hypot(one.clientX - other.last.clientX, one.clientY - other.last.clientY);
  pointer.last = event;
  if (other) zoom(apart(event) / apart(before) || 1, pointAt(other.last));
  else if (mode.drag) mode.drag(pointer.start, pointAt(event));
  else pan((before.clientX - event.clientX) * unit(), (before.clientY - event.clientY) * unit());
});
for (const name of ["pointerup", "pointercancel"]) {
  canvas.addEventListener(name, (event) => {
    if (pointers.delete(event.pointerId) && name === "pointerup") mode.drop?.();
  });
}

