// Reading goes by the cookie. Acting takes the token, which only pages of this origin can get at.

export const root = document.documentElement.dataset.root;

export const token = {
  get: () => localStorage.getItem("roost-token"),
  set: (text) => localStorage.setItem("roost-token", text),
  forget: () => localStorage.removeItem("roost-token"),
};

export async function read(path, query, signal) {
  return answer(await fetch(`${root}api/${path}?${new URLSearchParams(query)}`, { signal }));
}

export async function act(address, body = "{}", method = "POST") {
  const headers = { "Content-Type": "application/json" };
  if (token.get()) headers.Authorization = `Bearer ${token.get()}`;
  return answer(await fetch(address, { method, headers, body }));
}

async function answer(response) {
  const content = await response.json().catch(() => ({}));
  if (!response.ok) {
    const message = content.error ?? `the server answered with ${response.status}`;
    throw Object.assign(new Error(message), { status: response.status });
  }
  return content;
}

export function explain(error) {
  if (!error.status) return "The server cannot be reached.";
  return error.message.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1));
}

// A sign-in link has the token after "#", which browsers send to no server or proxy.
export function takeTokenFromAddress() {
  const given = new URLSearchParams(location.hash.slice(1)).get("token");
  if (given) history.replaceState(null, "", location.pathname + location.search);
  return given;
}

// Calls `work` again and again while the tab is in view, until it returns false.
export async function repeat(milliseconds, work) {
  const notice = document.getElementById("offline");
  for (let goesOn = true; goesOn; ) {
    await new Promise((resolve) => setTimeout(resolve, milliseconds));
    if (document.hidden) continue;
    try {
      goesOn = await work();
      notice.hidden = true;
    } catch (error) {
      if (error.status === 401 || error.status === 404) return location.reload();
      notice.hidden = false;
    }
  }
}
