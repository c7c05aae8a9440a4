// An inspector's keys. Each is answered at once, from what the page shows: no key waits for the server.
const askForm = document.getElementById("ask");
let classesShown = [];

// Makes an edit on the picture in view. `named` are the ids of the findings that it is about.
function edit(action, ...named) {
  const before = named.map((id) => document.getElementById(idOf(id))).map((card) => card && hooks.state(card));
  const step = { action, input: shown.input, findings: named, before };
  action.id = crypto.randomUUID();
  action.path = data.inputs[shown.input].path;
  if (action.action === "draw") step.findings = [(shown.id = action.id)];
  act(action, step);
  showClasses();
  redraw();
  say(`Last action: ${stepText(step)}. U undoes it.`);
}

const editFinding = (action, finding, more) => edit({ action, finding, ...more }, finding);

// Undo and redo go to where the step was made.
function retrace(action, step) {
  if (!step) return say(`There is nothing to ${action}.`);
  act({ action, of: step.action.id, id: crypto.randomUUID() }, step);
  if (step.input !== null) show(step.input, cardsOf(step.input).find((card) => card.id === idOf(step.findings[0])));
  say(`${action === "undo" ? "Undone" : "Done again"}: ${stepText(step)}.`);
}

// While a box, a class or a text is being chosen, only these `handlers` and the keys that move the view work.
function enter(message, handlers, style = "") {
  mode = { Escape: leave, otherKey: () => say(message), ...handlers };
  viewer.className = style;
  say(message);
}

function leave() {
  [mode, shown.draft, viewer.className, askForm.hidden] = [null, null, "", true];
  canvas.focus();
  say("");
  paint();
}

// Returns a handler that leaves the mode, and then calls `use`.
const leaving = (use) => (value) => (leave(), use(value));

function ask(question, { value = "", list = "", maxLength }, use) {
  const field = askForm.querySelector("input");
  enter("", { field });
  askForm.querySelector("span").textContent = question;
  askForm.onsubmit = (event) => (event.preventDefault(), leaving(use)(field.value.toWellFormed().trim()));
  askForm.hidden = false;
  field.setAttribute("list", list);
  Object.assign(field, { value, maxLength }).focus();
}

// Each class has a button, and the first nine have number keys.
const classKeys = (use) => Object.fromEntries(classNames().map((name, i) => [i + 1, () => use(name)]));

function showClasses() {
  const names = classNames(), make = (tag, properties) => Object.assign(document.createElement(tag), properties);
  if (names.join("\n") === classesShown.join("\n")) return;
  const buttons = names.map((name, i) => {
    const button = make("button");
    button.dataset.key = i + 1;
    button.append(i < 9 ? make("kbd", { textContent: i + 1 }) : "", ` ${name}`);
    return button;
  });
  document.getElementById("class-keys").replaceChildren(...buttons);
  document.getElementById("classes").replaceChildren(...names.map((name) => new Option(name, name)));
  const filterable = [...tools.elements.class.options].map((option) => option.value);
  tools.elements.class.append(...names.filter((name) => !filterable.includes(name)).map((name) => new Option(name, name)));
  classesShown.forEach((_, i) => delete keys[i + 1]);
  names.forEach((name, i) => (keys[i + 1] = allowed(onFinding((finding) => editFinding("relabel", finding, { name })))));
  classesShown = names;
}

function chooseClass(use) {
  const typeName = () => ask("Class", { list: "classes", maxLength: 200 }, (name) => name && use(name));
  const handlers = { ...classKeys(leaving(use)), l: typeName };
  enter("Which class? Press its number or its button. For another, press L and type it.", handlers, "choosing-class");
}

function chooseBox(start, use, handlers = {}) {
  let dragged = false;
  const set = (box) => ((shown.draft = box), paint());
  const done = () => leaving(use)(shown.draft.map(Math.round));
  const nudge = (way) => (event) => {
    const by = way.map((each) => each * Math.max(1, Math.round(6 * unit())));
    const box = shown.draft.map((edge, i) => edge + (event.shiftKey && i < 2 ? 0 : by[i % 2]));
    if (box[2] > box[0] && box[3] > box[1]) set(box);
  };
  const drag = (a, b) => {
    dragged = Math.min(Math.abs(a[0] - b[0]), Math.abs(a[1] - b[1])) > 2 * unit();
    set([Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])]);
  };
  const arrows = Object.fromEntries(Object.entries(ARROWS).map(([key, way]) => [key, nudge(way)]));
  const message = "Drag a box. Or move this one with the arrows, size it with Shift and the arrows, and press Enter.";
  enter(message, { ...arrows, ...handlers, drag, drop: () => dragged && done(), Enter: done }, "drawing");
  set(start);
}

// The class may be chosen before the box is done, or after it.
function draw() {
  const [left, top, width, height] = shown.view;
  const middle = [left + 0.45 * width, top + 0.45 * height, left + 0.55 * width, top + 0.55 * height];
  let chosen;
  const withBox = (box) => {
    const save = (name) => edit({ action: "draw", box, name });
    if (chosen) return save(chosen);
    chooseClass(save);
    shown.draft = box;
    paint();
  };
  chooseBox(middle, withBox, classKeys((name) => say(`The class is ${(chosen = name)}. Drag its box, or press Enter.`)));
}

function merge(finding) {
  const others = () => cardsOf(shown.input).filter((card) => card.id !== idOf(finding) && hooks.state(card) !== "merged");
  if (!others().length) return say("This picture has no other finding to merge it with.");
  const cycle = (by) => () => choose(others().at((others().indexOf(currentCard()) + by) % others().length));
  const done = leaving(() => edit({ action: "merge", finding, into: shown.id }, finding, shown.id));
  enter("Merge it into the yellow one? J and K, or a click on its outline, choose another. M merges.", {
    j: cycle(1),
    k: cycle(-1),
    m: done,
    Enter: done,
    Escape: leaving(() => choose(document.getElementById(idOf(finding)))),
    pick: (card) => others().includes(card) && choose(card),
  });
  lookAtWhole();
  cycle(1)();
}

function comment() {
  // What is typed next is meant as text, so it must not reach the other keys.
  if (!currentCard()) return enter("No finding is chosen to comment on. Press Enter or Esc.", { Enter: leave });
  const finding = shown.id, was = commentOf(currentCard());
  const save = (text) => text !== was && editFinding("comment", finding, { text, was });
  ask("Comment", { value: was, maxLength: 10000 }, save);
}

// A picture's findings come one after the other, and then all of it, to be searched for what was missed.
const judge = (action) => (finding) => {
  editFinding(action, finding);
  const message = document.getElementById("message").textContent;
  const next = cardsOf(shown.input).find((card) => isOpen(card) && !card.hidden);
  if (next) show(shown.input, next);
  else if (data.inputs[shown.input].video || hooks.finished(shown.input)) step(1);
  else lookAtWhole();
  say(message);
};

// It stays on the picture, so that a second F can only mean this one.
function finish() {
  const finished = !hooks.finished(shown.input), open = cardsOf(shown.input).find(isOpen);
  if (finished && open) return (show(shown.input, open), say(`Confirm or reject ${open.id} first.`));
  edit({ action: "finish", finished });
  const next = pictureBeside(1) === undefined ? "This is the last picture." : "N goes to the next picture.";
  say(finished ? `${progressText()} ${next}` : "This picture is no longer marked as fully reviewed.");
}

const allowed = (handler) => () => (mustReload ? say("Reload the page first.") : handler());
const onFinding = (handler) => () => (currentCard() ? handler(shown.id) : say("No finding is chosen. D draws one."));
const onPhoto = (handler) => () => {
  const usable = !data.inputs[shown.input].video && !missing.has(hooks.photo(shown.input));
  return usable ? handler() : say("That can be done only on a photo that can be shown.");
};

const edits = {
  c: onFinding(judge("confirm")),
  x: onFinding(judge("reject")),
  b: onFinding((finding) => editFinding("reset", finding)),
  l: onFinding((finding) => chooseClass((name) => editFinding("relabel", finding, { name }))),
  r: onFinding((finding) => chooseBox(hooks.box(currentCard()), (box) => editFinding("resize", finding, { box }))),
  m: onFinding(merge),
  t: comment,
  d: onPhoto(draw),
  f: onPhoto(finish),
  u: () => retrace("undo", steps().done.at(-1)),
  y: () => retrace("redo", steps().undone.at(-1)),
};
for (const [key, handler] of Object.entries(edits)) keys[key] = allowed(handler);
Object.assign(keys, { n: () => turn(1), p: () => turn(-1) });
viewer.addEventListener("close", () => viewer.open || (mode && leave()));
showClasses();
sync();
