// What every page does: buttons that act, filters, the dispatch form, the theme, live updates.

import { act, explain, repeat, root } from "./api.js";
import { isLive, refresh } from "./live.js";
import { obeyShortcut } from "./shortcuts.js";

const on = (id, type, listener) => document.getElementById(id)?.addEventListener(type, listener);
let toastTimer;

export function toast(text) {
  const box = Object.assign(document.getElementById("toast"), { hidden: false, textContent: text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), 4000 + 50 * text.length);
}

// Without a `data-done` to say, the action started a run, and that is where the user goes.
async function press(button, address, body, complain) {
  if (button.ariaBusy === "true") return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  button.ariaBusy = "true";
  try {
    const result = await act(address, body);
    if (button.dataset.done) {
      toast(result.message ?? button.dataset.done);
      await refresh().catch(() => {}); // The action is done, and the next update tries again.
    } else {
      location.assign(`${root}runs/${encodeURIComponent(result.id)}`);
    }
  } catch (error) {
    if (error.status === 401) location.reload();
    else complain(explain(error));
  }
  button.ariaBusy = null;
}

function dispatch(event) {
  event.preventDefault();
  const form = event.target;
  const valueOf = (field) => (field.type === "checkbox" ? String(field.checked) : field.value);
  const fields = [...form.querySelectorAll("[data-input]")];
  const body = JSON.stringify({
    repository: form.dataset.repository,
    workflow: form.dataset.workflow,
    ref: document.getElementById("ref")?.value ?? "",
    inputs: Object.fromEntries(fields.map((field) => [field.dataset.input, valueOf(field)])),
  });
  press(form.querySelector("button"), `${root}api/dispatch`, body, (text) => {
    Object.assign(document.getElementById("problem"), { hidden: false, textContent: text });
  });
}

function filter(event) {
  event.preventDefault();
  const form = event.currentTarget;
  const query = new URLSearchParams([...new FormData(form)].filter(([, value]) => value));
  history.replaceState(null, "", query.size ? `${form.action}?${query}` : form.action);
  refresh().catch((error) => toast(explain(error)));
}

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  if (theme === system) localStorage.removeItem("roost-theme");
  else localStorage.setItem("roost-theme", theme);
}

on("main", "click", (event) => {
  const button = event.target.closest("button[data-post]");
  if (button) press(button, button.dataset.post, button.dataset.body, toast);
});
on("dispatch", "submit", dispatch);
on("filters", "input", filter);
on("filters", "submit", filter);
on("theme", "click", switchTheme);
on("show-keys", "click", () => document.getElementById("keys").showModal());
addEventListener("keydown", obeyShortcut);
document.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest" });
if (isLive()) repeat(2000, () => refresh().then(isLive));
