// What a user can do to the chosen video's labels. Most act on the selected event.
const [SHORTEST_SECONDS, NEW_SECONDS] = [0.1, 3];
let selectedKey;

const ownEvents = () => draftOf(stage.video).events;
const selectedEvent = () => ownEvents().find((event) => event.key === selectedKey);
const neighbour = (event, step) => ownEvents()[ownEvents().indexOf(event) + step];
const rounded = (seconds) => Number(seconds.toFixed(2));
const latestSeconds = () => (stage.video.known_duration ? stage.video.duration : Infinity);
const hasWords = (event) => /[\p{L}\p{N}]/u.test(event.sentence);

function apply(events, run) {
  say("");
  list.picked = stage.video;
  correct(stage.video, events, run);
  showCorrection(stage.video);
}

function replaceEvents(old, added, run) {
  apply([...ownEvents().filter((event) => !old.includes(event)), ...added], run);
}

function select(event) {
  if (!event) return;
  selectedKey = event.key;
  seekEvent(event);
  drawEditor();
  focusRow();
}

function setAccepted(event, isAccepted) {
  if (isAccepted && !hasWords(event)) return say("Give the event a sentence, or delete it.");
  if (isAccepted !== event.isAccepted) replaceEvents([event], [{ ...event, isAccepted }]);
  return true;
}

function acceptAndGoOn(event) {
  if (setAccepted(event, true)) select(neighbour(selectedEvent(), 1));
}

function reword(event, sentence, run) {
  replaceEvents([event], [{ ...event, sentence, isAccepted: hasWords({ sentence }) }], run);
}

function shifted(event, seconds) {
  const step = clamp(seconds, -event.start, Math.max(latestSeconds() - event.end, 0));
  return { ...event, start: rounded(event.start + step), end: rounded(event.end + step) };
}

function shift(event, seconds) {
  const moved = shifted(event, seconds);
  if (moved.start === event.start) return;
  replaceEvents([event], [moved]);
  seekEvent(moved);
}

// `edge` is "start" or "end". With `isShared`, events that touch it there keep touching it.
function moveEdge(event, edge, seconds, isShared) {
  const [time, opposite] = [clamp(rounded(seconds), 0, latestSeconds()), edge === "start" ? "end" : "start"];
  if (time === event[edge]) return drawEditor();
  const touching = ownEvents().filter((other) => isShared && other !== event && Math.abs(other[opposite] - event[edge]) < 0.011);
  const moved = [{ ...event, [edge]: time }, ...touching.map((other) => ({ ...other, [opposite]: time }))];
  if (moved.every((each) => each.end - each.start > SHORTEST_SECONDS - 1e-6)) return replaceEvents([event, ...touching], moved);
  drawEditor();
  say("An event must end after it starts.");
}

function split(event) {
  const isInside = (seconds) => event.start + SHORTEST_SECONDS <= seconds && seconds <= event.end - SHORTEST_SECONDS;
  const cut = [stage.seconds, (event.start + event.end) / 2].map(rounded).find(isInside);
  if (cut === undefined) return say("This event is too short to split.");
  const second = newEvent(cut, event.end, event.sentence);
  replaceEvents([event], [{ ...event, end: cut, isAccepted: false }, second]);
  select(second);
}

function mergeWithNext(event) {
  const next = neighbour(event, 1);
  if (!next) return say("No event follows this one.");
  const sentence = [...new Set([event.sentence, next.sentence])].join(" ").trim();
  replaceEvents([event, next], [{ ...event, end: Math.max(event.end, next.end), sentence, isAccepted: false }]);
  focusRow();
}

function addEvent() {
  const start = Math.max(Math.min(rounded(stage.seconds), rounded(latestSeconds() - 1)), 0);
  const following = ownEvents().find((event) => event.start > start + 0.5)?.start ?? Infinity;
  const added = newEvent(start, Math.min(rounded(start + NEW_SECONDS), following, latestSeconds()), "");
  replaceEvents([], [added]);
  select(added);
  focusSentence();
}

function deleteEvent(event) {
  const next = neighbour(event, 1) ?? neighbour(event, -1);
  replaceEvents([event], []);
  select(next);
}

function acceptVideo() {
  const wordless = ownEvents().find((event) => !hasWords(event));
  if (wordless) {
    select(wordless);
    return say("Give the event a sentence, or delete it.");
  }
  if (!isReviewed(stage.video)) apply(ownEvents().map((event) => ({ ...event, isAccepted: true })));
  const after = list.shown.indexOf(stage.video);
  const next = [...list.shown.slice(after), ...list.shown.slice(0, after)].find((video) => !isReviewed(video));
  if (!next) return say("Every video in the list is reviewed. Download the labels to keep them.");
  pickVideo(next);
  focusRow();
}

function copyTrack({ events }) {
  apply(events.map(({ start, end, sentence }) => newEvent(start, end, sentence)));
}

function undoOrRedo(from, to) {
  const before = from.at(-1) && draftOf(from.at(-1).video).events;
  const video = travel(from, to);
  if (!video) return;
  say("");
  if (video !== stage.video) pickVideo(video);
  selectedKey = ownEvents().find((event) => !before.includes(event))?.key ?? selectedKey;
  showCorrection(video);
  if (!document.activeElement.closest("#editor, #toolbar")) focusRow();
}
