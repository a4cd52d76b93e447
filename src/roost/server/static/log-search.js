// The lines that hold a text. As the log grows, only what it has gained is searched.

import { patternOf } from "./log-drawing.js";

const MOST_MATCHES = 1000; // as on the server
const MOST_NAMED = 200; // With more sections to name, the address would be too long.

export class LogSearch {
  matches = []; // in the order of the rows
  more = false;
  #searched = new Map(); // each section as it was then, by its step
  #request = new AbortController();
  #isBusy = false;

  constructor(query, rows, ask) {
    Object.assign(this, { query, rows, ask });
    for (const section of rows.sections) {
      const group = section.scriptGroup;
      if (!group || !rows.isOpen({ section }) || !rows.isOpen({ section, line: group.start, group })) continue;
      for (let line = group.start + 1; line < 0; line++) {
        if (patternOf(query).test(section.scriptLines.at(line).text)) this.matches.push({ step: section.step, line });
      }
    }
  }

  abort() {
    this.#request.abort();
  }

  // Returns false if it is at work already.
  async catchUp() {
    if (this.#isBusy) return false;
    this.#isBusy = true;
    try {
      while (!this.more && this.#grown.length) await this.#search(this.#grown);
    } finally {
      this.#isBusy = false;
    }
    return true;
  }

  get #grown() {
    return this.rows.sections.filter(({ step, size }) => size !== (this.#searched.get(step)?.size ?? 0));
  }

  // The last line is searched again, since it may have been unfinished.
  async #search(sections) {
    const spans = new Map(sections.map(({ step, lines }) => [step, [this.#searched.get(step)?.lines ?? 1, lines]]));
    const within = spans.size > MOST_NAMED ? "" : [...spans].map(([step, [first]]) => `${step}:${first}`).join(" ");
    const { matches, more } = await this.ask("log/search", { q: this.query, within }, this.#request.signal);
    const isInSpan = ({ step, line }) => spans.get(step)?.[0] <= line && line <= spans.get(step)[1];
    const order = new Map(this.rows.sections.map(({ step }, index) => [step, index]));
    this.matches = [...this.matches.filter((match) => !isInSpan(match)), ...matches.filter(isInSpan)];
    this.matches.sort((one, other) => order.get(one.step) - order.get(other.step) || one.line - other.line);
    this.more = more || this.matches.length > MOST_MATCHES;
    for (const section of sections) this.#searched.set(section.step, section);
  }
}
