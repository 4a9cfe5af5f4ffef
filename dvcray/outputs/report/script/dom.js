// The page's content, and the helpers that build and format elements.
const content = JSON.parse(document.getElementById("content").textContent);
const byId = (id) => document.getElementById(id);
const videosById = new Map(content.videos.map((video) => [video.id, video]));

// Children that are strings become text nodes, so no caption or id is ever read as markup.
function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  for (const child of children.flat(2)) if (child) element.append(child);
  return element;
}
const note = (...children) => make("p", { className: "note" }, ...children);
const holds = (parent, children) => children.length === parent.children.length && children.every((child, index) => child === parent.children[index]);
const link = (text, onclick) => make("button", { className: "link", onclick }, text);

// A long file name breaks at its punctuation.
const breakable = (name) => name.split(/(?=[._/])/).map((part, index) => [index > 0 && make("wbr"), part]);

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const counted = (number) => number.toLocaleString("en");
const fixed = (value, digits = 1) => (value == null ? "\u2013" : value.toFixed(digits).replace(/^-(?=[0.]+$)/, ""));
const share = (part, whole) => `${counted(part)} (${fixed(whole ? (100 * part) / whole : 0, 0)}%)`;
const percent = (fraction) => `${100 * clamp(fraction, 0, 1)}%`;
function clock(seconds) {
  const whole = Math.floor(Math.max(seconds, 0));
  return `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}
const spanText = (event) => `${clock(event.start)} to ${clock(event.end)}`;

function table(header, rows) {
  const row = (tag, cells) => make("tr", {}, cells.map((cell, index) => {
    const element = make(tag, {}, cell instanceof Node ? cell : String(cell));
    element.dataset.label = header[index];
    return element;
  }));
  return make("table", {}, make("thead", {}, row("th", header)), make("tbody", {}, rows.map((cells) => row("td", cells))));
}

function stackIfNarrow(element) {
  const pixelsOf = (cell) => (cell.cellIndex === 0 ? 100 : cell.matches("#list :not(.wide)") ? 64 : 80);
  const needed = [...element.rows[0].cells].reduce((sum, cell) => sum + pixelsOf(cell), 0);
  element.classList.toggle("stacked", element.parentNode.offsetWidth < needed);
}

function say(message) {
  byId("message").textContent = message;
}
