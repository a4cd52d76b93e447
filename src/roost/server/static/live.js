// Brings <main> up to date in place, so that focus, scrolling and open details stay as they are.

const main = document.querySelector("main");
let newest = 0;

export const isLive = () => Boolean(main.dataset.live);

export async function refresh() {
  const turn = ++newest;
  const response = await fetch(location.pathname + location.search);
  if (!response.ok) throw Object.assign(new Error(), { status: response.status });
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  if (turn === newest) {
    document.title = page.title;
    update(main, page.querySelector("main"));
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

// A node is moved only if another has passed it, since a move takes its focus and scroll position.
function updateChildren(parent, fresh) {
  const wanted = [...fresh.childNodes];
  const tags = new Map(wanted.map((child) => [child.id, child.nodeName]));
  const kept = new Map();
  for (const child of [...parent.children]) {
    if (child.id && tags.get(child.id) === child.nodeName) kept.set(child.id, child);
    else if (child.id) child.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    const isAlike = next && !next.id && next.nodeName === child.nodeName;
    const match = child.id ? kept.get(child.id) : isAlike && next;
    kept.delete(child.id);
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
