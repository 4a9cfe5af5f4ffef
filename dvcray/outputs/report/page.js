"use strict";
const content = JSON.parse(document.getElementById("content").textContent);
const byId = (id) => document.getElementById(id);
const ROWS_AT_ONCE = 100;

// Children that are strings become text nodes, so no caption or id is ever read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat().filter(Boolean));
  return element;
}
const note = (text) => make("p", { className: "note" }, text);
const fixed = (value, digits = 1) => (value == null ? "\u2013" : value.toFixed(digits));
const share = (part, whole) => `${part.toLocaleString("en")} (${fixed(whole ? (100 * part) / whole : 0, 0)}%)`;
const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const percent = (fraction) => `${100 * Math.min(Math.max(fraction, 0), 1)}%`;

function table(header, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map((cell) => make(tag, {}, String(cell))));
  return make("table", {}, make("thead", {}, row("th", header)), make("tbody", {}, rows.map((cells) => row("td", cells))));
}

function showScores() {
  if (!content.signature) return byId("scores").append(note("There are no references, so nothing is scored."));
  const names = Object.keys(content.labels);
  byId("scores").append(
    table(["model", ...Object.values(content.labels)], content.models.map((model) => [model.name, ...names.map((name) => fixed(model.scores[name], 2))])),
    note(content.signature),
    ...content.models.filter((model) => model.missing).map((model) => note(`${model.name} lacks ${model.missing} of the references' videos. SODA_c skips them, and the other scores count them as empty.`)),
    content.is_english ? "" : note("The references are not English, so only precision, recall and F1 hold."),
  );
}

function showMistakes() {
  byId("mistakes").append(make("h2", {}, "Where the errors are"));
  if (content.signature) byId("mistakes").append(note("A true event is found if a predicted event of its own overlaps it with an IoU of 0.5 or more."));
  for (const { name, timing, repetition } of content.models) {
    const rows = [];
    if (timing) {
      const both = (pair) => (pair ? `${fixed(pair[0])} s, ${fixed(pair[1])} s` : fixed(null));
      rows.push(
        ["missed events", share(timing.missed, timing.true)],
        ["extra events", share(timing.extra, timing.extra + timing.found)],
        ["median error of start, end", both(timing.boundary_seconds)],
        ["mean lateness of start, end", both(timing.late_seconds)],
      );
    }
    rows.push(
      ["distinct sentences", share(repetition.distinct, repetition.sentences)],
      ["repeats within a video", share(repetition.repeats, repetition.sentences)],
    );
    const lengths = timing?.by_length.map((group) => [`${group.seconds.map((s) => fixed(s)).join(" to ")} s`, group.events, `${fixed(group.found, 0)}%`, fixed(group.meteor)]);
    byId("mistakes").append(
      make("h3", {}, name),
      make("div", { className: "cards" },
        table(["in all", ""], rows),
        lengths && table(["event length", "events", "found", "METEOR if found"], lengths),
        table(["commonest sentences", "times"], repetition.commonest)),
    );
  }
}

// Events that overlap go on separate lanes.
function lanesOf(events) {
  const lanes = [];
  for (const event of events.toSorted((a, b) => a.start - b.start)) {
    const free = lanes.find((lane) => lane.at(-1).end <= event.start + 0.1 * (event.end - event.start));
    free ? free.push(event) : lanes.push([event]);
  }
  return lanes;
}

function tracksOf(video) {
  const track = (name, rows, paired, fault) => ({
    name,
    events: rows?.map(([start, end, sentence], index) => ({ start, end, sentence, fault: paired && !paired.includes(index) ? fault : "" })),
  });
  const tracks = video.models.map((own, index) => track(content.models[index].name, own.events, own.pairs?.map((pair) => pair[1]), "extra"));
  const found = video.models.flatMap((own) => (own.pairs ?? []).map((pair) => pair[0]));
  return video.truth ? [track("truth", video.truth, found, "missed"), ...tracks] : tracks;
}

function showVideo(video) {
  const tracks = tracksOf(video);
  const player = video.url && make("video", { src: video.url, controls: true, preload: "metadata" });
  const now = make("div", { id: "now" });
  const playhead = make("div", { id: "playhead" });

  function showTime(seconds) {
    playhead.style.left = percent(seconds / video.duration);
    now.replaceChildren(...tracks.map(({ name, events = [] }) => {
      const current = events.filter((event) => (event.button.ariaCurrent = event.start <= seconds && seconds < event.end));
      return make("p", {}, make("span", { className: "note" }, `${name} at ${clock(seconds)}`), make("br"), current.map((event) => event.sentence).join(" / ") || "\u2013");
    }));
  }
  function seek(seconds) {
    if (player) player.currentTime = seconds;
    showTime(seconds);
  }
  const onclick = (click) => {
    const box = click.currentTarget.getBoundingClientRect();
    seek((video.duration * (click.clientX - box.left)) / box.width);
  };
  function button(event) {
    const title = `${clock(event.start)} to ${clock(event.end)}: ${event.sentence}${event.fault && ` (${event.fault})`}`;
    // A player may land a hair before the time that it is given.
    event.button = make("button", { className: event.fault ? "event unpaired" : "event", title, ariaLabel: title, onclick: () => seek(event.start + 0.001) }, event.sentence);
    Object.assign(event.button.style, { left: percent(event.start / video.duration), width: percent((event.end - event.start) / video.duration) });
    return event.button;
  }

  const timeline = make("div", { id: "timeline" },
    video.thumbnails && make("img", { src: video.thumbnails, alt: "Frames along the video", onclick }),
    make("div", { className: "axis note", onclick }, [0, 1, 2, 3, 4].map((step) => make("span", {}, clock((video.duration * step) / 4)))),
    tracks.flatMap(({ name, events }) => [
      make("h3", {}, name, !events?.length && make("span", { className: "note" }, events ? " has no events" : " lacks this video")),
      ...lanesOf(events ?? []).map((lane) => make("div", { className: "lane" }, lane.map(button))),
    ]),
    playhead);
  byId("video").replaceChildren(
    make("h2", {}, video.id), make("div", { className: "screen" }, player, now), timeline,
    video.truth ? note("Dashed: a true event that no model found, or an extra predicted one.") : "",
  );
  if (player) {
    player.ontimeupdate = () => showTime(player.currentTime);
    player.onerror = () => player.replaceWith(note("This browser cannot play the file, or it has moved."));
  }
  showTime(0);
}

function showList() {
  const body = byId("list").tBodies[0];
  const score = (name, index) => ({ label: content.labels[name] + (content.models[1] ? ` ${index + 1}` : ""), title: content.models[index].name, of: (video) => video.models[index].scores[name] });
  const columns = [{ label: "video", of: (video) => video.id }, { label: "length", of: (video) => video.duration, shown: clock }];
  if (content.signature) {
    columns.push(...content.models.map((_, index) => score(content.rank_by, index)));
    if (!content.models[1] && content.is_english) columns.push(score("meteor", 0), score("f1", 0));
  }
  const collator = new Intl.Collator(undefined, { numeric: true });
  const folded = (text) => text.normalize("NFC").toLowerCase();
  const texts = new Map(content.videos.map((video) => [video, folded([video.id, ...[video.truth, ...video.models.map((own) => own.events)].flatMap((rows) => (rows ?? []).map((row) => row[2]))].join("\n"))]));
  let [sorted, direction, shown] = [columns[content.signature ? 2 : 0], 1, []];

  function extend(count) {
    body.append(...shown.slice(body.rows.length, count).map((video) =>
      make("tr", { tabIndex: -1 }, columns.map((column, index) => make("td", {}, index ? (column.shown ?? fixed)(column.of(video)) : video.id)))));
  }
  function choose(index, focus) {
    extend(index + ROWS_AT_ONCE);
    for (const row of body.querySelectorAll("[aria-selected=true]")) Object.assign(row, { ariaSelected: false, tabIndex: -1 });
    Object.assign(body.rows[index], { ariaSelected: true, tabIndex: 0 });
    if (focus) body.rows[index].focus();
    showVideo(shown[index]);
  }
  function refresh() {
    const query = folded(byId("search").value.trim());
    shown = content.videos.filter((video) => texts.get(video).includes(query)).sort((first, second) => {
      const [a, b] = [sorted.of(first), sorted.of(second)];
      if (a == null || b == null) return (a == null) - (b == null);
      return direction * (typeof a === "string" ? collator.compare(a, b) : a - b);
    });
    for (const column of columns) column.header.ariaSort = column === sorted ? (direction > 0 ? "ascending" : "descending") : null;
    byId("count").textContent = `${shown.length.toLocaleString("en")} of ${content.videos.length.toLocaleString("en")} videos`;
    body.replaceChildren();
    byId("scroller").scrollTop = 0;
    shown.length ? choose(0) : byId("video").replaceChildren(note("No video matches."));
  }

  byId("list").tHead.append(make("tr", {}, columns.map((column) => {
    const onclick = () => {
      [sorted, direction] = [column, column === sorted ? -direction : 1];
      refresh();
    };
    return (column.header = make("th", {}, make("button", { onclick, title: column.title ?? "" }, column.label)));
  })));
  body.onclick = (click) => choose(click.target.closest("tr").sectionRowIndex, true);
  body.onkeydown = (press) => {
    const step = { ArrowDown: 1, ArrowUp: -1, PageDown: 15, PageUp: -15, End: Infinity, Home: -Infinity }[press.key];
    if (!step) return;
    press.preventDefault();
    choose(Math.min(Math.max(press.target.sectionRowIndex + step, 0), shown.length - 1), true);
  };
  byId("scroller").onscroll = ({ target }) => {
    if (target.scrollTop + 2 * target.clientHeight > target.scrollHeight) extend(body.rows.length + ROWS_AT_ONCE);
  };
  byId("search").oninput = refresh;
  byId("search").onkeydown = (press) => {
    if (!["ArrowDown", "Enter"].includes(press.key) || !shown.length) return;
    press.preventDefault();
    choose(0, true);
  };
  document.onkeydown = (press) => {
    if (press.key !== "/" || press.target === byId("search")) return;
    press.preventDefault();
    byId("search").select();
  };
  refresh();
}

showScores();
showMistakes();
showList();
