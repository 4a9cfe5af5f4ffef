// A double click acts once. Its first click may move the page, and put anything under the second.
let firstClicked;

function ignoreSecondClick(click) {
  if (click.detail < 2) return void (firstClicked = click.target);
  // A second click still selects a word, undoes another step, or reverses the order.
  if (click.target === firstClicked && !click.target.closest("button:not(#undo, #redo, th button)")) return;
  click.preventDefault();
  click.stopPropagation();
}
