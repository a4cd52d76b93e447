// Buttons that act. One with `data-done` says that text; any other starts a run, and goes there.

import { act, explain, root } from "./api.js";
import { refresh } from "./live.js";

let toastTimer;
let starter = null; // the button whose run is being started, or whose run's page is loading

export function toast(text) {
  const box = Object.assign(document.getElementById("toast"), { hidden: false, textContent: text });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), 4000 + 50 * text.length);
}

export async function press(button, address, body, complain = toast) {
  if (starter || button.ariaBusy === "true") return;
  if (button.dataset.confirm && !confirm(button.dataset.confirm)) return;
  const done = button.dataset.done;
  button.ariaBusy = "true";
  if (!done) starter = button;
  try {
    const result = await act(address, body);
    if (!done) return location.assign(`${root}runs/${encodeURIComponent(result.id)}`);
    toast(result.message ?? done);
    await refresh().catch(() => {}); // The action is done, and the next update tries again.
  } catch (error) {
    if (error.status === 401) location.reload();
    else complain(explain(error));
  }
  release(button);
}

function release(button) {
  button.ariaBusy = null;
  if (button === starter) starter = null;
}

document.getElementById("main").addEventListener("click", (event) => {
  const button = event.target.closest("button[data-post]");
  if (button) press(button, button.dataset.post, button.dataset.body);
});
// Back may bring the page back as it was left.
addEventListener("pageshow", (event) => event.persisted && starter && release(starter));
