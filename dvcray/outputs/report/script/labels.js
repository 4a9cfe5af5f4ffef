// The user's corrections: their history, their copy in the browser, and the file that they make.
// A draft is {events, isReviewed}. It is never changed, only replaced.
const STORAGE_PREFIX = "dvcray-labels-1 ";
const corrections = new Map();
const [undoable, redoable] = [[], []];
const startingDrafts = new Map();
let numEventsMade = 0;
let hasUnsavedWork = false;

// An event keeps its key through every change, so that its row keeps the focus.
const newEvent = (start, end, sentence, isAccepted = false) => ({ key: ++numEventsMade, start, end, sentence, isAccepted });
const inTimeOrder = (events) => events.toSorted((a, b) => a.start - b.start || a.end - b.end);
const startingRows = (video) => video.labels ?? video.models.find((own) => own.events)?.events;
const isReviewed = (video) => corrections.get(video)?.isReviewed ?? Boolean(video.is_reviewed);
const statusOf = (video) => (isReviewed(video) ? "reviewed" : corrections.has(video) ? "started" : "");

function draftOf(video) {
  if (corrections.has(video)) return corrections.get(video);
  if (!startingDrafts.has(video)) {
    const events = (startingRows(video) ?? []).map(([start, end, sentence]) => newEvent(start, end, sentence, isReviewed(video)));
    startingDrafts.set(video, { events: inTimeOrder(events), isReviewed: isReviewed(video) });
  }
  return startingDrafts.get(video);
}

// Changes in a row that have one `run`, such as the letters of a sentence, are undone together.
function correct(video, events, run) {
  if (!run || undoable.at(-1)?.run !== run) undoable.push({ video, draft: corrections.get(video), run });
  redoable.length = 0;
  store(video, events && { events: inTimeOrder(events), isReviewed: events.every((event) => event.isAccepted) });
}

// Undoes or redoes a change, and gives its video.
function travel(from, to) {
  if (!from.length) return null;
  const { video, draft } = from.pop();
  to.push({ video, draft: corrections.get(video) });
  store(video, draft);
  return video;
}

function hold(video, draft) {
  draft ? corrections.set(video, draft) : corrections.delete(video);
  searchedTexts.delete(video);
}

// Each video has an item of its own, so two tabs do not overwrite each other's videos.
function store(video, draft) {
  hold(video, draft);
  const rows = draft?.events.map(({ start, end, sentence, isAccepted }) => [start, end, sentence, isAccepted]);
  try {
    rows ? localStorage.setItem(STORAGE_PREFIX + video.key, JSON.stringify(rows)) : localStorage.removeItem(STORAGE_PREFIX + video.key);
  } catch {
    hasUnsavedWork = true;
  }
}

function loadCorrections() {
  try {
    const saved = new Set(Object.keys(localStorage));
    for (const video of content.videos) if (saved.has(STORAGE_PREFIX + video.key)) loadCorrection(video);
  } catch {
    // With no storage there is nothing to load, and the first change says so.
  }
}

function loadCorrection(video) {
  try {
    const events = JSON.parse(localStorage.getItem(STORAGE_PREFIX + video.key))?.map(([start, end, sentence, isAccepted]) => {
      if (!Number.isFinite(start) || !Number.isFinite(end) || typeof sentence !== "string") throw new TypeError();
      return newEvent(start, end, sentence, isAccepted === true);
    });
    hold(video, events && { events, isReviewed: events.every((event) => event.isAccepted) });
  } catch {
    say(`The saved corrections of ${video.id} are damaged, and were not loaded.`);
  }
}

// A video that only the references have is left out, or it would pass for one with no events.
function labelFile() {
  const lines = content.videos.filter((video) => corrections.has(video) || startingRows(video)).map((video) => {
    const { events } = draftOf(video);
    const entry = {
      duration: video.known_duration ?? undefined,
      timestamps: events.map((event) => [event.start, event.end]),
      sentences: events.map((event) => event.sentence),
      model_labelled: !isReviewed(video),
    };
    return `${JSON.stringify(video.id)}: ${JSON.stringify(entry)}`;
  });
  return `{\n${lines.sort().join(",\n")}\n}\n`;
}

function downloadLabels() {
  const href = URL.createObjectURL(new Blob([labelFile()], { type: "application/json" }));
  make("a", { href, download: "labels.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  hasUnsavedWork = false;
}
