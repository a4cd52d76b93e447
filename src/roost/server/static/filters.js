// A page's filters. The address holds them, so each can be linked to, and Back leads to the last.

import { explain } from "./api.js";
import { toast } from "./buttons.js";
import { refresh } from "./live.js";

const PAUSE_MILLISECONDS = 1500;
const filters = document.getElementById("filters");
let typing = null; // what is being typed into a field, which takes one step of the history
let shown = location.search;

export function addressOf(form) {
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  return query.size ? `${form.action}?${query}` : form.action;
}

function show() {
  shown = location.search;
  refresh().catch((error) => toast(explain(error)));
}

function continuesTyping(field) {
  if (field !== typing?.field || Date.now() - typing.time > PAUSE_MILLISECONDS) return false;
  return field.type === "date" || field.value.startsWith(typing.text) || typing.text.startsWith(field.value);
}

function filter(event) {
  event.preventDefault();
  const address = addressOf(filters);
  const field = event.target;
  if (continuesTyping(field)) history.replaceState(null, "", address);
  else if (address !== location.href) history.pushState(null, "", address);
  typing = field.matches("input") ? { field, text: field.value, time: Date.now() } : null;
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
