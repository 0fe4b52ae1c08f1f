// Verdicts and notes, by id. The browser keeps each under its own key, so two tabs do not undo each other's work.
import { data, valueOf } from "./columns.js";
import { quoted, readColumns } from "./csv.js";
import { make, tell } from "./dom.js";
import { byOwnIds, idOf } from "./places.js";

/** @typedef {{verdict: string, note: string}} Mark */

export const KINDS = ["burst", "pulsar", "interference", "noise"];
const PREFIX = `whistler ${location.pathname.replace(/index\.html$/, "")} `;
const UNMARKED = { verdict: "", note: "" };

/** @type {Map<string, Mark>} */
const marks = new Map();
/** @type {{event: number[], before: Map<string, Mark>}[]} */
const changes = [];
/** @type {Map<string, string>} the ids under which rows' marks are kept, which may be an earlier run's */
let keptAs = new Map();

const isSet = (/** @type {Mark | undefined} */ mark) => Boolean(mark?.verdict || mark?.note);

/** @param {() => void} use */
function withStorage(use) {
  try {
    use();
  } catch {
    tell("This browser will not keep verdicts, or has no room for more. Export them before you leave the page.");
  }
}

/** @param {string} id */
function stored(id) {
  const [verdict, ...note] = (localStorage.getItem(PREFIX + id) ?? "").split(" ");
  return { verdict: KINDS.includes(verdict) ? verdict : "", note: note.join(" ") };
}

/** @param {string | null} key that another tab has changed */
export function recall(key) {
  if (key?.startsWith(PREFIX)) marks.set(key.slice(PREFIX.length), stored(key.slice(PREFIX.length)));
}

/** Starts from the table's own verdicts, over which those given in this browser count. */
export function restore() {
  for (const row of data.rejected.keys()) {
    const mark = { verdict: String(valueOf("verdict", row) ?? ""), note: String(valueOf("note", row) ?? "") };
    if (isSet(mark)) marks.set(idOf(row), mark);
  }
  withStorage(() => {
    const kept = Object.keys(localStorage).filter((key) => key.startsWith(PREFIX));
    keptAs = byOwnIds(kept.map((key) => key.slice(PREFIX.length)));
    keptAs.forEach((earlier, id) => marks.set(id, stored(earlier)));
  });
}

/** @param {number} row */
export const markOf = (row) => marks.get(idOf(row)) ?? UNMARKED;

/**
 * A rerun may have given an event another best row.
 * @param {number[]} event
 */
export const eventMark = (event) => markOf(event.find((row) => isSet(markOf(row))) ?? event[0]);

/** @param {Map<string, Mark>} some */
function store(some) {
  some.forEach((mark, id) => marks.set(id, mark));
  withStorage(() => {
    for (const [id, { verdict, note }] of some) {
      const earlier = keptAs.get(id) ?? id;
      localStorage.setItem(PREFIX + id, `${verdict} ${note}`);
      if (earlier !== id) localStorage.removeItem(PREFIX + earlier); // or the next rerun might bring it back
    }
  });
}

/**
 * @param {Map<string, Mark>} some
 * @param {number[]} event to go back to if this is undone
 */
function change(some, event) {
  changes.push({ event, before: new Map([...some.keys()].map((id) => [id, marks.get(id) ?? UNMARKED])) });
  store(some);
}

/**
 * @param {number[][]} events
 * @param {Partial<Mark>} given
 */
export function mark(events, given) {
  const some = new Map();
  for (const event of events) {
    const both = { ...eventMark(event), ...given };
    for (const row of event) some.set(idOf(row), both);
  }
  change(some, events[0]);
}

/** Returns the event whose mark was taken back. */
export function undo() {
  const last = changes.pop();
  if (last) store(last.before);
  return last?.event;
}

/** Downloads a line for each row of the events that have a verdict or a note. */
export function exportVerdicts() {
  const lines = new Map();
  for (const event of data.events) {
    const shared = eventMark(event);
    for (const row of isSet(shared) ? event : []) {
      const { verdict, note } = isSet(markOf(row)) ? markOf(row) : shared;
      lines.set(idOf(row), [idOf(row), verdict, note].map(quoted).join(",") + "\n");
    }
  }
  const href = URL.createObjectURL(new Blob(["id,verdict,note\n", ...lines.values()], { type: "text/csv" }));
  make("a", { href, download: "verdicts.csv" }).click();
}

/**
 * Takes an export's verdicts. If one is wrong it takes none, and throws why.
 * @param {string} text
 * @returns {string} what came of it
 */
export function importVerdicts(text) {
  /** @type {Map<string, Mark>} with the unjudged too, which keep a neighbour's verdict from their rows */
  const listed = new Map();
  for (const [i, [id, typed, note]] of readColumns(text, ["id", "verdict"], ["note"]).entries()) {
    const verdict = typed.toLowerCase();
    if (verdict && !KINDS.includes(verdict)) {
      throw new Error(`row ${i + 1} has the verdict '${verdict}', which is not one of the four`);
    }
    listed.set(id, { verdict, note });
  }
  const some = new Map();
  for (const [own, given] of byOwnIds(listed.keys())) if (isSet(listed.get(given))) some.set(own, listed.get(given));
  const others = [...listed.values()].filter(isSet).length - some.size;
  change(some, []);
  return `${some.size} loaded${others ? `; ${others} of no candidate here` : ""}.`;
}
