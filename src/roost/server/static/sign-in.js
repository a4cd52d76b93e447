import { explain, key, pageHere, root, send, takeTokenFromAddress } from "./api.js";

const form = document.getElementById("sign-in");
const problem = document.getElementById("problem");

async function signIn(text) {
  const token = text.trim().replace(/[^!-~]/g, "?"); // A header can hold nothing else.
  try {
    key.set((await send(`${root}api/session`, "POST", token)).headers.get("Roost-Session-Key"));
    // Without this look, a browser that refuses the cookie would reload for ever.
    if ((await fetch(`${root}api/approvals`)).ok) {
      return form.dataset.page ? location.replace(form.dataset.page) : location.reload();
    }
    problem.textContent = "The browser did not keep the cookie. Allow cookies for this site.";
  } catch (error) {
    problem.textContent = explain(error);
  }
  problem.hidden = false;
}

function tryKnownToken() {
  // Earlier releases kept the token itself in the browser.
  const known = takeTokenFromAddress() ?? localStorage.getItem("roost-token");
  localStorage.removeItem("roost-token");
  if (known) signIn(known);
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(document.getElementById("token").value);
});
addEventListener("hashchange", tryKnownToken);
tryKnownToken();
for (const link of form.querySelectorAll("a.button")) {
  if (!form.dataset.page) link.search = new URLSearchParams({ next: pageHere() });
}
