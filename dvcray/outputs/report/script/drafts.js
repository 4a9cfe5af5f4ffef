// A draft is one version of a video's labels: {events, isReviewed}. It is never changed, only replaced.
const startingDrafts = new Map();

// An event keeps its key through every change and in every tab, so that its row keeps the focus.
const newEvent = (start, end, sentence) => ({ key: Math.random().toString(36).slice(2, 10), start, end, sentence, isAccepted: false });
const rowOf = ({ start, end, sentence, isAccepted, key }) => [start, end, sentence, isAccepted, key];
const eventOf = ([start, end, sentence, isAccepted, key], index) => ({ key: key ?? `${index} ${start}`, start, end, sentence, isAccepted: isAccepted === true });
const isSame = (event, other) => JSON.stringify(event && rowOf(event)) === JSON.stringify(other && rowOf(other));
const inTimeOrder = (events) => events.toSorted((a, b) => a.start - b.start || a.end - b.end);
const startingRows = (video) => video.labels ?? video.models.find((own) => own.events)?.events;

// A video with no events is reviewed only when the user says so.
const newDraft = (events) => ({ events: inTimeOrder(events), isReviewed: events.length > 0 && events.every((event) => event.isAccepted) });

function startingDraft(video) {
  if (!startingDrafts.has(video)) {
    const isReviewed = Boolean(video.is_reviewed);
    const events = (startingRows(video) ?? []).map((row, index) => eventOf([...row, isReviewed || video.accepted?.[index]], index));
    startingDrafts.set(video, { events: inTimeOrder(events), isReviewed });
  }
  return startingDrafts.get(video);
}

// A 64-bit FNV-1a hash of what the label file would say.
function digestOf({ events, isReviewed }) {
  let hash = 0xcbf29ce484222325n;
  for (const character of JSON.stringify([isReviewed, events.map((event) => [event.start.toFixed(3), event.end.toFixed(3), event.sentence, event.isAccepted])])) {
    hash = BigInt.asUintN(64, (hash ^ BigInt(character.codePointAt(0))) * 0x100000001b3n);
  }
  return hash.toString(36);
}

const eventIn = (draft, key) => draft.events.find((event) => event.key === key);
function changedKeys(draft, other) {
  const keys = new Set([...draft.events, ...other.events].map((event) => event.key));
  return [...keys].filter((key) => !isSame(eventIn(draft, key), eventIn(other, key)));
}

// Makes in `current` the change that leads from `before` to `after`, and leaves its other events alone.
function patched(current, before, after) {
  const keys = changedKeys(before, after);
  return newDraft([...current.events.filter((event) => !keys.includes(event.key)), ...after.events.filter((event) => keys.includes(event.key))]);
}
