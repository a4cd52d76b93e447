// A page's filters. The address holds them, so each can be linked to, and Back leads to the last.

import { explain } from "./api.js";
import { toast } from "./buttons.js";
import { refresh } from "./live.js";

const PAUSE_MILLISECONDS = 1500;
const filters = document.getElementById("filters");
let typing = null; // the search that is being typed, which takes one step of the history
let shown = location.search;

export function addressOf(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  return query.size ? `${form.action}?${query}` : form.action;
}

function show() {
  shown = location.search;
  refresh().catch((error) => toast(explain(error)));
}

function continuesTyping(text) {
  if (!typing || Date.now() - typing.time > PAUSE_MILLISECONDS) return false;
  return text.startsWith(typing.text) || typing.text.startsWith(text);
}

function filter(event) {
  event.preventDefault();
  const address = addressOf(filters);
  const text = event.target.type === "search" ? event.target.value : null;
  if (text !== null && continuesTyping(text)) history.replaceState(null, "", address);
  else if (address !== location.href) history.pushState(null, "", address);
  typing = text === null ? null : { text, time: Date.now() };
  show();
}

// Once reset, the fields follow what the server draws.
function followHistory() {
  if (location.search === shown) return;
  typing = null;
  filters.reset();
  show();
}

if (filters) {
  filters.addEventListener("input", filter);
  filters.addEventListener("submit", filter);
  addEventListener("popstate", followHistory);
}
