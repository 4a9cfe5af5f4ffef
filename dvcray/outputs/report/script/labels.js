// The user's corrections: their history, and the file that they make.
// A step of the history is {video, before, after}. Each is a draft, or undefined for no corrections.
const [undoable, redoable] = [[], []];

const orStart = (video, draft) => draft ?? startingDraft(video);
const draftOf = (video) => orStart(video, corrections.get(video));
const isReviewed = (video) => corrections.get(video)?.isReviewed ?? Boolean(video.is_reviewed);
const statusOf = (video) => (isReviewed(video) ? "reviewed" : corrections.has(video) || video.accepted ? "started" : "");

// Changes in a row that have one `run`, such as the letters of a sentence, are undone together.
function correct(video, draft, run) {
  const shown = draftOf(video);
  reloadItems(video);
  const before = corrections.get(video);
  const after = draft && draftOf(video) !== shown ? patched(draftOf(video), shown, draft) : draft;
  const last = undoable.at(-1);
  run && last?.run === run && last.after === before ? (last.after = after) : undoable.push({ video, before, after, run });
  redoable.length = 0;
  store(video, after);
}

// Undoes or redoes a step, unless another tab has since changed one of the same events. Says whether it did.
function travel(from, to) {
  const step = from.pop();
  const { video } = step;
  reloadItems(video);
  const [before, after] = [step.before, step.after].map((draft) => orStart(video, draft));
  const foreign = changedKeys(after, draftOf(video));
  if (changedKeys(before, after).some((key) => foreign.includes(key))) return false;
  const draft = foreign.length ? patched(draftOf(video), after, before) : step.before;
  to.push({ video, before: corrections.get(video), after: draft });
  store(video, draft);
  return true;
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
      accepted: statusOf(video) === "started" ? events.map((event) => event.isAccepted) : undefined,
      report_keys: keysOf(video),
    };
    return `${JSON.stringify(video.id)}: ${JSON.stringify(entry)}`;
  });
  return `{\n${lines.sort().join(",\n")}\n}\n`;
}

function downloadLabels() {
  loadCorrections();
  const href = URL.createObjectURL(new Blob([labelFile()], { type: "application/json" }));
  make("a", { href, download: "labels.json" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
  for (const [video, draft] of [...corrections]) store(video, draft, true);
  hasUnsavedWork = false;
}
