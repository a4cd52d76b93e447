// Makes the element of one row. A log's text only ever goes into text nodes.

import { styledPieces } from "./ansi.js";
import { root } from "./api.js";

const SVG = "http://www.w3.org/2000/svg";
const LABELS = { error: "Error: ", warning: "Warning: ", notice: "Notice: ", debug: "Debug: " }; // as in log_file.py

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function icon(name, className, ariaLabel) {
  const [made, use] = ["svg", "use"].map((tag) => document.createElementNS(SVG, tag));
  made.setAttribute("class", className);
  Object.assign(made, ariaLabel ? { role: "img", ariaLabel } : { ariaHidden: "true" });
  use.setAttribute("href", `${root}static/icons.svg#${name}`);
  made.append(use);
  return made;
}

export function timeTaken({ status, started, ended }) {
  if (!status || status === "skipped") return "";
  const seconds = Math.max(0, Math.round((ended ?? Date.now() / 1000) - started));
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)}h ${minutes % 60}m`;
  return minutes ? `${minutes}m ${seconds % 60}s` : `${seconds}s`;
}

const isoTime = (seconds) => new Date(Math.round(seconds * 1000)).toISOString();

export function drawStep({ name, status, lines }, address) {
  const download = element("a", "download", icon("download", "icon"));
  if (lines) Object.assign(download, { href: address, title: `Download ${name}` });
  const parts = [element("span", "title", name), element("span", "muted taken", ""), download];
  if (!status) return element("div", "step aside", ...parts);
  return element("div", "step", icon(status, `icon status ${status}`, status), ...parts);
}

// A line's text as it is shown, in pieces of one style.
export function piecesOf({ text = "", style = "", mark } = {}) {
  const label = LABELS[mark] ? [{ text: LABELS[mark], className: "label" }] : [];
  return [...label, ...styledPieces(style + text)];
}

export const patternOf = (query) => new RegExp(query.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "giu");

export function drawLine({ section, line, group }, content, { query, showsTimes }) {
  const number = element("a", "number", line > 0 ? String(line) : "");
  Object.assign(number, { href: `#step:${section.step}:${line}`, tabIndex: -1 });
  const text = element("span", "text", ...highlighted(piecesOf(content), content?.mark === "script" ? "" : query));
  const row = element("div", `line ${content?.mark ?? ""}`, number, text);
  if (showsTimes && content?.time) text.before(element("span", "time", isoTime(content.time)));
  row.classList.toggle("grouped", group?.start < line);
  if (content?.cut) {
    const note = ` … ${content.cut.toLocaleString("en")} more bytes are in the download`;
    text.append(element("span", "muted", note));
  }
  return row;
}

// A match may run across pieces of different colours.
function highlighted(pieces, query) {
  const isMatched = matchedPlaces(pieces.map((piece) => piece.text).join(""), query);
  let offset = 0;
  return pieces.map(({ text, style, className = "" }) => {
    const span = element("span", className);
    Object.assign(span.style, style);
    for (let start = 0, end = 1; start < text.length; end++) {
      if (end === text.length || isMatched[offset + end] !== isMatched[offset + start]) {
        const part = text.slice(start, end);
        span.append(isMatched[offset + start] ? element("mark", "", part) : part);
        start = end;
      }
    }
    offset += text.length;
    return span;
  });
}

function matchedPlaces(text, query) {
  const places = new Uint8Array(text.length);
  for (const match of query ? text.matchAll(patternOf(query)) : []) {
    places.fill(1, match.index, match.index + match[0].length);
  }
  return places;
}
