// The form that starts a workflow. It follows the branch or tag, whose inputs may be others.

import { explain, root } from "./api.js";
import { press, toast } from "./buttons.js";
import { addressOf } from "./filters.js";
import { refresh } from "./live.js";

const form = document.getElementById("dispatch");
const ref = document.getElementById("ref");
const typed = new Map(); // by the field's id
let seen = null; // the form's contents before the user went to choose a ref

const fields = () => [...form.querySelectorAll("[data-input]")];
const valueOf = (field) => (field.type === "checkbox" ? String(field.checked) : field.value);
const offers = (list, value) => [...list.options].some((option) => option.value === value);
// The attribute is what the server drew the form for.
const isStale = () => Boolean(ref) && ref.value.trim() !== ref.defaultValue;

function complain(text) {
  const box = Object.assign(document.getElementById("problem"), { hidden: false, textContent: text });
  box.scrollIntoView({ block: "nearest" });
}

function putBack(field, value) {
  if (field.type === "checkbox") field.checked = value === "true";
  else if (!field.options || offers(field, value)) field.value = value;
}

// What the form would send, as text that can be compared.
const contents = () => JSON.stringify(fields().map((field) => [field.id, valueOf(field)]));

async function showRef() {
  history.replaceState(null, "", addressOf(form));
  try {
    await refresh();
  } catch (error) {
    if (error.status === 401) location.reload();
    else complain(explain(error));
  }
  for (const field of fields()) {
    if (typed.has(field.id)) putBack(field, typed.get(field.id));
  }
}

async function dispatch(event) {
  event.preventDefault();
  const isChoosingRef = isStale() || document.activeElement === ref;
  if (isStale()) await showRef();
  const button = form.querySelector("button");
  if (!button || isStale()) return;
  if (isChoosingRef && contents() !== seen) {
    seen = contents();
    return toast("This branch or tag has other inputs. Check them, and then run it.");
  }
  if (!form.reportValidity()) return;
  const inputs = Object.fromEntries(fields().map((field) => [field.dataset.input, valueOf(field)]));
  const body = { ...Object.fromEntries(new FormData(form)), ref: ref?.defaultValue ?? "", inputs };
  press(button, `${root}api/dispatch`, JSON.stringify(body), complain);
}

form?.addEventListener("submit", dispatch);
form?.addEventListener("input", ({ target }) => {
  if (target !== ref) typed.set(target.id, valueOf(target));
  else if (offers(ref.list, ref.value)) showRef();
});
ref?.addEventListener("focus", () => form.querySelector("button") && (seen = contents()));
ref?.addEventListener("change", () => isStale() && showRef());
