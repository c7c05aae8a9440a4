// The list of pictures: its filter, and going from one picture to the next.
const pictureTools = document.getElementById("picture-tools");
const pictureRows = () => [...document.getElementById("pictures").children];
const placeOf = (row) => +row.firstElementChild.dataset.input;
const isOpen = (card) => hooks.state(card) === "open";

function filterPictures() {
  const { name, status, progress } = Object.fromEntries(new FormData(pictureTools)), rows = pictureRows();
  const allowed = progress === "finished" ? ["finished", "question"] : [progress];
  for (const row of rows) {
    row.hidden = !(
      (!status || row.dataset.status === status) &&
      (!progress || allowed.includes(row.dataset.progress)) &&
      row.firstElementChild.textContent.toLowerCase().includes(name.trim().toLowerCase())
    );
  }
  document.getElementById("picture-count").value = `${rows.filter((row) => !row.hidden).length} of ${rows.length} shown`;
}

// At its first finding that is still to be decided, or else at its first.
function showPicture(input) {
  openViewer();
  const own = cardsOf(input).filter((card) => !card.hidden);
  show(input, own.find(isOpen) ?? own[0]);
}

// The next picture of the list, or with `by` -1 the previous one.
function pictureBeside(by) {
  const beyond = pictureRows().filter((row) => !row.hidden).map(placeOf).filter((place) => (place - shown.input) * by > 0);
  return beyond.at(by > 0 ? 0 : -1);
}

function progressText() {
  const photos = pictureRows().map(placeOf).filter((place) => !data.inputs[place].video);
  const finished = photos.filter(hooks.finished).length;
  return finished < photos.length ? `${finished} of ${photos.length} photos are fully reviewed.` : "All photos are fully reviewed.";
}

function turn(by) {
  const place = pictureBeside(by);
  if (place !== undefined) return showPicture(place);
  choose(null); // a key that was meant for the next picture must not decide on this one
  say(`This is the ${by > 0 ? "last" : "first"} picture. ${progressText()}`);
}

hooks.photo = (input, card) => (data.inputs[input].video && card ? null : `photo/${data.inspection}/${input}`);
hooks.whyMissing = async (address) => {
  const response = await fetch(address).catch(() => null);
  return !response ? "The server has stopped." : response.ok ? "Close it, and open it again." : response.text();
};
pictureTools.addEventListener("submit", (event) => event.preventDefault());
pictureTools.addEventListener("input", filterPictures);
addEventListener("pageshow", filterPictures);
document.getElementById("pictures").addEventListener("click", (event) => {
  if (event.target.dataset.input) showPicture(+event.target.dataset.input);
});

