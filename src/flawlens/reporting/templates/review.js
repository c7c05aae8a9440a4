// An inspector's decisions. Each goes to the server in turn, and the page shows what the server has saved.
shown.photo = (input) => (data.inputs[input].video ? null : `photo/${input}`);
let saving = Promise.resolve(), unsaved = 0, failure = "", stale = [];

function send(action, then, input = shown.input) {
  const moves = action.action === "finish" || action.action === "draw";
  if (moves) waitingKeys = [];
  unsaved += 1;
  say("Saving…");
  saving = saving.then(async () => {
    try {
      const body = JSON.stringify({ ...action, path: data.inputs[input].path });
      const response = await fetch(`decide/${data.inspection}`, { method: "POST", body }).catch(() => null);
      if (!response) throw new Error("The server has stopped. Start `flawlens review` again.");
      if (!response.ok) throw new Error(await response.text());
      const changes = await response.json(), added = update(changes);
      stale = changes.out_of_date;
      then?.(added);
    } catch (error) {
      failure ||= `Not saved: ${action.action} ${action.finding ?? ""}. ${error.message}`;
    }
    unsaved -= 1;
    const done = stale.length ? `Saved, but not in ${stale.join(" or ")}. Is it open in another program?` : "Saved.";
    if (!unsaved && (failure || !mode.Escape)) say(failure || done);
    const typed = moves ? waitingKeys : [], saved = !failure;
    if (!unsaved) failure = "";
    if (moves) waitingKeys = null;
    if (saved) for (const key of typed) press(key);
  });
}

// Cards keep their places, so that the next one is still the next. Returns a card that is new.
function update(changes) {
  const fresh = document.createElement("template"), old = new Set(cardsOf(changes.input));
  const list = document.getElementById("cards");
  let added;
  fresh.innerHTML = changes.cards;
  for (const card of cards(fresh.content)) {
    const before = document.getElementById(card.id);
    old.delete(before);
    if (before) before.replaceWith(card);
    else list.querySelector(".batch:last-child").append((added = card));
  }
  for (const card of old) card.remove();
  data.inputs[changes.input] = changes.entry;
  document.getElementById("verdict").innerHTML = changes.verdict;
  document.getElementById(`input-${changes.input}`).outerHTML = changes.listed;
  filter();
  if (viewer.open) (describe(), paint());
  return added;
}

function ask(question, value, list) {
  const dialog = document.getElementById("ask"), input = dialog.querySelector("input");
  dialog.querySelector("span").textContent = question;
  input.setAttribute("list", list ?? "");
  input.value = value;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => resolve(dialog.returnValue ? input.value : null), { once: true });
  });
}

function enter(message, handlers) {
  const blocked = Object.fromEntries([..."cxlrmtudfnpjk"].map((key) => [key, () => say(message)]));
  mode = { ...blocked, Escape: leave, ...handlers };
  canvas.classList.toggle("drawing", "drag" in mode);
  say(message);
}

function leave() {
  [mode, shown.draft] = [{}, null];
  canvas.classList.remove("drawing");
  say("");
  if (viewer.open) paint();
}

// A number picks one of the first nine classes, and L asks for any name.
function chooseClass(use) {
  const done = (name) => (leave(), name?.trim() && use(name));
  const numbered = data.classes.slice(0, 9);
  enter(`Which class? ${numbered.map((name, i) => `${i + 1}: ${name}`).join(", ")}. L: type a name.`, {
    ...Object.fromEntries(numbered.map((name, i) => [i + 1, () => done(name)])),
    l: async () => done(await ask("Class", "", "classes")),
  });
}

function chooseBox(start, use) {
  let dragged = false;
  const set = (box) => ((shown.draft = box), paint());
  const done = () => ((box) => (leave(), use(box)))(shown.draft.map(Math.round));
  const nudge = (way) => (event) => {
    const by = way.map((each) => each * Math.max(1, Math.round(6 * unit())));
    const box = shown.draft.map((edge, i) => edge + (event.shiftKey && i < 2 ? 0 : by[i % 2]));
    if (box[2] > box[0] && box[3] > box[1]) set(box);
  };
  enter("Drag a box. Or move this one with the arrows, size it with Shift and the arrows, and press Enter.", {
    ...Object.fromEntries(Object.entries(ARROWS).map(([key, way]) => [key, nudge(way)])),
    drag: (a, b) => {
      dragged = Math.min(Math.abs(a[0] - b[0]), Math.abs(a[1] - b[1])) > 2 * unit();
      set([Math.min(a[0], b[0]), Math.min(a[1], b[1]), Math.max(a[0], b[0]), Math.max(a[1], b[1])]);
    },
    drop: () => dragged && done(),
    Enter: done,
  });
  set(start);
}

// A picture's findings come one after the other, and then all of it, to be searched for what was missed.
function goOn() {
  const next = cardsOf(shown.input).find((card) => card.dataset.review === "open" && !card.hidden && !judged.has(card.id));
  const entry = data.inputs[shown.input];
  if (next) show(shown.input, next);
  else if (entry.video || entry.finished) step(1);
  else lookAtWhole();
}

const judged = new Set();
const judge = (action) => (finding) => {
  judged.add(finding);
  send({ action, finding }, () => judged.delete(finding));
  goOn();
};

function turn(by) {
  const showable = (place) => data.inputs[place].size[0] && (!data.inputs[place].video || cardsOf(place).length);
  const beyond = Object.keys(data.inputs).map(Number).filter((place) => (place - shown.input) * by > 0);
  const place = (by > 0 ? beyond : beyond.reverse()).find(showable);
  if (place === undefined) {
    shown.id = null;
    return (describe(), paint(), say("There is no further picture."));
  }
  const own = cardsOf(place);
  show(place, own.find((card) => card.dataset.review === "open") ?? own[0]);
}

function merge(finding) {
  const others = cardsOf(shown.input).filter((card) => card.id !== finding && card.dataset.review !== "merged");
  if (!others.length) return say("This picture has no other finding to merge it with.");
  const cycle = (by) => () => {
    shown.id = others.at((others.indexOf(currentCard()) + by) % others.length).id;
    (describe(), lookAtWhole());
  };
  const done = () => (leave(), send({ action: "merge", finding, into: shown.id }));
  enter(`Merge ${finding} into the yellow one? J and K, or a click on its outline, choose another. M merges.`, {
    j: cycle(1),
    k: cycle(-1),
    m: done,
    Enter: done,
  });
  cycle(1)();
}

const onFinding = {
  c: judge("confirm"),
  x: judge("reject"),
  u: (finding) => send({ action: "undo", finding }),
  l: (finding) => chooseClass((name) => send({ action: "relabel", finding, name })),
  r: (finding) => chooseBox(boxOf(currentCard().dataset.box), (box) => send({ action: "resize", finding, box })),
  m: merge,
  t: async (finding) => {
    const text = await ask(`Comment on ${finding}`, currentCard().querySelector("q")?.textContent ?? "");
    if (text !== null) send({ action: "comment", finding, text });
  },
};
data.classes.slice(0, 9).forEach((name, i) => (onFinding[i + 1] = (finding) => send({ action: "relabel", finding, name })));
for (const [key, handler] of Object.entries(onFinding)) {
  keys[key] = () => (currentCard() ? handler(shown.id) : say("No finding is chosen. D draws one."));
}
Object.assign(keys, {
  n: () => turn(1),
  p: () => turn(-1),
  d: () => {
    const [left, top, width, height] = shown.view, input = shown.input;
    const select = (card) => card && input === shown.input && ((shown.id = card.id), describe(), paint());
    const middle = [left + 0.45 * width, top + 0.45 * height, left + 0.55 * width, top + 0.55 * height];
    chooseBox(middle, (box) => (chooseClass((name) => send({ action: "draw", box, name }, select)), (shown.draft = box), paint()));
  },
  f: () => {
    const finished = !data.inputs[shown.input].finished, input = shown.input;
    send({ action: "finish", finished }, () => finished && viewer.open && input === shown.input && !mode.Escape && turn(1));
  },
});
viewer.addEventListener("close", leave);
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());
