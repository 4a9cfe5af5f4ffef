// Starts the page.
function showAddress() {
  readAddress();
  const [video, seconds] = [videosById.get(view.video), Number(view.t) || 0];
  if (view.video && !video) say(`This report has no video ${view.video}.`);
  list.picked = video;
  showVideo(video, clamp(seconds, 0, video?.known_duration ?? 1e6));
  refreshList();
  drawToolbar();
  if (!video) return;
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
// Another tab has corrected a video.
window.onstorage = ({ key }) => {
  const video = content.videos.find((each) => STORAGE_PREFIX + each.key === key);
  if (!video) return;
  loadCorrection(video);
  showCorrection(video);
};

history.scrollRestoration = "manual";
loadCorrections();
showScores();
showMistakes();
document.querySelectorAll("#scores table").forEach(stackIfNarrow);
showAddress();
