// What a user can do to the chosen video's labels. Most act on the selected event.
const [SHORTEST_SECONDS, NEW_SECONDS] = [0.1, 3];
const NEEDS_WORDS = "Give the event a sentence, or delete it.";
let selectedKey;
// An event that has a row but is not yet one of the labels. It becomes one when its sentence is typed.
let pending;

const ownEvents = () => inTimeOrder([...draftOf(stage.video).events, ...(pending ? [pending] : [])]);
const selectedEvent = () => ownEvents().find((event) => event.key === selectedKey);
const neighbour = (event, step) => ownEvents()[ownEvents().indexOf(event) + step];
const rounded = (seconds) => Number(seconds.toFixed(2));
const latestSeconds = () => (stage.video.known_duration ? Number(stage.video.duration.toFixed(3)) : Infinity);
const hasWords = (event) => /[\p{L}\p{N}]/u.test(event.sentence);

function apply(draft, run) {
  say("");
  list.picked = stage.video;
  pending = null;
  correct(stage.video, draft, run);
  showCorrection(stage.video);
}

function replaceEvents(old, added, run) {
  const wasPending = pending;
  if (pending && [old, added].every((events) => events.length === 1) && old[0] === pending && added[0].sentence === pending.sentence) {
    pending = added[0];
    return drawEditor();
  }
  const kept = draftOf(stage.video).events.filter((event) => !old.some(({ key }) => key === event.key));
  apply(newDraft([...kept, ...added]), run);
  if (wasPending && run) undoable.at(-1).pending = wasPending;
}

function dropPending() {
  pending = null;
  drawEditor();
  focusRow();
}

function select(event) {
  if (!event) return;
  selectedKey = event.key;
  seekEvent(event);
  drawEditor();
  focusRow();
}

function setAccepted(event, isAccepted) {
  if (isAccepted && !hasWords(event)) return say(NEEDS_WORDS);
  if (isAccepted !== event.isAccepted && event !== pending) replaceEvents([event], [{ ...event, isAccepted }]);
  return true;
}

function acceptAndGoOn(event) {
  if (setAccepted(event, true)) select(neighbour(selectedEvent(), 1));
}

function reopen(event) {
  setAccepted(event, false);
  focusRow();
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
  const touching = ownEvents().filter((other) => isShared && event !== pending && other !== event && Math.abs(other[opposite] - event[edge]) < 0.011);
  const moved = [{ ...event, [edge]: time }, ...touching.map((other) => ({ ...other, [opposite]: time }))];
  if (moved.every((each) => each.end - each.start > SHORTEST_SECONDS - 1e-6)) return replaceEvents([event, ...touching], moved);
  drawEditor();
  say("An event must end after it starts.");
}

function typeEdge(event, edge, text) {
  const seconds = parseTime(text);
  if (seconds === undefined) return say(`\u201c${text}\u201d is not a clear time. Type seconds, such as 185.5, or minutes and seconds, such as 3:05.5.`);
  if (rounded(seconds) > rounded(latestSeconds())) return say(`${text} is after the video's end, at ${latestSeconds()} seconds.`);
  say("");
  moveEdge(event, edge, seconds);
}

function split(event) {
  if (event === pending) return say(NEEDS_WORDS);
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
  pending = newEvent(start, Math.min(rounded(start + NEW_SECONDS), following, latestSeconds()), "");
  select(pending);
  focusSentence();
}

function deleteEvent(event) {
  if (event === pending) return dropPending();
  const next = neighbour(event, 1) ?? neighbour(event, -1);
  replaceEvents([event], []);
  select(next);
}

function acceptVideo() {
  const wordless = ownEvents().find((event) => !hasWords(event));
  if (wordless) {
    select(wordless);
    return say(NEEDS_WORDS);
  }
  if (!isReviewed(stage.video)) apply({ events: ownEvents().map((event) => ({ ...event, isAccepted: true })), isReviewed: true });
  const after = list.shown.indexOf(stage.video);
  const next = [...list.shown.slice(after), ...list.shown.slice(0, after)].find((video) => !isReviewed(video));
  if (!next) return say("Every video in the list is reviewed. Download the labels to keep them.");
  pickVideo(next);
  focusRow();
}

function copyTrack({ events }) {
  apply(newDraft(events.map(({ start, end, sentence }) => newEvent(start, end, sentence))));
}

function undoOrRedo(from, to) {
  if (pending && from === undoable) return dropPending();
  const step = from.at(-1);
  if (!step) return;
  const { video } = step;
  const before = draftOf(video);
  const isDone = travel(from, to);
  if (video !== stage.video) pickVideo(video);
  say(isDone ? "" : "Another tab has changed that event since, so it stays as it is.");
  pending = isDone ? step.pending : null;
  const changed = changedKeys(before, draftOf(video));
  selectedKey = ownEvents().find((event) => changed.includes(event.key))?.key ?? selectedKey;
  showCorrection(video);
  if (!document.activeElement.closest("#editor li.selected, #toolbar")) focusRow();
}

// Shows what another tab has saved. If that lacks the event being typed in, its row stays.
function showForeignChange(load) {
  const typedIn = document.activeElement.matches("#editor :is(input, textarea)") && selectedEvent();
  const hadFocus = document.activeElement.closest("#editor li");
  const videos = load();
  if (typedIn) pending = eventIn(draftOf(stage.video), typedIn.key) ? null : typedIn;
  for (const video of videos) redrawListRow(video);
  if (videos.includes(stage.video)) drawEditor();
  drawToolbar();
  if (hadFocus && !hadFocus.isConnected) focusRow();
}
