// The corrections' copy in the browser, which tabs and reports share.
// An item is {keys, rows, isReviewed, ancestors, time}. `keys` say which video it is of, and
// `ancestors` are the digests of the drafts that it began from or was downloaded as.
const [ITEM_PREFIX, VERSION_1_PREFIX] = ["dvcray-labels-2 ", "dvcray-labels-1 "];
const keysOf = (video) => (video.keys.length ? video.keys : [video.version_1_key]);
const videosByKey = new Map(content.videos.flatMap((video) => keysOf(video).map((key) => [key, video])));
const [itemsByVideo, corrections] = [new Map(), new Map()];
let hasUnsavedWork = false;

const newestFirst = (video) => [...(itemsByVideo.get(video)?.values() ?? [])].sort((a, b) => b.time - a.time);
const hasWorkInFile = (video) => Boolean(video.is_reviewed || video.accepted);

function eventsFrom(rows) {
  if (!rows.every(([start, end, sentence]) => Number.isFinite(start) && Number.isFinite(end) && typeof sentence === "string")) throw new TypeError();
  return rows.map(eventOf);
}

// Keeps an item in memory, and chooses between the video's newest item and its labels from --labels.
function hold(video, item) {
  if (!itemsByVideo.has(video)) itemsByVideo.set(video, new Map());
  if (itemsByVideo.get(video).get(item.name)?.time >= item.time) return;
  itemsByVideo.get(video).set(item.name, item);
  const [{ draft, ancestors }] = newestFirst(video);
  // A file with work that was done elsewhere comes first, unless this browser has work that is in no file.
  const isOvertaken = draft && hasWorkInFile(video) && !ancestors.includes(digestOf(startingDraft(video))) && ancestors.includes(digestOf(draft));
  draft && !isOvertaken ? corrections.set(video, draft) : corrections.delete(video);
  searchedTexts.delete(video);
}

// Versions of a video's labels that the one on show does not descend from.
function rivalsOf(video) {
  const items = newestFirst(video);
  if (!items.length) return [];
  const known = [digestOf(draftOf(video)), ...(corrections.has(video) || !items[0].draft ? items[0].ancestors : [])];
  const inFile = hasWorkInFile(video) ? [{ name: "labels in the file", draft: startingDraft(video) }] : [];
  const inBrowser = items.map(({ draft }) => ({ name: "labels saved in this browser", draft }));
  return [...inFile, ...inBrowser].filter(({ draft }) => draft && !known.includes(digestOf(draft)));
}

// With no draft, the item records that the corrections were dropped.
function store(video, draft, isDownloaded = false) {
  const [last] = newestFirst(video);
  const isVersion1 = last?.name.startsWith(VERSION_1_PREFIX);
  const name = last && !isVersion1 ? last.name : ITEM_PREFIX + keysOf(video)[0];
  const drafts = [startingDraft(video), isVersion1 && last.draft, isDownloaded && draft].filter(Boolean);
  const item = {
    keys: [...new Set([...keysOf(video), ...(last?.keys ?? [])])],
    ancestors: [...new Set([...(last?.ancestors ?? []), ...drafts.map(digestOf)])],
    time: Math.max(Date.now(), (last?.time ?? 0) + 1),
  };
  hold(video, { ...item, name, draft });
  try {
    localStorage.setItem(name, JSON.stringify({ ...item, rows: draft?.events.map(rowOf), isReviewed: draft?.isReviewed }));
  } catch {
    hasUnsavedWork = true;
  }
}

// With no storage there is nothing to load, and the first change says so.
function savedNames(prefix) {
  try {
    return Object.keys(localStorage).filter((name) => name.startsWith(prefix));
  } catch {
    return [];
  }
}

const sayDamaged = (video) => video && say(`The saved corrections of ${video.id} are damaged, and were not loaded.`);

// Gives the item's video, if this report has it.
function loadItem(name) {
  try {
    const text = localStorage.getItem(name);
    if (!text) return;
    const { keys, rows, isReviewed, ancestors, time } = JSON.parse(text);
    const video = keys.map((key) => videosByKey.get(key)).find(Boolean);
    if (video) hold(video, { name, keys, ancestors: [...ancestors], time, draft: rows && { events: eventsFrom(rows), isReviewed } });
    return video;
  } catch (error) {
    if (!(error instanceof DOMException)) sayDamaged(videosByKey.get(name.slice(ITEM_PREFIX.length)));
  }
}

// Another tab's change may not have been announced yet.
function reloadItems(video) {
  const names = [...keysOf(video).map((key) => ITEM_PREFIX + key), ...newestFirst(video).map((item) => item.name)];
  for (const name of new Set(names)) if (name.startsWith(ITEM_PREFIX)) loadItem(name);
}

// Version 1 saved only rows, under a hash of the id and the events that they began from. A label
// file of that version lacks the hash, so its video is known by having half of these events.
function loadVersion1() {
  const names = savedNames(VERSION_1_PREFIX);
  if (!names.length) return;
  const exact = new Map(content.videos.map((video) => [video.version_1_key, video]));
  const textOf = ({ start, end, sentence }) => JSON.stringify([start.toFixed(2), end.toFixed(2), sentence]);
  const fileEvents = (video) => (video.is_keyless_in_file ? (video.labels ?? video.earlier_labels ?? startingRows(video)) : []).map(eventOf).map(textOf);
  const owners = new Map();
  for (const video of content.videos) for (const text of new Set(fileEvents(video))) owners.set(text, owners.has(text) ? null : video);
  for (const name of names) {
    const key = name.slice(VERSION_1_PREFIX.length);
    try {
      const events = eventsFrom(JSON.parse(localStorage.getItem(name)));
      const found = events.map((event) => owners.get(textOf(event)));
      const numOthers = (video) => found.filter((each) => each !== video).length;
      const video = exact.get(key) ?? videosByKey.get(key) ?? found.find((each) => each && 2 * numOthers(each) <= found.length);
      if (!video) continue;
      // These have no time, so they rank below all that do: this report's own, then those most like the file.
      const time = exact.has(key) ? 0 : -1 - numOthers(video);
      const ancestors = exact.has(key) ? [digestOf(startingDraft(video))] : [];
      hold(video, { name, keys: [], ancestors, time, draft: { events, isReviewed: events.every((event) => event.isAccepted) } });
    } catch {
      sayDamaged(exact.get(key));
    }
  }
}

function loadCorrections() {
  savedNames(ITEM_PREFIX).forEach(loadItem);
  loadVersion1();
}
