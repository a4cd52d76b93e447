// Not a module, so that it runs before the first paint.
if (localStorage.getItem("roost-theme")) {
  document.documentElement.dataset.theme = localStorage.getItem("roost-theme");
}
