// Starts the page.
function showAddress() {
  readAddress();
  const [video, seconds] = [videosById.get(view.video), Number(view.t) || 0];
  if (view.video && !video) say(`This report has no video ${view.video}.`);
  list.picked = video;
  showVideo(video, clamp(seconds, 0, video?.known_duration ?? 1e6));
  refreshList();
  drawToolbar();
  if (!list.shown.includes(video)) return;
  revealRow();
  revealVideo(false);
}

byId("search").oninput = ({ target }) => changeList({ q: target.value }, target.value && "search");
byId("search").onkeydown = (press) => {
  if (!["ArrowDown", "Enter"].includes(press.key) || press.isComposing || !stage.video) return;
  press.preventDefault();
  pickVideo(stage.video, { focus: true });
};
byId("scroller").onscroll = drawMoreRows;
listBody.onkeydown = walkList;
byId("correct").onclick = toggleCorrecting;
byId("undo").onclick = () => undoOrRedo(undoable, redoable);
byId("redo").onclick = () => undoOrRedo(redoable, undoable);
byId("download").onclick = downloadLabels;
document.onkeydown = handleKey;
window.onpopstate = () => {
  say("");
  showAddress();
};
window.onresize = () => document.querySelectorAll("#scores table, #list").forEach(stackIfNarrow);
window.onbeforeunload = (leaving) => void (hasUnsavedWork && leaving.preventDefault());
window.onstorage = ({ key }) => key?.startsWith(ITEM_PREFIX) && showForeignChange(() => [loadItem(key)].filter(Boolean));
// A page that comes back from the browser's cache has heard of no changes meanwhile.
window.onpageshow = ({ persisted }) => persisted && showForeignChange(() => savedNames(ITEM_PREFIX).map(loadItem).filter(Boolean));

for (const type of ["mousedown", "click"]) document.addEventListener(type, ignoreSecondClick, { capture: true });
// Nothing may move under a pointer, so only keys scroll the page.
let isUsingKeys = false;
for (const type of ["keydown", "pointerdown"]) document.addEventListener(type, () => (isUsingKeys = type === "keydown"), { capture: true });
for (const type of ["focusin", "input", "change"]) byId("video").addEventListener(type, () => isUsingKeys && revealFocus());

history.scrollRestoration = "manual";
loadCorrections();
showScores();
showMistakes();
document.querySelectorAll("#scores table").forEach(stackIfNarrow);
showAddress();
const disputed = [...itemsByVideo.keys()].filter((video) => rivalsOf(video).length).map((video) => video.id);
if (disputed.length) say(`Two versions of the labels are shown for ${disputed.slice(0, 5).join(", ")}${disputed[5] ? ` and ${counted(disputed.length - 5)} more` : ""}. Copy takes the other one.`);
