// The selected part of a log. The browser's selection cannot hold it, as that needs an element for
// every row. So it is kept as two points, and the browser's only shows the part that is drawn.
// A point is {step, line, column}. One without a column takes in its whole row.

import { STEP_HEIGHT } from "./log-rows.js";
import { clamp } from "./log-view.js";

const DRAG_PIXELS = 4; // Less is a click.
const MOST_DRAWN = 400; // A selection of fewer rows is drawn whole, so the browser's menu has it too.

const textOf = (element) => element.querySelector(".text, .title");
const isSame = (one, other) => one.every((each, index) => each === other[index]);

function browserEnds() {
  const { anchorNode, anchorOffset, focusNode, focusOffset } = getSelection();
  return [[anchorNode, anchorOffset], [focusNode, focusOffset]];
}

export class LogSelection {
  #anchor = null;
  #focus = null;
  #seen = browserEnds(); // as it was last read or set
  #drag = null;

  constructor(view) {
    Object.assign(this, { view, rows: view.rows });
    view.alsoDrawn = (first, last) => this.#widen(first, last);
    view.addEventListener("drawing", () => this.#read());
    view.addEventListener("drawn", () => (this.#drag?.hasMoved ? this.#extendToMouse() : this.#show()));
    document.addEventListener("selectionchange", () => this.#read());
    view.list.addEventListener("mousedown", (event) => this.#press(event));
    addEventListener("mousemove", (event) => this.#move(event));
    addEventListener("mouseup", () => this.#release());
  }

  // Its start and end, each with its row's index and a column. Undefined if nothing is selected.
  get range() {
    if (!this.#anchor || !this.#focus) return undefined;
    const ends = [this.#anchor, this.#focus].map(({ step, line, column }) => {
      const index = this.rows.indexOf(step, line);
      return { index, column: this.rows.at(index).line === line ? column : undefined };
    });
    const isBackward = (ends[0].index - ends[1].index || ends[0].column - ends[1].column) > 0;
    const [start, end] = isBackward ? ends.reverse() : ends;
    start.column ??= 0;
    end.column ??= Infinity;
    return start.index === end.index && start.column === end.column ? undefined : { start, end, isBackward };
  }

  selectAll() {
    [this.#anchor, this.#focus] = [0, this.rows.count - 1].map((index) => pointOf(this.rows.at(index)));
    this.#show();
  }

  // By whole rows. Without a selection, it starts at the row `from`.
  extend(from, to) {
    if (!this.range) this.#anchor = pointOf(from);
    this.#focus = pointOf(to);
    this.#show();
  }

  clear() {
    this.#anchor = this.#focus = null;
    getSelection().removeAllRanges();
    this.#seen = browserEnds();
  }

  #widen(first, last) {
    const { start, end } = this.range ?? {};
    const wider = start && [Math.min(first, start.index), Math.max(last, end.index)];
    return wider && wider[1] - wider[0] < MOST_DRAWN ? wider : [first, last];
  }

  // A double or triple click is left to the browser.
  #press(event) {
    const isOurs = event.button === 0 && (event.detail < 2 || event.shiftKey) && !event.ctrlKey;
    if (!isOurs || event.target.closest(".download")) return;
    event.preventDefault();
    this.view.box.focus({ preventScroll: true });
    const [x, y] = [event.clientX, event.clientY];
    const [point, isWhole] = [this.#pointAt(x, y), event.target.matches(".number")];
    if (isWhole) delete point.column;
    const anchor = event.shiftKey && this.#anchor;
    this.clear();
    [this.#anchor, this.#focus] = anchor ? [anchor, point] : [point, null];
    this.#drag = { x, y, isWhole, hasMoved: false };
    this.view.stay();
  }

  #move({ clientX: x, clientY: y, buttons }) {
    const drag = this.#drag;
    if (!drag) return;
    if (!buttons) return this.#release(); // It was let go outside the window.
    if (!drag.hasMoved && Math.hypot(x - drag.x, y - drag.y) < DRAG_PIXELS) return;
    if (!drag.hasMoved) requestAnimationFrame(() => this.#scrollToMouse(drag));
    Object.assign(drag, { x, y, hasMoved: true });
    this.view.draw();
  }

  #release() {
    if (this.#drag?.hasMoved) this.view.draw();
    this.#drag = null;
  }

  #scrollToMouse(drag) {
    if (drag !== this.#drag) return;
    const [x, y] = this.#withinView(drag.x, drag.y);
    if (x !== drag.x || y !== drag.y) this.view.box.scrollBy(drag.x - x, drag.y - y);
    requestAnimationFrame(() => this.#scrollToMouse(drag));
  }

  #extendToMouse() {
    const point = this.#pointAt(...this.#withinView(this.#drag.x, this.#drag.y));
    if (this.#drag.isWhole) delete point.column;
    const isOnOneTitle = !point.line && !this.#anchor.line && point.step === this.#anchor.step;
    this.#focus = isOnOneTitle ? null : point;
    this.#show();
  }

  #withinView(x, y) {
    const { box, pinned } = this.view;
    const { left, top } = box.getBoundingClientRect();
    const highest = Math.max(0, top + (pinned.firstChild ? STEP_HEIGHT : 0));
    const lowest = Math.min(innerHeight, top + box.clientHeight);
    return [clamp(x, left + 1, left + box.clientWidth - 1), clamp(y, highest + 1, lowest - 1)];
  }

  #pointAt(x, y) {
    const { view, rows } = this;
    const index = rows.indexAt(view.top + y - view.box.getBoundingClientRect().top);
    const [row, text] = [rows.at(index), textOf(view.list.children[index - view.first])];
    if (!row.line) return pointOf(row);
    const { left, right, bottom } = text.getBoundingClientRect();
    if (x > right || y > bottom) return pointOf(row, Infinity);
    const [node, offset] = caretAt(Math.max(x, left + 1), y);
    return pointOf(row, text.contains(node) ? columnOf(text, node, offset) : 0);
  }

  // Takes over what the browser has selected by itself, as on a double click or a long press.
  #read() {
    const [ends, seen] = [browserEnds(), this.#seen];
    const hasMoved = ends.map((end, index) => !isSame(end, seen[index]));
    this.#seen = ends;
    if (this.#drag || !hasMoved.includes(true)) return;
    if (this.rows.count && getSelection().containsNode(this.view.spacer)) return this.selectAll();
    if (hasMoved[0]) this.#anchor = this.#pointIn(...ends[0]);
    if (hasMoved[1]) this.#focus = this.#pointIn(...ends[1]);
  }

  #pointIn(node, offset) {
    const { view } = this;
    if (!view.list.contains(node)) return null;
    const isElement = node instanceof Element;
    const element = node === view.list ? node.children[offset] : (isElement ? node : node.parentNode).closest(".step, .line");
    return element ? pointOf(view.rowUnder(element), columnOf(textOf(element), node, offset)) : null;
  }

  #show() {
    const { start, end, isBackward } = this.range ?? {};
    if (start) {
      const ends = [this.#placeOf(start), this.#placeOf(end)];
      if (isBackward) ends.reverse();
      if (!isSame(ends.flat(), browserEnds().flat())) getSelection().setBaseAndExtent(...ends.flat());
    } else if (this.#drag) {
      getSelection().removeAllRanges();
    }
    this.#seen = browserEnds();
  }

  // The node and offset of a point, or the edge of the rows that are drawn.
  #placeOf({ index, column }) {
    const { list, first } = this.view;
    const element = list.children[index - first];
    if (!element) return [list, index < first ? 0 : list.children.length];
    const text = textOf(element);
    const nodes = document.createTreeWalker(text, NodeFilter.SHOW_TEXT);
    let place = [text, 0];
    while (nodes.nextNode()) {
      const { length } = nodes.currentNode;
      place = [nodes.currentNode, Math.min(column, length)];
      if ((column -= length) <= 0) break;
    }
    return place;
  }
}

const pointOf = ({ section, line }, column) => ({ step: section.step, line, column });

function caretAt(x, y) {
  const position = document.caretPositionFromPoint?.(x, y);
  if (position) return [position.offsetNode, position.offset];
  const range = document.caretRangeFromPoint?.(x, y); // Safari's, and Chrome's before 128
  return [range?.startContainer ?? null, range?.startOffset];
}

// Infinity at the end, so that a line which is cut short is copied whole.
function columnOf(text, node, offset) {
  const before = new Range();
  before.setStart(text, 0);
  before.setEnd(node, offset);
  const { length } = before.toString();
  return length && length >= text.textContent.length ? Infinity : length;
}
