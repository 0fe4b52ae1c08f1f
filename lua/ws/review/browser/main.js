// Keys and buttons.
import { data } from "./columns.js";
import { textOf } from "./csv.js";
import { find, tell } from "./dom.js";
import { GALLERY, loadAhead, showEvent, showGallery } from "./figures.js";
import { List } from "./list.js";
import { eventMark, exportVerdicts, importVerdicts, KINDS, mark, recall, restore, undo } from "./verdicts.js";

const viewer = find("#viewer", HTMLElement);
const noteBox = find("#note", HTMLInputElement);
const restBox = find("#rest", HTMLSelectElement);
const fileBox = find("#file", HTMLInputElement);

let beam = 0;
let gallery = false;

// A page on disk that uses storage before Chromium has registered it can be given a store that is never saved. The
// browser answers this only after that.
await navigator.permissions?.query({ name: "persistent-storage" }).catch(() => {});
restore();
const list = new List(() => show(0));
const isOpen = (/** @type {number[]} */ event) => !eventMark(event).verdict;

/** @param {number} chosen which of the present event's beams is large */
function show(chosen) {
  const event = list.present, listed = list.events.length;
  beam = event ? (chosen + event.length) % event.length : 0;
  if (gallery) showGallery(list.events, list.position, (position) => list.go(position));
  else showEvent(event, beam, show);
  loadAhead(list.events, list.position);
  noteBox.value = event ? eventMark(event).note : "";
  const verdicts = data.events.map((each) => eventMark(each).verdict);
  const counts = KINDS.map((kind) => `${verdicts.filter((verdict) => verdict === kind).length} ${kind}`);
  find("#count", HTMLElement).textContent = `${event ? list.position + 1 : 0} of ${listed}, ` +
    `${list.events.filter(isOpen).length} to judge · ${counts.join(", ")}`;
}

/** @param {string} verdict */
function judge(verdict) {
  tell("");
  if (list.present) mark([list.present], { verdict });
  list.go(list.position + (verdict ? 1 : 0));
}

/** @param {number} from */
function nextOpen(from) {
  const next = list.events.findIndex((event, i) => i >= from && isOpen(event));
  list.go(next >= 0 ? next : list.events.findIndex(isOpen));
}

/** @type {Map<string, () => void>} those that act once, however long they are held */
const COMMANDS = new Map(Object.entries({
  b: () => judge("burst"),
  p: () => judge("pulsar"),
  i: () => judge("interference"),
  n: () => judge("noise"),
  u: () => judge(""),
  z: () => {
    tell("");
    const position = list.events.indexOf(undo() ?? []);
    list.go(position >= 0 ? position : list.position);
  },
  c: () => noteBox.focus(),
  e: exportVerdicts,
  g: () => {
    gallery = viewer.classList.toggle("gallery");
    show(0);
  },
}));

/** @type {Map<string, () => void>} */
const MOVES = new Map(Object.entries({
  j: () => list.go(list.position + 1),
  k: () => list.go(list.position - 1),
  arrowdown: () => list.go(list.position + 1),
  arrowup: () => list.go(list.position - 1),
  arrowright: () => gallery ? list.go(list.position + 1) : show(beam + 1),
  arrowleft: () => gallery ? list.go(list.position - 1) : show(beam - 1),
  pagedown: () => list.go(list.position + GALLERY),
  pageup: () => list.go(list.position - GALLERY),
  home: () => list.go(0),
  end: () => list.go(list.events.length),
  ".": () => nextOpen(list.position + 1),
}));

addEventListener("keydown", (press) => {
  const key = press.key.toLowerCase(), target = press.target;
  if (target instanceof HTMLInputElement) {
    if (key === "escape" || key === "enter") target.blur();
    return;
  }
  // In a report, keys scroll the page until the list is in view, and mark nothing unseen.
  const { top, bottom } = viewer.getBoundingClientRect();
  const act = MOVES.get(key) ?? COMMANDS.get(key);
  if (!act || press.ctrlKey || press.metaKey || press.altKey || top > innerHeight / 2 || bottom < innerHeight / 2) {
    return;
  }
  press.preventDefault(); // or a menu that was left in focus would take the key as a choice
  if (!press.repeat || MOVES.has(key)) act();
});

for (const button of viewer.querySelectorAll("button")) {
  const act = COMMANDS.get(button.dataset.key ?? "");
  if (act) button.onclick = act;
}

noteBox.oninput = () => {
  if (list.present) mark([list.present], { note: noteBox.value });
  list.draw();
};

restBox.onchange = () => {
  const rest = list.events.filter(isOpen);
  if (rest.length) mark(rest, { verdict: restBox.value });
  tell(`${rest.length} marked as ${restBox.value}; z undoes that.`);
  restBox.value = "";
  restBox.blur();
  list.go(list.position);
};

find("#load", HTMLElement).onclick = () => fileBox.click();
fileBox.onchange = async () => {
  for (const file of fileBox.files ?? []) {
    const outcome = await textOf(file).then(importVerdicts).catch((fault) => `${fault.message}; nothing was loaded.`);
    tell(`${file.name}: ${outcome}`);
  }
  fileBox.value = "";
  list.go(list.position);
};
find("#message", HTMLElement).onclick = () => tell("");

addEventListener("storage", ({ key }) => {
  recall(key);
  list.draw();
  show(beam);
});

list.arrange();
nextOpen(0);
