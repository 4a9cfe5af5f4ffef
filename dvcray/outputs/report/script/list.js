// The list of videos: searched, filtered and sorted. Only the rows near the visible ones are drawn.
const ROWS_AT_ONCE = 100;
// `picked` is the user's own choice, which comes back when a search stops hiding it.
const list = { shown: [], columns: [], rows: new Map(), first: 0, after: 0, picked: null };
const listBody = byId("list").tBodies[0];
const collator = new Intl.Collator(undefined, { numeric: true });

function sortedBy(column, direction, videos) {
  const keyed = videos.map((video) => [column.of(video), video]).sort(([a], [b]) => {
    if (a == null || b == null) return (a == null) - (b == null);
    return direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
  });
  return keyed.map(([, video]) => video);
}

// Makes the list, and the chosen video, agree with `view`.
function refreshList() {
  const [filter, terms] = [filterOf(view.only), termsOf(view.q)];
  list.columns = columnsFor(filter);
  const named = list.columns.find((column) => column.key === view.sort.replace(/^-/, ""));
  const [sorted, direction] = [named ?? list.columns[1], named && view.sort.startsWith("-") ? -1 : 1];
  list.shown = sortedBy(sorted, direction, content.videos.filter((video) => (!filter || filter.count(video)) && hasTerms(video, terms)));
  highlight(terms);

  if (byId("search").value !== view.q) byId("search").value = view.q;
  byId("count").textContent = `${counted(list.shown.length)} of ${counted(content.videos.length)} videos`;
  byId("filter").hidden = !filter;
  byId("filter").replaceChildren(...(filter ? [`Only videos with ${filter.title}. `, link("Show all", () => showOnly(""))] : []));
  drawHeader(sorted, direction);

  const video = [list.picked, stage.video].find((each) => list.shown.includes(each)) ?? list.shown[0];
  list.picked ??= video ? null : stage.video;
  video && video === stage.video ? drawVideo() : showVideo(video);
  rememberMoment();
  Object.assign(list, { rows: new Map(), first: 0, after: ROWS_AT_ONCE });
  drawList();
  byId("scroller").scrollTop = 0;
  list.rows.get(video)?.classList.add("pinned");
}

function drawHeader(sorted, direction) {
  const head = byId("list").tHead;
  const focused = [...head.querySelectorAll("button")].indexOf(document.activeElement);
  head.replaceChildren(make("tr", {}, list.columns.map((column) => {
    const onclick = () => changeList({ sort: (column === sorted && direction > 0 ? "-" : "") + column.key });
    const ariaSort = column === sorted ? (direction > 0 ? "ascending" : "descending") : null;
    const detail = column.detail && make("span", { className: "note" }, column.detail);
    return make("th", { ariaSort, className: column.label.length > 6 || column.key === "labels" ? "wide" : "" }, detail, make("button", { onclick, title: column.title ?? "" }, breakable(column.label)));
  })));
  head.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
  stackIfNarrow(byId("list"));
}

const cellsOf = (video) => list.columns.map((column, index) => make("td", {}, index ? (column.shown ?? fixed)(column.of(video)) : marked(video.id, "id")));
const redrawListRow = (video) => list.rows.get(video)?.replaceChildren(...cellsOf(video));

// The chosen video always has a row, at one end if its own place is not drawn.
function drawList() {
  const videos = list.shown.slice(list.first, list.after);
  const index = list.shown.indexOf(stage.video);
  if (index >= list.after) videos.push(stage.video);
  if (index >= 0 && index < list.first) videos.unshift(stage.video);
  const focused = listBody.contains(document.activeElement);
  const rows = videos.map((video) => {
    if (!list.rows.has(video)) list.rows.set(video, make("tr", { onclick: () => pickVideo(video, { focus: true }) }, cellsOf(video)));
    return Object.assign(list.rows.get(video), { ariaSelected: video === stage.video, tabIndex: video === stage.video ? 0 : -1 });
  });
  if (!holds(listBody, rows)) listBody.replaceChildren(...rows);
  if (focused) list.rows.get(stage.video)?.focus({ preventScroll: true });
}

function drawMoreRows() {
  const scroller = byId("scroller");
  if (list.after < list.shown.length && scroller.scrollTop + 2 * scroller.clientHeight > scroller.scrollHeight) {
    list.after += ROWS_AT_ONCE;
    drawList();
  } else if (list.first && scroller.scrollTop < scroller.clientHeight) {
    const below = scroller.scrollHeight - scroller.scrollTop;
    list.first = Math.max(list.first - ROWS_AT_ONCE, 0);
    drawList();
    scroller.scrollTop = scroller.scrollHeight - below;
  }
}

function revealRow() {
  const index = list.shown.indexOf(stage.video);
  if (index < 0) return;
  if (index < list.first || index >= list.after) Object.assign(list, { first: Math.max(index - ROWS_AT_ONCE / 2, 0), after: index + ROWS_AT_ONCE / 2 });
  for (const row of listBody.querySelectorAll(".pinned")) row.classList.remove("pinned");
  drawList();
  const [scroller, row] = [byId("scroller"), list.rows.get(stage.video)];
  const [lowest, highest] = [row.offsetTop + row.offsetHeight - scroller.clientHeight, row.offsetTop - byId("list").tHead.offsetHeight];
  scroller.scrollTop = clamp(scroller.scrollTop, lowest, highest);
}

// On a narrow page the video lies below the list, and `withList` keeps both in view.
function revealVideo(withList) {
  const boxOf = (element) => element.getBoundingClientRect();
  const { top, left } = boxOf(byId("detail"));
  const isBeside = left > boxOf(byId("browser")).left;
  if (top < 0 || top > innerHeight - 320) byId(withList && !isBeside ? "scroller" : "detail").scrollIntoView();
  if (!isBeside && !withList) return;
  const row = boxOf(list.rows.get(stage.video));
  if (row.top < 0 || row.bottom > innerHeight) byId(isBeside ? "detail" : "scroller").scrollIntoView();
}

function pickVideo(video, { focus = false, step } = {}) {
  if (video !== stage.video) {
    beginStep(step);
    say("");
  }
  list.picked = video;
  if (!list.shown.includes(video)) {
    remember({ q: "", only: "" });
    refreshList();
  }
  if (video !== stage.video) showVideo(video);
  rememberMoment();
  revealRow();
  if (focus) list.rows.get(video).focus({ preventScroll: true });
  revealVideo(focus);
}

function changeList(changes, step) {
  beginStep(step);
  remember(changes);
  refreshList();
}

function showOnly(only) {
  changeList(only ? { only, q: "" } : { only });
  document.querySelector("main").scrollIntoView();
  list.rows.get(stage.video)?.focus({ preventScroll: true });
}

function walkList(press) {
  const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity }[press.key];
  if (!step) return;
  press.preventDefault();
  pickVideo(list.shown[clamp(list.shown.indexOf(stage.video) + step, 0, list.shown.length - 1)], { focus: true, step: "walk" });
}
