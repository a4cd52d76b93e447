// The header's ways in and out.

import { act, explain, key, pageHere, root, takeTokenFromAddress } from "./api.js";
import { toast } from "./buttons.js";

async function signOut() {
  try {
    await act(`${root}api/session`, "{}", "DELETE");
  } catch (error) {
    if (error.status !== 401) return toast(`You are still signed in. ${explain(error)}`);
  }
  key.forget();
  location.reload();
}

function aimSignIn() {
  link.search = new URLSearchParams({ next: pageHere() });
}

const link = document.getElementById("go-sign-in");
const token = takeTokenFromAddress();
if (link) aimSignIn();
if (link && token) location.replace(`${link.href}#${new URLSearchParams({ token })}`);
link?.addEventListener("click", aimSignIn);
document.getElementById("sign-out")?.addEventListener("click", signOut);
