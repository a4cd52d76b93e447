// A graph may be wider than the page. It then opens at its first failure.

for (const graph of document.querySelectorAll(".graph")) {
  const failed = graph.querySelector(".node:has(.failure)");
  if (!failed) continue;
  const beyond = failed.getBoundingClientRect().right - graph.getBoundingClientRect().right;
  if (beyond > 0) graph.scrollLeft = beyond + 24;
}
