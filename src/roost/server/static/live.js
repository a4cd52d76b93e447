// Brings <main> up to date in place, so that focus, scrolling and open details stay as they are.

const main = document.querySelector("main");
let newest = 0;

export const isLive = () => Boolean(main.dataset.live);
export const pause = main.dataset.live === "slowly" ? 15_000 : 2000; // in milliseconds

export async function refresh() {
  const turn = ++newest;
  const response = await fetch(location.pathname + location.search);
  if (!response.ok) throw Object.assign(new Error(), { status: response.status });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn === newest) {
    document.title = page.title;
    const focused = document.activeElement;
    update(main, page.querySelector("main"));
    if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // It was moved.
  }
}

function update(node, fresh) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== fresh.nodeValue) node.nodeValue = fresh.nodeValue;
  } else if (!node.hasAttribute("data-keep") && !node.isEqualNode(fresh)) {
    const choice = fresh.value;
    updateAttributes(node, fresh);
    updateChildren(node, fresh);
    if (node.nodeName === "SELECT") node.value = choice; // Its options may have shifted.
  }
}

function updateAttributes(node, fresh) {
  for (const name of node.getAttributeNames()) {
    const isOurs = name === "open" || name === "aria-busy";
    if (!isOurs && !fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

// Each child's key, by which it is found again among others: its id, or for a row its first link.
function keysOf(parent) {
  const [keys, uses] = [new Map(), new Map()];
  for (const child of parent.children) {
    const name = child.id || (child.matches("li, tr") && child.querySelector("a")?.getAttribute("href"));
    if (!name) continue;
    uses.set(name, (uses.get(name) ?? 0) + 1);
    keys.set(child, `${child.nodeName} ${uses.get(name)} ${name}`);
  }
  return keys;
}

// A node is moved only if another has passed it, since a move takes its scroll position.
function updateChildren(parent, fresh) {
  const [keys, freshKeys] = [keysOf(parent), keysOf(fresh)];
  const staying = new Set(freshKeys.values());
  const kept = new Map();
  for (const [child, key] of keys) {
    if (staying.has(key)) kept.set(key, child);
    else child.remove();
  }
  let next = parent.firstChild;
  for (const child of [...fresh.childNodes]) {
    const isAlike = next && !keys.has(next) && next.nodeName === child.nodeName;
    const match = freshKeys.has(child) ? kept.get(freshKeys.get(child)) : isAlike && next;
    if (match?.isConnected) {
      removeUpTo(next, match);
      next = match.nextSibling;
    } else {
      parent.insertBefore(match || child, next);
    }
    if (match) update(match, child);
  }
  removeUpTo(next, null);
}

function removeUpTo(node, last) {
  while (node && node !== last) {
    const following = node.nextSibling;
    node.remove();
    node = following;
  }
}
