// Scrolls through rows, of which only those in view exist as elements.
// Rows come, go and change height. So the view keeps an aim, such as "this row at that height", and
// works out its position from that at each drawing.

import { drawLine, drawStep, timeTaken } from "./log-drawing.js";
import { STEP_HEIGHT } from "./log-rows.js";

// Browsers cap an element's height. Past this, a pixel of the scroll bar stands for several.
const TALLEST = 8_000_000;
const MARGIN = 600; // drawn beyond each edge
const END_PADDING = 8;
const MOST_PASSES = 4; // Measuring wrapped lines may bring others into view.

export const keyOf = (step, line) => (line ? `step:${step}:${line}` : `step:${step}`);
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));

// Its events are "drawing", before it changes any element, and "drawn".
export class LogView extends EventTarget {
  query = "";
  showsTimes = false;
  isFollowing = false;
  marked = { cursor: "", linked: "", found: "" }; // the key of the row that has each class
  alsoDrawn = (first, last) => [first, last]; // may widen the range of rows to draw
  top = 0; // in the rows' own pixels
  first = 0; // the index of the first row that is drawn
  #aim = () => 0;
  #left = { scrollTop: 0, clientHeight: 0 }; // as the last drawing left the box
  #shownMatch = null;
  #drawn = new Map();
  #rowOf = new WeakMap();

  constructor(box, rows, lines, addressOf) {
    super();
    Object.assign(this, { box, rows, lines, addressOf });
    [this.spacer, this.list, this.pinned] = ["height", "rows", "pinned"].map((part) =>
      box.querySelector(`.log-${part}`),
    );
    box.addEventListener("scroll", () => box.scrollTop !== this.#left.scrollTop && this.draw());
    new ResizeObserver(() => this.draw()).observe(box);
  }

  get #end() {
    return Math.max(0, this.rows.height + END_PADDING - this.box.clientHeight);
  }

  get #scale() {
    return Math.max(1, this.#end / (TALLEST - this.box.clientHeight));
  }

  get #wraps() {
    return this.box.classList.contains("wraps");
  }

  rowUnder(target) {
    return this.#rowOf.get(target.closest(".step, .line"));
  }

  // Keeps to the newest lines of that section, or else of the last open one that is running.
  follow(step) {
    this.#setAim(() => this.#newest(step), true);
    this.draw();
  }

  // Keeps to what is in view now.
  stay() {
    this.#holdView(this.top);
    this.draw();
  }

  // Keeps the row in view, and as near as can be to `y` pixels from the top.
  keepInView({ section, line }, y) {
    this.#setAim(() => {
      const row = this.rows.find(section.step, line);
      const [least, most] = this.#topsThatShow(row);
      return clamp(row.top - y, least, most);
    });
    this.draw();
  }

  bringIntoView(row, centred) {
    const [least, most] = this.#topsThatShow(row);
    const nearest = clamp(this.top, least, most);
    const middle = row.line ? (least + most) / 2 : most;
    this.keepInView(row, row.top - (centred && nearest !== this.top ? middle : nearest));
  }

  #topsThatShow({ top, height, line }) {
    const most = top - (line ? STEP_HEIGHT : 0); // clear of the pinned step
    return [Math.min(most, top + height + END_PADDING - this.box.clientHeight), most];
  }

  // What comes after the section, such as many ranks, gets at most half of the view.
  #newest(step) {
    const { rows } = this;
    step ??= rows.sections.findLast((section) => !section.ended && rows.isOpen({ section }))?.step;
    return step ? Math.min(this.#end, rows.bottomOf(step) - this.box.clientHeight / 2) : this.#end;
  }

  #setAim(aim, isFollowing = false) {
    this.#left.scrollTop = this.box.scrollTop;
    [this.#aim, this.isFollowing] = [aim, isFollowing];
  }

  #hold({ section, line }, y) {
    this.#setAim(() => this.rows.find(section.step, line).top - y);
  }

  // It holds on to an open rank if one is in view, since the step's log above that goes on growing.
  #holdView(top) {
    const { rows } = this;
    if (!rows.count) return this.#setAim(() => 0);
    let row = rows.at(rows.indexAt(top));
    const isOpenRank = (section) => !section.status && rows.isOpen({ section });
    if (!isOpenRank(row.section)) {
      const titles = rows.sections.filter(isOpenRank).map(({ step }) => rows.find(step, 0));
      row = titles.find((title) => title.top > top && title.top < top + this.box.clientHeight) ?? row;
    }
    this.#hold(row, row.top - top);
  }

  #noteScrolling() {
    const { scrollTop, clientHeight } = this.box;
    // A box that changes its height may scroll by itself.
    if (scrollTop === this.#left.scrollTop || clientHeight !== this.#left.clientHeight) return;
    const top = scrollTop * this.#scale + clamp(this.#aim(), 0, this.#end) - this.top;
    const hasReachedEnd = scrollTop > this.#left.scrollTop && top >= this.#end - 4 * this.#scale;
    if (hasReachedEnd && this.#newest() === this.#end) this.#setAim(() => this.#newest(), true);
    else this.#holdView(top);
  }

  draw() {
    const { rows, box } = this;
    this.dispatchEvent(new Event("drawing"));
    if (rows.count) {
      this.#noteScrolling();
      const longest = rows.sections.reduce((most, each) => Math.max(most, each.lines), 999);
      box.style.setProperty("--digits", String(longest).length);
      for (let pass = 1; pass <= MOST_PASSES; pass++) {
        this.#scroll();
        this.#drawRows();
        if (!this.#measure()) break;
      }
      this.#left = { scrollTop: box.scrollTop, clientHeight: box.clientHeight };
      box.setAttribute("aria-activedescendant", this.#drawn.has(this.marked.cursor) ? this.marked.cursor : "");
    }
    this.dispatchEvent(new Event("drawn"));
    this.#showMatch();
  }

  #scroll() {
    this.spacer.style.height = `${Math.min(TALLEST, this.rows.height + END_PADDING)}px`;
    this.top = clamp(this.#aim(), 0, this.#end);
    // Setting it needlessly would cut a smooth scroll short.
    if (Math.abs(this.box.scrollTop - this.top / this.#scale) >= 1) this.box.scrollTop = this.top / this.#scale;
  }

  #drawRows() {
    const { rows, box } = this;
    const inView = [this.top - MARGIN, this.top + box.clientHeight + MARGIN].map((y) => rows.indexAt(y));
    const [first, last] = this.alsoDrawn(...inView);
    const before = this.#drawn;
    [this.#drawn, this.first] = [new Map(), first];
    const elements = [];
    for (let index = first; index <= last; index++) {
      const row = rows.at(index);
      const id = keyOf(row.section.step, row.line);
      elements.push(Object.assign(this.#element(row, id, before), { id, role: "treeitem" }));
    }
    setChildren(this.list, elements);
    this.list.style.top = `${box.scrollTop + rows.at(first).top - this.top}px`;
    const { section, line, top } = rows.at(rows.indexAt(this.top));
    const isInside = line || (top < this.top && rows.isOpen({ section }));
    setChildren(this.pinned, isInside ? [this.#element({ section, line: 0 }, "pinned", before)] : []);
    this.pinned.querySelector("a")?.setAttribute("tabindex", "-1"); // It is hidden from screen readers.
  }

  // Returns whether any row's height is news.
  #measure() {
    if (!this.#wraps) return this.rows.forgetHeights();
    const elements = [...this.list.children];
    return this.rows.setHeights(elements.map((element) => [this.#rowOf.get(element), element.offsetHeight]));
  }

  // A match may be far along its line, and is there to find only once that line has arrived.
  #showMatch() {
    const { box, list } = this;
    const [match, identity] = [list.querySelector(".found mark"), this.marked.found + this.query];
    if (!match || identity === this.#shownMatch) return;
    this.#shownMatch = identity;
    const [place, line] = [match, match.closest(".line")].map((each) => each.getBoundingClientRect());
    const right = place.right - line.left;
    box.scrollLeft = right < box.clientWidth ? 0 : right - box.clientWidth / 2;
    if (line.height > box.clientHeight / 2) {
      this.#hold(this.rowUnder(match), box.clientHeight / 2 - (place.top - line.top));
      this.draw();
    }
  }

  // An element is kept while it would look the same.
  #element(row, key, before) {
    const { section, line, group } = row;
    const content = line ? this.lines.get(section, line) : undefined;
    const looks = JSON.stringify(
      line ? [content, this.query, this.showsTimes] : [section.step, section.status, !section.lines],
    );
    const kept = before.get(key)?.looks === looks && before.get(key).element;
    const element = kept || (line ? drawLine(row, content, this) : drawStep(section, this.addressOf(section.step)));
    if (!line) element.querySelector(".taken").textContent = timeTaken(section);
    element.ariaLevel = line ? (group?.start < line ? 3 : 2) : 1;
    element.ariaExpanded = this.rows.isOpen(row) ?? null;
    for (const [name, marked] of Object.entries(this.marked)) element.classList.toggle(name, marked === key);
    this.#drawn.set(key, { element, looks });
    this.#rowOf.set(element, row);
    return element;
  }
}

function setChildren(parent, wanted) {
  const stays = new Set(wanted);
  for (const child of [...parent.children]) if (!stays.has(child)) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}
