// Reading goes by the cookie. Acting takes the session's key, which only this origin can get at.

export const root = document.documentElement.dataset.root;

export const key = {
  get: () => localStorage.getItem("roost-key"),
  set: (text) => localStorage.setItem("roost-key", text),
  forget: () => localStorage.removeItem("roost-key"),
};

export async function read(path, query, signal) {
  const response = await fetch(`${root}api/${path}?${new URLSearchParams(query)}`, { signal });
  return content(await checked(response));
}

export async function act(address, body = "{}", method = "POST") {
  return content(await send(address, method, key.get(), body));
}

export async function send(address, method, bearer, body) {
  const headers = { "Content-Type": "application/json" };
  if (bearer) headers.Authorization = `Bearer ${bearer}`;
  return checked(await fetch(address, { method, headers, body }));
}

const content = (response) => response.json().catch(() => ({}));

async function checked(response) {
  if (response.ok) return response;
  const message = (await content(response)).error ?? `the server answered with ${response.status}`;
  throw Object.assign(new Error(message), { status: response.status });
}

// This page's address, below the dashboard's.
export function pageHere() {
  const path = location.pathname.startsWith(root) ? location.pathname.slice(root.length) : "";
  return path + location.search + location.hash;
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
      if ([401, 403, 404].includes(error.status)) return location.reload();
      notice.hidden = false;
    }
  }
}
