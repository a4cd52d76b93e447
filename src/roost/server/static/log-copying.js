// The text of a selection: that of the rows in it, without their numbers and times.

import { piecesOf } from "./log-drawing.js";

const MOST_BYTES = 100_000_000;
const MOST_FROM_PAGES = 500;

// `address` gives where the server has the text of a step's lines.
export function selectedText({ start, end }, rows, lines, address) {
  const parts = Map.groupBy(rows.between(start.index, end.index), (part) => part.section);
  let [texts, bytes] = [[], 0];
  for (const [section, runs] of parts) {
    const [first, last] = [runs.find((run) => run.first > 0)?.first, runs.at(-1).last];
    if (first) bytes += (section.size * (last - first + 1)) / section.lines;
    if (bytes > MOST_BYTES) throw new RangeError("That is too much to copy. Download the log instead.");
    const log = first && (loaded(lines, section, first, last) ?? fetched(address(section.step, first, last)));
    for (const run of runs) {
      if (run.first > 0) texts.push(log.slice(run.first - first, run.last - first + 1));
      else texts.push(run.first ? scriptTexts(section, run) : [section.name]);
    }
  }
  texts = texts.flat();
  texts[texts.length - 1] = texts.at(-1).slice(0, end.column);
  texts[0] = texts[0].slice(start.column);
  return texts.join("\n");
}

const plain = (content) => piecesOf(content).reduce((text, piece) => text + piece.text, "");

function scriptTexts({ scriptLines }, { first, last }) {
  return scriptLines.slice(first, last + 1 || undefined).map(plain);
}

function loaded(lines, section, first, last) {
  if (last - first >= MOST_FROM_PAGES) return undefined;
  const contents = Array.from({ length: last - first + 1 }, (_, offset) => lines.get(section, first + offset));
  return contents.every((content) => content && !content.cut) ? contents.map(plain) : undefined;
}

// A copy event cannot wait for a promise, and over plain HTTP a page has no other way to the clipboard.
function fetched(address) {
  const request = new XMLHttpRequest();
  request.open("GET", address, false);
  request.send();
  if (request.status !== 200) {
    throw Object.assign(new Error(`the server answered with ${request.status}`), { status: request.status });
  }
  return request.responseText.split("\n");
}
