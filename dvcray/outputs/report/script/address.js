// What is on show is kept in the address, so that a reload, Back or a sent link shows the same.
const view = { video: "", t: "", q: "", sort: "", only: "", correct: "" };
let lastStep, retry;

function readAddress() {
  const given = new URLSearchParams(location.hash.slice(1));
  for (const key in view) view[key] = given.get(key) ?? "";
  lastStep = undefined;
  clearTimeout(retry);
}

// Back undoes a step. A run of steps of one name, such as the letters of a search, is one.
function beginStep(name) {
  if (!name || name !== lastStep) changeHistory("pushState", location.href);
  lastStep = name;
}

function remember(changes) {
  Object.assign(view, changes);
  const hash = `#${new URLSearchParams(Object.entries(view).filter(([, value]) => value))}`;
  changeHistory("replaceState", hash);
  // Browsers turn away a page that does this very often.
  clearTimeout(retry);
  if (hash !== (location.hash || "#")) retry = setTimeout(remember, 1000);
}

function changeHistory(method, url) {
  try {
    history[method](null, "", url);
  } catch {
    // A sandboxed frame, such as MLflow's viewer, may have no history of its own.
  }
}
