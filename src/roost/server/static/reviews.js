// Puts a review's comment in its button's body, just before the page sends that.

function addComment(event) {
  const button = event.target.closest(".review button[data-body]");
  if (!button) return;
  const comment = button.parentElement.querySelector("input").value;
  button.dataset.body = JSON.stringify({ ...JSON.parse(button.dataset.body), comment });
}

addEventListener("click", addComment, { capture: true });
