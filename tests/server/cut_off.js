// Lists the texts and controls that reach past the window, their card, or a box that clips them.
// What matches `mayScroll` may have more beside it, which the reader can scroll to.
(mayScroll) => {
  const faults = new Set();
  const width = document.documentElement.clientWidth;
  const nameOf = (element) => [element.localName, ...element.classList].join(".") + (element.id && `#${element.id}`);

  function cutter(element, box) {
    for (let outer = element; outer !== document.body; outer = outer.parentElement) {
      const { overflowX, overflowY, display } = getComputedStyle(outer);
      const edges = outer.getBoundingClientRect();
      if (display === "contents" || display === "inline") continue;
      if (outer.matches(mayScroll) && ["auto", "scroll"].includes(overflowX)) return cutter(outer.parentElement, edges);
      if (edges.width <= 1 && overflowX !== "visible") return null; // for screen readers only
      const isBeside = box.left < edges.left - 1 || box.right > edges.right + 1;
      if (isBeside && (overflowX !== "visible" || outer.matches(".card, button, .button"))) return nameOf(outer);
      if (overflowY === "hidden" && box.top > edges.bottom - 4) return nameOf(outer);
    }
    return box.left < -1 || box.right > width + 1 ? "the window" : null;
  }

  function check(element, boxes, text) {
    if (!element.checkVisibility({ visibilityProperty: true })) return;
    if (text && element.closest("select, textarea, .log-pinned")) return; // The last repeats a step's name.
    for (const box of boxes) {
      const by = box.width && cutter(text ? element : element.parentElement, box);
      if (by) faults.add(`${nameOf(element)} "${text.slice(0, 20)}" is cut off by ${by}`);
    }
  }

  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const range = new Range();
  while (texts.nextNode()) {
    const text = texts.currentNode.data.trim();
    range.selectNodeContents(texts.currentNode);
    if (text) check(texts.currentNode.parentElement, range.getClientRects(), text);
  }
  for (const element of document.querySelectorAll("button, input, select, textarea, svg, circle, .card")) {
    check(element, [element.getBoundingClientRect()], "");
  }
  if (document.documentElement.scrollWidth > width) faults.add("the page scrolls sideways");
  return [...faults];
};
