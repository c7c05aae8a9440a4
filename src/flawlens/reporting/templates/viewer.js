// The picture at any zoom, with its boxes. The SVG's units are pixels of the source.
const viewer = document.getElementById("viewer");
const canvas = viewer.querySelector("svg");
// `id` is the chosen finding's. `last` is that of the last one chosen, from which J and K go on.
const shown = { input: null, id: null, last: null, view: null, bare: false, draft: null };
const missing = new Map(); // why each picture could not be loaded, by its address
const boxOf = (text) => text.split(" ").map(Number);
const say = (text) => (document.getElementById("message").textContent = text);

// The review page replaces these.
const hooks = {
  state: (card) => card.dataset.review,
  box: (card) => boxOf(card.dataset.box),
  finished: (input) => data.inputs[input].finished,
  photo: () => null,
  whyMissing: async () => "Keep this page beside its folder of pictures.",
  opening: () => {},
  closed: () => {},
};
const exists = (card) => Boolean(card) && hooks.state(card) !== "absent";
const currentCard = () => [document.getElementById(shown.id)].find(exists);

// The ids of all cards in their order, of those that the filter shows, and of those of each input.
// Searching a large page takes too long to do at each key, so this is made when the viewer opens.
let index;

function makeIndex() {
  index = { all: [], visible: [], byInput: {} };
  cards().forEach(addToIndex);
}

function addToIndex({ id, hidden, dataset }) {
  index.all.push(id);
  if (!hidden) index.visible.push(id);
  (index.byInput[dataset.input] ??= []).push(id);
}

const cardsOf = (input) => (index.byInput[input] ?? []).map((id) => document.getElementById(id)).filter(exists);

function shape(tag, [left, top, right, bottom], attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  const all = { x: left, y: top, width: right - left, height: bottom - top, preserveAspectRatio: "none", ...attributes };
  for (const [name, value] of Object.entries(all)) element.setAttribute(name, value);
  return element;
}

function sourceOf(frame) {
  return frame.querySelector("img")?.src ?? getComputedStyle(frame.querySelector("[role=img]") ?? frame).backgroundImage.slice(5, -2);
}

// The pictures to show, each as [box, address], the sharpest last.
function layers() {
  const card = currentCard(), whole = [0, 0, ...data.inputs[shown.input].size], photo = hooks.photo(shown.input, card);
  const [crop, overview] = card?.querySelectorAll(".frame") ?? [], all = [];
  if (overview) all.push([whole, sourceOf(overview)]);
  if (crop && "sharper" in crop.dataset && (!photo || missing.has(photo))) all.push([boxOf(card.dataset.crop), sourceOf(crop)]);
  if (photo) all.push([whole, photo]);
  return all;
}

function image(box, href) {
  const element = shape("image", box, { href });
  element.addEventListener("error", async () => {
    missing.set(href, await hooks.whyMissing(href));
    redraw();
  });
  return element;
}

// The outlines of the picture's findings; in a video, of those in the chosen frame.
function outlines() {
  const entry = data.inputs[shown.input], chosen = currentCard(), margin = 2 * unit();
  const inView = cardsOf(shown.input).filter((card) => !entry.video || card.dataset.time === chosen?.dataset.time);
  return inView.map((card) => {
    const styles = {
      current: card === chosen && !shown.draft,
      dismissed: ["rejected", "merged"].includes(hooks.state(card)),
      filtered: card.hidden && card !== chosen,
    };
    const box = hooks.box(card).map((edge, i) => edge + (i < 2 ? -margin : margin));
    return shape("rect", box, { class: Object.keys(styles).filter((name) => styles[name]).join(" "), "data-id": card.id });
  });
}

function paint() {
  const loadable = layers().filter(([, href]) => !missing.has(href));
  const kept = [...canvas.querySelectorAll("image")]; // a large photo is not fetched again
  const shapes = loadable.map(([box, href]) => kept.find((each) => each.getAttribute("href") === href) ?? image(box, href));
  if (loadable.length && !shown.bare) {
    shapes.push(...data.inputs[shown.input].gaps.map((box) => shape("rect", box, { class: "gap" })), ...outlines());
  }
  if (shown.draft) shapes.push(shape("rect", shown.draft, { class: "current" }));
  canvas.replaceChildren(...shapes);
}

function describe() {
  const card = currentCard(), place = index.visible.indexOf(shown.id) + 1;
  const line = (textContent, className = "") => Object.assign(document.createElement("p"), { textContent, className });
  const lines = card ? [...card.querySelectorAll("h4, p")].map((each) => each.cloneNode(true)) : [line(data.inputs[shown.input].path)];
  if (card) lines.unshift(line(place ? `${place} of ${index.visible.length}` : "Not in the filter", "place"));
  if (hooks.finished(shown.input)) lines.push(line("fully reviewed", "badge"));
  const reason = layers().map(([, href]) => missing.get(href)).findLast(Boolean);
  if (reason) lines.push(line(`The picture cannot be shown. ${reason}`, "warning"));
  document.getElementById("caption").replaceChildren(...lines);
}

const redraw = () => (describe(), paint());

function choose(card) {
  Object.assign(shown, { id: card?.id, last: card?.id ?? shown.last });
  redraw();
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

function openViewer() {
  if (viewer.open) return;
  makeIndex();
  missing.clear(); // a file may be back
  hooks.opening();
  viewer.showModal();
}

function show(input, card) {
  openViewer();
  Object.assign(shown, { input: +input, id: card?.id, last: card?.id ?? shown.last, bare: false });
  say("");
  describe();
  lookAtDefect();
}

function step(by) {
  const list = index.all, start = list.indexOf(shown.last);
  const beyond = by > 0 ? list.slice(start + 1) : list.slice(0, Math.max(start, 0)).reverse();
  const isShown = (card) => exists(card) && !card.hidden;
  const next = document.getElementById(beyond.find((id) => isShown(document.getElementById(id))));
  if (next) show(next.dataset.input, next);
  else say(`There is no ${by > 0 ? "further" : "earlier"} finding.`);
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const viewKeys = {
  "+": () => zoom(1.5),
  "=": () => zoom(1.5),
  "-": () => zoom(1 / 1.5),
  0: lookAtWhole,
  z: lookAtDefect,
  h: () => ((shown.bare = !shown.bare), paint()),
};
for (const [key, way] of Object.entries(ARROWS)) viewKeys[key] = () => pan(...way.map((each) => 60 * each * unit()));
const keys = { j: () => step(1), k: () => step(-1), Escape: () => viewer.close() };

// While the review page asks for something, such as a box, this has its handlers, and `keys` are off.
let mode = null;

function press(key, event) {
  const handler = (mode ?? keys)[key] ?? viewKeys[key];
  if (!handler) return mode?.otherKey();
  event?.preventDefault();
  if (!event?.repeat || key in viewKeys || key === "j" || key === "k") handler(event);
}

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const key = event.key.length === 1 ? event.key.toLowerCase() : event.key, card = event.target.closest(".finding");
  if (event.target.closest("button") && ["Enter", " "].includes(key)) return;
  if (mode?.field && key !== "Escape") return key.length === 1 && mode.field.focus(); // also after a click elsewhere
  if (viewer.open) return press(key, event);
  if (event.target.closest("input, select")) return;
  if (card && ["Enter", " ", "z"].includes(key)) (event.preventDefault(), show(card.dataset.input, card));
  if (key === "j" || key === "k") {
    const list = visibleCards();
    list[Math.max(0, list.indexOf(card) + (key === "j" ? 1 : -1))]?.focus();
  }
});

document.addEventListener("click", (event) => {
  const card = event.target.closest(".finding"), button = event.target.closest("[data-key]");
  if (card && getSelection().isCollapsed) show(card.dataset.input, card);
  if (button && event.detail) canvas.focus();
  if (button) press(button.dataset.key);
});
viewer.addEventListener("close", () => {
  if (viewer.open) return; // again, since this event comes late
  hooks.closed();
  currentCard()?.focus();
});

function pointAt(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(canvas.getScreenCTM().inverse());
  return [x, y];
}

// A click on an outline chooses its finding, unless the filter hides it. A drag or a pinch chooses nothing.
const CLICK_SLACK = 5; // pixels of the screen that a pointer may move
const pointers = new Map();
const distance = (one, other) => Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY);

function pick(id) {
  const card = document.getElementById(id);
  if (card && mode) mode.pick?.(card);
  else if (card && !card.hidden) choose(card);
}

canvas.addEventListener("wheel", (event) => (event.preventDefault(), zoom(event.deltaY < 0 ? 1.25 : 0.8, pointAt(event))));
canvas.addEventListener("pointerdown", (event) => {
  pointers.set(event.pointerId, { start: pointAt(event), first: event, last: event, clicked: event.target.dataset.id });
  if (pointers.size > 1) for (const pointer of pointers.values()) pointer.clicked = null;
  canvas.setPointerCapture(event.pointerId);
});
canvas.addEventListener("pointermove", (event) => {
  const pointer = pointers.get(event.pointerId), other = [...pointers.values()].find((each) => each !== pointer);
  if (!pointer) return;
  const before = pointer.last;
  pointer.last = event;
  if (distance(event, pointer.first) > CLICK_SLACK) pointer.clicked = null;
  if (other) zoom(distance(event, other.last) / distance(before, other.last) || 1, pointAt(other.last));
  else if (mode?.drag) mode.drag(pointer.start, pointAt(event));
  else pan((before.clientX - event.clientX) * unit(), (before.clientY - event.clientY) * unit());
});
canvas.addEventListener("pointerup", (event) => {
  const pointer = pointers.get(event.pointerId);
  if (!pointers.delete(event.pointerId)) return;
  if (pointer.clicked) pick(pointer.clicked);
  mode?.drop?.();
});
canvas.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));

