// What every page does: buttons that act, filters, shortcuts, the theme, live updates.

import { repeat } from "./api.js";
import "./buttons.js";
import "./filters.js";
import { isLive, pause, refresh } from "./live.js";
import { obeyShortcut } from "./shortcuts.js";

const on = (id, type, listener) => document.getElementById(id)?.addEventListener(type, listener);

function switchTheme() {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const theme = (document.documentElement.dataset.theme ?? system) === "dark" ? "light" : "dark";
  document.documentElement.dataset.theme = theme;
  if (theme === system) localStorage.removeItem("roost-theme");
  else localStorage.setItem("roost-theme", theme);
}

on("theme", "click", switchTheme);
on("show-keys", "click", () => document.getElementById("keys").showModal());
addEventListener("keydown", obeyShortcut);
document.querySelector(".side [aria-current]")?.scrollIntoView({ block: "nearest" });
if (isLive()) repeat(pause, () => refresh().then(isLive));
