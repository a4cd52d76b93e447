// Which rows a log has, given what is open. Runs of lines are kept as ranges, never one by one.
// Line 0 is a step's own row. Its script is a group of lines below 0, so the log's keep their numbers.

export const STEP_HEIGHT = 36;
export const LINE_HEIGHT = 20;
const MOST_HEIGHTS = 3000;

export class Rows {
  sections = [];
  count = 0;
  height = 0;
  #ranges = [];
  #open = new Map(); // by "step" or "step:line"
  #heights = new Map(); // of the wrapped rows that have been drawn, by step and then by line

  setSections(sections) {
    const hasFailure = sections.some((section) => section.status === "failure");
    for (const { step, status } of sections) {
      const isWorthReading = hasFailure ? status === "failure" || status === "running" : status;
      if (!this.#open.has(step)) this.#open.set(step, Boolean(isWorthReading));
    }
    this.sections = sections.map(withScript);
    this.#arrange();
  }

  // Undefined for a row that has nothing to open.
  isOpen({ section, line, group }) {
    if (!line) return section.lines || section.script ? this.#open.get(section.step) : undefined;
    if (group?.start !== line) return undefined;
    // A group that the step is still in, or failed in, starts open.
    const isUnfinished = !group.closed && group.end === section.lines;
    const key = `${section.step}:${line}`;
    if (!this.#open.has(key)) this.#open.set(key, isUnfinished && section.status !== "success");
    return this.#open.get(key);
  }

  setOpen({ section, line }, open) {
    this.#open.set(line ? `${section.step}:${line}` : section.step, open);
    this.#arrange();
  }

  // Opens whatever hides the line. Returns false for an unknown step.
  reveal(step, line) {
    const section = this.sections.find((each) => each.step === step);
    if (!section) return false;
    const group = [section.scriptGroup, ...section.groups].find((each) => each?.start < line && line <= each.end);
    if (group) this.#open.set(`${step}:${group.start}`, true);
    this.#open.set(step, true);
    this.#arrange();
    return true;
  }

  // Takes pairs of a row and its height, and returns whether any has changed.
  setHeights(measured) {
    if (measured.every(([row, height]) => height === row.height)) return false;
    const known = [...this.#heights.values()].reduce((sum, heights) => sum + heights.size, 0);
    if (known > MOST_HEIGHTS) this.#heights.clear();
    for (const [{ section, line }, height] of measured) {
      const heights = this.#heights.get(section.step) ?? new Map();
      if (height === LINE_HEIGHT) heights.delete(line);
      else this.#heights.set(section.step, heights.set(line, height));
    }
    this.#arrange();
    return true;
  }

  // Returns whether it knew any.
  forgetHeights() {
    if (!this.#heights.size) return false;
    this.#heights.clear();
    this.#arrange();
    return true;
  }

  // Of that line, or of the nearest shown row before it.
  indexOf(step, line) {
    const isBefore = (each) => !each.line || (each.line <= line && each.line < 0 === line < 0);
    const range = this.#ranges.findLast((each) => each.section.step === step && isBefore(each));
    return range ? range.index + Math.max(0, Math.min(line - range.line, range.count - 1)) : 0;
  }

  find(step, line) {
    return this.at(this.indexOf(step, line));
  }

  bottomOf(step) {
    const { top, count, height } = this.#ranges.findLast((range) => range.section.step === step);
    return top + count * height;
  }

  // The rows from one index to another, as runs of lines.
  between(start, end) {
    return this.#ranges
      .filter(({ index, count }) => index <= end && index + count > start)
      .map(({ section, line, index, count }) => ({
        section,
        first: line + Math.max(0, start - index),
        last: line + Math.min(count - 1, end - index),
      }));
  }

  at(index) {
    const { section, group, height, ...range } = this.#rangeAt("index", index);
    const offset = index - range.index;
    return { section, group, height, line: range.line + offset, top: range.top + offset * height };
  }

  indexAt(y) {
    const range = this.#rangeAt("top", y);
    const offset = Math.floor((y - range.top) / range.height);
    return range.index + Math.max(0, Math.min(offset, range.count - 1));
  }

  #rangeAt(field, value) {
    let [low, high] = [0, this.#ranges.length - 1];
    while (low < high) {
      const middle = Math.ceil((low + high) / 2);
      if (this.#ranges[middle][field] <= value) low = middle;
      else high = middle - 1;
    }
    return this.#ranges[low];
  }

  #arrange() {
    [this.#ranges, this.count, this.height] = [[], 0, 0];
    for (const section of this.sections) {
      const heights = this.#heights.get(section.step);
      this.#add(section, 0, 0, heights?.get(0) ?? STEP_HEIGHT);
      if (!this.#open.get(section.step)) continue;
      const tall = [...(heights ?? [])].sort(([one], [other]) => other - one);
      for (const [first, last, group] of this.#shownLines(section)) {
        let next = first;
        while (tall.at(-1)?.[0] <= last) {
          const [line, height] = tall.pop();
          if (line < first) continue;
          this.#add(section, next, line - 1, LINE_HEIGHT, group);
          this.#add(section, line, line, height, group);
          next = line + 1;
        }
        this.#add(section, next, last, LINE_HEIGHT, group);
      }
    }
  }

  // The first and last line of each run, and its group.
  *#shownLines(section) {
    let next = 1;
    for (const group of [section.scriptGroup ?? [], section.groups].flat()) {
      const isOpen = this.isOpen({ section, line: group.start, group });
      if (group.start > next) yield [next, group.start - 1];
      yield [group.start, isOpen ? group.end - group.closed : group.start, group];
      next = Math.max(1, group.end + 1);
    }
    yield [next, section.lines];
  }

  #add(section, line, last, height, group) {
    const count = last - line + 1;
    if (count < 1) return;
    this.#ranges.push({ section, group, line, count, height, index: this.count, top: this.height });
    this.count += count;
    this.height += count * height;
  }
}

function withScript(section) {
  if (!section.script) return section;
  const texts = section.script.trimEnd().split(/\r?\n/);
  const scriptLines = [{ text: "Script", mark: "script" }, ...texts.map((text) => ({ text, mark: "command" }))];
  return { ...section, scriptLines, scriptGroup: { start: -scriptLines.length, end: -1, closed: false } };
}
