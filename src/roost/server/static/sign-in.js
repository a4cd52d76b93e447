import { act, explain, root, takeTokenFromAddress, token } from "./api.js";

const problem = document.getElementById("problem");

async function signIn(text) {
  token.set(text.trim().replace(/[^!-~]/g, "?")); // A header can hold nothing else.
  try {
    await act(`${root}api/session`);
    // Without this look, a browser that refuses the cookie would reload for ever.
    if ((await fetch(`${root}api/runs?limit=1`)).ok) return location.reload();
    problem.textContent = "The browser did not keep the cookie. Allow cookies for this site.";
  } catch (error) {
    if (error.status === 401) token.forget();
    problem.textContent = explain(error);
  }
  problem.hidden = false;
}

function tryKnownToken() {
  const known = takeTokenFromAddress() ?? token.get();
  if (known) signIn(known);
}

document.getElementById("sign-in").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn(document.getElementById("token").value);
});
addEventListener("hashchange", tryKnownToken);
tryKnownToken();
