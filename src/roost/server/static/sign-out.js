import { act, root, takeTokenFromAddress, token } from "./api.js";

async function signOut() {
  await act(`${root}api/session`, "{}", "DELETE").catch(() => {});
  token.forget();
  location.reload();
}

takeTokenFromAddress();
document.getElementById("sign-out")?.addEventListener("click", signOut);
