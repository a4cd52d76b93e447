// Keys that work on every page.

let afterG = false;

export function isTyping(event) {
  const inField = event.target.closest("input, select, textarea, dialog");
  return Boolean(inField) || event.ctrlKey || event.metaKey || event.altKey;
}

function moveFocus(step) {
  const items = [...document.querySelectorAll("[data-item]")];
  const here = document.activeElement.matches("[data-item]")
    ? document.activeElement
    : document.querySelector("[data-item][aria-current]");
  items[Math.max(0, items.indexOf(here) + step)]?.focus();
}

const KEYS = {
  "/": () => document.querySelector("input[type=search]")?.select(),
  "?": () => document.getElementById("keys").showModal(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
};

export function obeyShortcut(event) {
  if (event.defaultPrevented || isTyping(event)) return;
  const links = [...document.querySelectorAll("[data-go]")];
  const section = afterG && links.find((link) => link.dataset.go === event.key);
  afterG = !afterG && event.key === "g";
  if (section) {
    section.click();
  } else if (KEYS[event.key]) {
    event.preventDefault();
    KEYS[event.key]();
  }
}
