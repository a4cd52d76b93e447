// A job's log: following it, moving in it, searching it, copying from it and linking to its lines.

import { explain, read, repeat, root } from "./api.js";
import { toast } from "./buttons.js";
import { selectedText } from "./log-copying.js";
import { Lines } from "./log-lines.js";
import { LINE_HEIGHT, Rows } from "./log-rows.js";
import { LogSearch } from "./log-search.js";
import { LogSelection } from "./log-selection.js";
import { clamp, keyOf, LogView } from "./log-view.js";
import { isTyping } from "./shortcuts.js";

const byId = (id) => document.getElementById(id);
const box = byId("log");
const field = byId("find").querySelector("input");
const { run, job, attempt } = box.dataset;
const ask = (path, query, signal) => read(`runs/${run}/${path}`, { job, attempt, ...query }, signal);
const address = (path, query) => `${root}api/runs/${run}/${path}?${new URLSearchParams({ job, attempt, ...query })}`;
const rows = new Rows();
const lines = new Lines((query) => ask("log/lines", query), () => view.draw());
const view = new LogView(box, rows, lines, (step) => address("log/text", { step }));
const selection = new LogSelection(view);
let cursor = null;
let outline = null;
let search = null;
let searchTimer = 0;

// A button whose state the browser remembers.
function addSwitch(id, [off, on], byDefault, apply) {
  const set = (isOn) => {
    byId(id).ariaPressed = String(isOn);
    apply(isOn);
    view.draw();
  };
  set((localStorage.getItem(`roost-${id}`) ?? (byDefault ? on : off)) === on);
  byId(id).addEventListener("click", () => {
    const isOn = byId(id).ariaPressed !== "true";
    localStorage.setItem(`roost-${id}`, isOn ? on : off);
    set(isOn);
  });
}

const cursorIndex = () => (cursor ? rows.indexOf(cursor.step, cursor.line) : rows.indexAt(view.top));
const isRunningRank = (section) => !section.status && !section.ended;

function setCursor({ section, line }) {
  cursor = { step: section.step, line };
  view.marked.cursor = keyOf(section.step, line);
}

function moveTo(index, centred = false) {
  const row = rows.at(clamp(index, 0, rows.count - 1));
  setCursor(row);
  view.bringIntoView(row, centred);
}

function goTo(step, line, mark) {
  if (!rows.reveal(step, line)) return;
  view.marked[mark] = keyOf(step, line);
  moveTo(rows.indexOf(step, line), true);
}

// Returns whether the address has a link. An annotation that was stored without its line gives
// texts to look for instead, the best first.
async function goToLink() {
  const [, step, line, texts] = location.hash.match(/^#step:([^:?]+)(?::(-?\d+))?(\?.*)?$/) ?? [];
  if (!step) return false;
  goTo(step, Number(line ?? 0), "linked");
  for (const q of new URLSearchParams(texts).getAll("q")) {
    const { matches } = await ask("log/search", { q, within: `${step}:1` }).catch(() => ({}));
    if (!matches?.length) continue;
    goTo(step, matches[0].line, "linked");
    break;
  }
  return true;
}

function link({ section, line }) {
  history.replaceState(null, "", `#${keyOf(section.step, line)}`);
  goToLink();
}

function setOpen(row, open) {
  const { section, line } = row;
  rows.setOpen(row, open);
  moveTo(rows.indexOf(section.step, line));
  if (open && !line && !section.status) showRank(section);
}

// A rank's title tends to be at the foot of the view, with no room for its lines.
function showRank(section) {
  const title = rows.find(section.step, 0);
  const room = box.clientHeight - (rows.bottomOf(section.step) - title.top) - LINE_HEIGHT;
  if (room > 0 && isRunningRank(section)) view.follow(section.step);
  else view.keepInView(title, clamp(room, 0, title.top - view.top));
}

function closeAround(row) {
  const { section, line, group } = row;
  const parent = { section, line: group?.start < line ? group.start : 0 };
  setOpen(rows.isOpen(row) ? row : parent, false);
}

// From within a running rank's log, that is the end to follow.
function followEnd() {
  if (!rows.count) return view.follow();
  const { section } = rows.at(cursorIndex());
  const step = isRunningRank(section) && rows.isOpen({ section }) ? section.step : undefined;
  setCursor(step ? rows.find(step, section.lines) : rows.at(rows.count - 1));
  view.follow(step);
}

function turnPage(row, direction) {
  const index = rows.indexAt(row.top + direction * (box.clientHeight - 3 * LINE_HEIGHT));
  moveTo(index === cursorIndex() ? index + direction : index);
}

const toggleOrLink = (row) => (rows.isOpen(row) === undefined ? link(row) : setOpen(row, !rows.isOpen(row)));
const MOVES = {
  ArrowDown: () => moveTo(cursorIndex() + 1),
  ArrowUp: () => moveTo(cursorIndex() - 1),
  j: () => MOVES.ArrowDown(),
  k: () => MOVES.ArrowUp(),
  PageDown: (row) => turnPage(row, 1),
  PageUp: (row) => turnPage(row, -1),
  Home: () => moveTo(0),
  End: followEnd,
};
const KEYS = {
  ...MOVES,
  Enter: toggleOrLink,
  " ": toggleOrLink,
  Escape: () => selection.clear(),
  ArrowLeft: (row) => (box.scrollLeft ? box.scrollBy(-80, 0) : closeAround(row)),
  ArrowRight: (row) => (rows.isOpen(row) === false ? setOpen(row, true) : box.scrollBy(80, 0)),
};

function obeyKey(event) {
  const isSelectAll = (event.ctrlKey || event.metaKey) && event.key === "a";
  if (event.target !== box || !rows.count || !(isSelectAll || (KEYS[event.key] && !isTyping(event)))) return;
  event.preventDefault();
  if (isSelectAll) return selection.selectAll();
  // Arrows start from what is in view, which following has taken away from the cursor.
  if (view.isFollowing && event.key in MOVES && event.key !== "End") {
    setCursor(rows.at(rows.indexAt(view.top + box.clientHeight - LINE_HEIGHT)));
  }
  const row = rows.at(cursorIndex());
  KEYS[event.key](row);
  if (event.shiftKey && event.key in MOVES) selection.extend(row, rows.at(cursorIndex()));
}

function obeyClick(event) {
  const row = view.rowUnder(event.target);
  if (!row || event.ctrlKey || event.metaKey || event.target.closest(".download")) return;
  event.preventDefault();
  if (selection.range && !event.target.closest(".log-pinned")) return;
  if (event.target.matches(".number")) link(row);
  else if (rows.isOpen(row) !== undefined) toggleOrLink(row);
  else moveTo(rows.indexOf(row.section.step, row.line));
}

function copy(event) {
  if (!selection.range || document.activeElement.matches("input, textarea")) return;
  event.preventDefault();
  try {
    const plain = (step, start, end) => address("log/plain", { step, start, end });
    event.clipboardData.setData("text/plain", selectedText(selection.range, rows, lines, plain));
  } catch (error) {
    toast(error instanceof RangeError ? error.message : `Nothing was copied. ${explain(error)}`);
  }
}

function find() {
  clearTimeout(searchTimer);
  search?.abort();
  view.query = field.value;
  view.marked.found = "";
  search = view.query ? new LogSearch(view.query, rows, ask) : null;
  byId("found").value = view.query && "Searching…";
  view.draw();
  if (outline) searchOn(true);
}

// A first match that arrives later takes the view only from a reader who seems to wait for it.
async function searchOn(isAwaited = view.isFollowing || document.activeElement === field) {
  const current = search;
  try {
    if (!(await current?.catchUp()) || current !== search) return;
    if (isAwaited && !view.marked.found) stepThrough(1);
    else showCount();
  } catch (error) {
    if (current === search) byId("found").value = explain(error);
  }
}

const foundIndex = () => search.matches.findIndex(({ step, line }) => keyOf(step, line) === view.marked.found);

function showCount() {
  const [{ length }, place] = [search.matches, foundIndex() + 1];
  const count = `${length}${search.more ? "+" : ""}`;
  const text = place ? `${place} of ${count}` : `${length ? count : "No"} ${length === 1 ? "match" : "matches"}`;
  if (byId("found").value !== text) byId("found").value = text; // Screen readers speak each change.
}

function stepThrough(direction) {
  if (!search) return;
  const { matches } = search;
  const from = direction < 0 ? Math.max(0, foundIndex()) : foundIndex();
  const match = matches.at((from + direction) % matches.length);
  if (match) goTo(match.step, match.line, "found");
  showCount();
}

async function update() {
  const fresh = await ask("log", {});
  fresh.isGrowing = ["pending", "queued", "running"].includes(fresh.status);
  // A retry starts a new log.
  if (attempt === "0" && outline?.attempts && fresh.attempts > outline.attempts) {
    location.reload();
    return false;
  }
  const isFirst = !outline;
  outline = fresh;
  rows.setSections(fresh.sections);
  const why = fresh.isGrowing ? "The log appears here when the job starts." : "This job has no log.";
  box.dataset.empty = rows.count ? "" : why;
  view.draw();
  if (isFirst) {
    byId("job").scrollIntoView({ block: "nearest" });
    if (!(await goToLink())) fresh.isGrowing ? view.follow() : showFailure();
  } else if (!fresh.isGrowing && view.isFollowing && !cursor) {
    showFailure();
  }
  searchOn();
  return fresh.isGrowing;
}

// A step that was cut short, as by the job's time limit, is the next best to one that failed.
function showFailure() {
  const first = (status) => rows.sections.find((section) => section.status === status);
  const failed = first("failure") ?? first("cancelled");
  if (failed) moveTo(rows.indexOf(failed.step, failed.lines));
}

field.addEventListener("input", () => {
  clearTimeout(searchTimer);
  searchTimer = setTimeout(find, 250);
});
field.addEventListener("keydown", (event) => {
  if (event.key === "Escape") box.focus();
  else if (event.key !== "Enter") return;
  else if (field.value === view.query && search?.matches.length) stepThrough(event.shiftKey ? -1 : 1);
  else find();
  event.preventDefault();
});
byId("next").addEventListener("click", () => stepThrough(1));
byId("previous").addEventListener("click", () => stepThrough(-1));
byId("follow").addEventListener("click", () => (view.isFollowing ? view.stay() : followEnd()));
view.addEventListener("drawn", () => (byId("follow").ariaPressed = String(view.isFollowing)));
// Following the link that the address has already changes no hash.
byId("job").addEventListener("click", ({ target }) => {
  if (!target.matches(".note a")) return;
  if (target.href === location.href) goToLink();
  box.focus({ preventScroll: true });
});
box.addEventListener("click", obeyClick);
box.addEventListener("keydown", obeyKey);
document.addEventListener("copy", copy);
addEventListener("keydown", (event) => {
  if (event.key.toLowerCase() === "n" && !isTyping(event)) stepThrough(event.shiftKey ? -1 : 1);
});
addEventListener("hashchange", goToLink);

addSwitch("times", ["hidden", "shown"], false, (isOn) => (view.showsTimes = isOn));
addSwitch("wrap", ["off", "on"], matchMedia("(max-width: 720px)").matches, (isOn) => box.classList.toggle("wraps", isOn));
if (document.activeElement === document.body) box.focus({ preventScroll: true });
if (await update().catch(() => true)) repeat(700, update);
