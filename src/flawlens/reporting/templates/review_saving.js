// Saving behind the keys. An action waits in `pending` until the server has it, and may be sent any number of times.
// The cards show what the server has saved. What a pending action will do is looked up, and never written into them.
//
// A step is an edit that can be undone: { action, input, findings: their ids, before: their verdicts }.
const POLL_MS = 1000, MOST_SENT = 50;
const sign = document.getElementById("saving");
const pending = []; // each is { action, step }. The step of an undo or a redo is the one that it is about
const refused = []; // each is { action, step, reason }
const drawnIds = new Map(); // a drawn finding has the id of its action until the server has numbered it
const standIns = []; // cards for findings that the server has yet to send
let saved = data.history, files = {}, failure = "", mustReload = false;
let syncing = false, pollTimer, verdictLength = saved.length;

const idOf = (name) => drawnIds.get(name) ?? name;

function act(action, step) {
  pending.push({ action, step });
  addStandIns(step);
  showSign();
  sync();
}

// The steps that can be undone and redone, the next one last.
function steps() {
  const done = [...saved.done], undone = [...saved.undone];
  for (const { action, step } of pending) {
    if (action.action === "undo") undone.push(done.pop());
    else if (action.action === "redo") done.push(undone.pop());
    else (done.push(step), undone.splice(0));
  }
  return { done, undone };
}

// The last that `read(step, isUndo, place)` says of a pending action on this card, at `place` among its findings.
function lastPending(card, read) {
  for (const { action, step } of pending.toReversed()) {
    const place = step.findings.map(idOf).indexOf(card.id);
    const value = place < 0 ? undefined : read(step, action.action === "undo", place);
    if (value !== undefined) return value;
  }
}

function pendingState({ action, findings, before }, isUndo, place) {
  const after = data.verdictsAfter[action.action];
  if (!after) return undefined;
  if (isUndo) return action.action === "draw" ? "absent" : (before[place] ?? "open");
  return after[place] ?? (findings[place].startsWith("F-") ? "open" : "absent");
}

hooks.state = (card) => lastPending(card, pendingState) ?? card.dataset.review;
hooks.box = (card) => lastPending(card, ({ action }, isUndo) => action.box && (isUndo ? null : action.box)) ?? boxOf(card.dataset.box);
hooks.finished = (input) => {
  const last = pending.findLast(({ step }) => step.input === input && step.action.action === "finish");
  return last ? last.step.action.finished !== (last.action.action === "undo") : data.inputs[input].finished;
};
const commentOf = (card) =>
  lastPending(card, ({ action }, isUndo) => (isUndo ? action.was : action.text)) ?? card.querySelector("q")?.textContent ?? "";

function classNames() {
  const names = [...saved.classes], plain = (name) => name.toLowerCase().split(/\s+/).join(" ").trim();
  for (const { action } of pending) {
    if (action.name && !names.map(plain).includes(plain(action.name))) names.push(action.name);
  }
  return names;
}

// A finding that the server has yet to send, such as one just drawn, can be chosen and commented on meanwhile.
function addStandIns({ action, input, findings }) {
  for (const id of findings.map(idOf).filter((each) => each && !document.getElementById(each))) {
    const card = Object.assign(document.createElement("article"), { id, className: "finding" });
    const box = action.box ?? [0, 0, ...data.inputs[input].size];
    Object.assign(card.dataset, { input, review: "absent", time: "None", box: box.join(" "), crop: box.join(" ") });
    card.appendChild(document.createElement("h4")).append(`${action.name ?? id}: not saved yet`);
    addCard(card);
    standIns.push(card);
  }
}

function addCard(card) {
  document.getElementById("cards").lastElementChild.append(card);
  if (viewer.open) addToIndex(card);
}

function removeCard(card) {
  card.remove();
  const lists = viewer.open ? [index.all, index.visible, index.byInput[card.dataset.input]] : [];
  for (const list of lists.filter((each) => each.includes(card.id))) list.splice(list.indexOf(card.id), 1);
}

async function sync() {
  if (syncing) return;
  clearTimeout(pollTimer);
  syncing = true;
  const actions = pending.slice(0, MOST_SENT).map((each) => each.action);
  const answer = await send(actions);
  syncing = false;
  if (answer) {
    for (const each of pending.splice(0, actions.length)) {
      const reason = answer.refusals[each.action.id];
      if (reason) refused.push({ ...each, reason });
    }
    mustReload ||= Boolean(answer.reload);
    if (answer.history) update(answer);
  }
  showSign();
  if (answer && pending.length) sync();
  else pollTimer = setTimeout(sync, POLL_MS);
}

// The server's answer. Without one, `failure` says why, and the actions are sent again.
async function send(actions) {
  try {
    const body = JSON.stringify({ inspection: data.inspection, length: saved.length, actions });
    const response = await fetch("sync", { method: "POST", body }), text = await response.text();
    failure = response.ok || response.status === 400 ? "" : text;
    if (response.status === 400) return { refusals: Object.fromEntries(actions.map(({ id }) => [id, text])) };
    return response.ok ? JSON.parse(text) : null;
  } catch {
    failure = "The server has stopped. Start `flawlens review` again, and open its new address.";
    return null;
  }
}

function update(answer) {
  [saved, files] = [answer.history, answer.files];
  const hadStandIns = standIns.length > 0;
  standIns.splice(0).forEach(removeCard);
  for (const [action, id] of Object.entries(answer.drawn)) drawnIds.set(action, id);
  [shown.id, shown.last] = [idOf(shown.id), idOf(shown.last)];
  answer.inputs.forEach(updateInput);
  for (const { step } of pending) addStandIns(step);
  showClasses();
  if (!viewer.open) updateLists();
  else if (hadStandIns || answer.inputs.some(({ place }) => place === shown.input)) redraw();
}

// Cards and rows keep their places, so that the next one is still the next.
function updateInput({ place, entry, listed, cards: html, gone }) {
  data.inputs[place] = entry;
  for (const element of parsed(html + listed)) {
    const old = document.getElementById(element.id), focused = old === document.activeElement;
    element.hidden = Boolean(old?.hidden);
    if (old) old.replaceWith(element);
    else addCard(element);
    if (focused) element.focus();
  }
  gone.map((id) => document.getElementById(id)).filter(Boolean).forEach(removeCard);
}

function parsed(html) {
  return [...Object.assign(document.createElement("template"), { innerHTML: html }).content.children];
}

// The counts and the filters take time in a large review, so they wait until the viewer is closed.
async function updateLists() {
  if (verdictLength === saved.length) return;
  verdictLength = saved.length;
  const focused = document.activeElement;
  applyTools();
  filterPictures();
  focused?.focus();
  const response = await fetch("verdict").catch(() => null);
  if (response?.ok) document.getElementById("verdict").innerHTML = await response.text();
}

function stepText({ action, findings, input }) {
  const [finding, other] = findings.map((each) => (/^[FR]-/.test(idOf(each)) ? idOf(each) : "a finding"));
  const picture = data.inputs[input]?.path ?? "a picture that is not in this inspection";
  const texts = {
    confirm: `confirm ${finding}`,
    reject: `reject ${finding}`,
    reset: `set ${finding} back to the model`,
    relabel: `relabel ${finding} as ${action.name}`,
    resize: `resize ${finding}`,
    merge: `merge ${finding} into ${other}`,
    comment: `comment “${action.text}” on ${finding}`,
    draw: `draw ${action.name} on ${picture}`,
    finish: action.finished ? `finish ${picture}` : `take back the finish of ${picture}`,
  };
  return texts[action.action];
}

function showSign() {
  const lost = [...refused, ...(failure ? pending : [])], count = refused.length + pending.length;
  const notes = [failure, mustReload && "This folder has changed, or has been inspected again. Reload the page."];
  let [state, title] = ["saved", "Saved."];
  if (count) [state, title] = [lost.length ? "failed" : "saving", `Not saved${lost.length ? "" : " yet"}: ${count}.`];
  else if (files.outOfDate && files.fault) [state, title] = ["failed", `Saved, but not in ${files.fault}`];
  else if (failure || mustReload) state = "failed";
  else if (files.outOfDate) notes.push("The report and the tables follow in a moment.");

  const lines = lost.map(({ action, step, reason }) => `${action.of ? `${action.action}: ` : ""}${stepText(step)}. ${reason ?? ""}`);
  const list = sign.querySelector("ol");
  sign.dataset.state = state;
  setText(sign.querySelector("b"), title);
  setText(sign.querySelector("span"), notes.filter(Boolean).join(" "));
  if (list.textContent !== lines.join("")) {
    list.replaceChildren(...lines.map((textContent) => Object.assign(document.createElement("li"), { textContent })));
  }
  sign.querySelector("button").hidden = !refused.length;
}

// Text that is set again would lose its selection, and a screen reader would say it again.
function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

sign.querySelector("button").addEventListener("click", () => (refused.splice(0), showSign(), canvas.focus()));
function coverPage(covered) {
  (covered ? viewer : document.body).append(sign);
  document.querySelector("main").classList.toggle("covered", covered);
}

hooks.opening = () => coverPage(true);
hooks.closed = () => (coverPage(false), updateLists());
addEventListener("focus", sync);
addEventListener("beforeunload", (event) => {
  const typing = !document.getElementById("ask").hidden && document.querySelector("#ask input").value;
  if (pending.length || refused.length || typing) event.preventDefault();
});

