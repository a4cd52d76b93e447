// Splits a line into pieces of one style. Every other escape is dropped, links included.

const ESCAPE = /\x1b(?:\[([0-?]*)[ -/]*([@-~])|\][^\x07\x1b]*(?:\x07|\x1b\\)?|[ -/]*[0-~])/g;
const CONTROL = /[\x00-\x08\x0a-\x1f\x7f-\x9f]/g;
const SWITCHES = {
  1: { fontWeight: "700" },
  2: { opacity: "0.7" },
  3: { fontStyle: "italic" },
  4: { textDecoration: "underline" },
  9: { textDecoration: "line-through" },
  22: { fontWeight: "", opacity: "" },
  23: { fontStyle: "" },
  24: { textDecoration: "" },
  29: { textDecoration: "" },
  39: { color: "" },
  49: { backgroundColor: "" },
};

export function styledPieces(line) {
  const pieces = [];
  let style = {};
  let done = 0;
  const take = (end) => {
    if (end > done) pieces.push({ text: line.slice(done, end).replace(CONTROL, ""), style });
  };
  for (const escape of line.matchAll(ESCAPE)) {
    take(escape.index);
    done = escape.index + escape[0].length;
    if (escape[2] === "m") style = restyled(style, escape[1]);
  }
  take(line.length);
  return pieces;
}

function restyled(before, parameters) {
  let style = { ...before };
  const codes = parameters.replace("2::", "2:").split(/[;:]/).map(Number);
  while (codes.length) {
    const code = codes.shift();
    const [tens, digit] = [Math.floor(code / 10), code % 10];
    if (code === 0) {
      style = {};
    } else if (SWITCHES[code]) {
      Object.assign(style, SWITCHES[code]);
    } else if ([3, 4, 9, 10].includes(tens)) {
      const colour = digit === 8 ? extended(codes) : indexed(tens > 4 ? digit + 8 : digit);
      // A background is only a tint, so that any text on it can be read in either theme.
      if (tens % 3 === 0) style.color = colour;
      else style.backgroundColor = `color-mix(in srgb, ${colour} 28%, transparent)`;
    }
  }
  return style;
}

function extended(codes) {
  return codes.shift() === 5 ? indexed(codes.shift()) : legible(codes.splice(0, 3));
}

function indexed(number) {
  if (number < 16) return `var(--c${number})`;
  if (number >= 232) return legible(Array(3).fill(8 + 10 * (number - 232)));
  const levels = [36, 6, 1].map((place) => Math.floor((number - 16) / place) % 6);
  return legible(levels.map((level) => level && 55 + 40 * level));
}

// Programs choose their colours for a terminal whose background they can only guess.
function legible(channels) {
  const colour = `rgb(${channels.join(" ")})`;
  return `light-dark(oklch(from ${colour} min(l, 0.56) c h), oklch(from ${colour} max(l, 0.66) c h))`;
}
