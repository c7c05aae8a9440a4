// Posts the chosen picture, and shows the answer to the latest request only.
"use strict";
const form = document.forms[0], result = document.getElementById("result"), json = document.querySelector("pre");
let request = new AbortController();

function clear() {
  request.abort();
  request = new AbortController();
  result.replaceChildren();
  json.hidden = true;
}

// For what is no result of an inspection. `kind` is a class of .verdict.
function announce(kind, heading, text) {
  const element = (tag, properties) => Object.assign(document.createElement(tag), properties);
  const box = element("div", { className: `verdict ${kind}` });
  box.append(element("h2", { textContent: heading }), element("p", { textContent: text }));
  result.replaceChildren(box);
}

form.elements.file.addEventListener("change", clear);
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  clear();
  const { signal } = request, token = document.getElementById("token");
  const headers = { Prefer: "preview", ...(token && { Authorization: `Bearer ${token.value}` }) };
  announce("waiting", "Inspecting…", form.elements.file.files[0].name);
  try {
    const response = await fetch("inspect", { method: "POST", headers, body: new FormData(form), signal });
    const { preview, ...answer } = await response.json();
    signal.throwIfAborted();
    if (preview) result.innerHTML = preview;
    else announce("check", "? Not inspected", answer.detail);
    json.textContent = `${response.status}\n${JSON.stringify(answer, null, 1)}`;
    json.hidden = false;
  } catch (error) {
    if (!signal.aborted) announce("check", "? Not inspected", `The service gave no answer: ${error.message}`);
  }
});
