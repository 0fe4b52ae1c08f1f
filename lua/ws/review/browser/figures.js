// The figures of one event's beams, or a gallery of many events.
import { data, isEmpty, shown, valueOf } from "./columns.js";
import { find, make } from "./dom.js";
import { eventMark } from "./verdicts.js";

export const GALLERY = 12; // events on one of its pages
const AHEAD = 3; // events whose figures are loaded before they are wanted

const pane = find("#figures", HTMLElement);

/** @param {number} row */
function picture(row) {
  const src = data.figures[row];
  const missing = (/** @type {string} */ why) => make("p", { className: "missing" }, `No figure: ${why}.`);
  if (!src) return missing(data.faults[row] ?? "only the best rows were drawn");
  const image = make("img", { src, alt: `Figure of ${valueOf("id", row)}` });
  image.onerror = () => image.replaceWith(missing(`${src} is not drawn yet, or was not copied with this page`));
  return image;
}

/** @param {number} row */
function caption(row) {
  const parts = [["beam", "beam "], ["snr", "S/N "], ["dm", "DM "], ["name", ""]]
    .filter(([name]) => !isEmpty(valueOf(name, row)))
    .map(([name, label]) => label + shown(name, valueOf(name, row)));
  return parts.join(" · ");
}

/** @param {number} row */
function doubts(row) {
  const said = [
    data.rejected[row] && `Rejected, ${valueOf("reason", row) || "with no reason given"}`,
    valueOf("multibeam", row) === true &&
    `In ${valueOf("nbeams_similar", row) ?? "many"} beams alike, as interference is`,
    valueOf("error", row),
  ];
  return said.filter(Boolean).map((text) => make("p", { className: "doubt" }, String(text)));
}

/**
 * @param {number} row
 * @param {() => void} onclick
 * @param {Node[]} more
 */
function small(row, onclick, ...more) {
  return make("figure", { onclick }, make("figcaption", {}, ...more, caption(row)), picture(row));
}

/**
 * @param {number[] | undefined} event
 * @param {number} beam which of its rows is large
 * @param {(beam: number) => void} choose
 */
export function showEvent(event, beam, choose) {
  if (!event) return pane.replaceChildren(make("p", { className: "missing" }, "No event is listed."));
  const row = event[beam], { verdict } = eventMark(event);
  const badge = make("span", { className: "badge" }, verdict || "not judged");
  badge.dataset.verdict = verdict;
  const facts = data.columns
    .filter(({ name, values }) => !isEmpty(values[row]) && name !== "verdict" && name !== "note")
    .map(({ name, values }) => make("div", {}, make("dt", {}, name), make("dd", {}, shown(name, values[row]))));
  const others = event.flatMap((other, i) =>
    i === beam ? [] : [small(other, () => choose(i), new Text(data.rejected[other] ? "rejected · " : ""))]
  );
  pane.replaceChildren(
    make("h3", {}, badge, caption(row), make("span", { className: "note" }, String(valueOf("id", row)))),
    ...doubts(row),
    make(
      "div",
      { className: `beams ${isEmpty(valueOf("period_s", row)) ? "bursts" : "folds"}` },
      make("figure", { id: "main" }, picture(row)),
      make("div", { id: "others", hidden: !others.length }, ...others),
    ),
    make("dl", { className: "facts" }, ...facts),
  );
}

/**
 * @param {number[][]} events
 * @param {number} position
 * @param {(position: number) => void} choose
 */
export function showGallery(events, position, choose) {
  const first = position - position % GALLERY;
  const cards = events.slice(first, first + GALLERY).map((event, i) => {
    const card = small(event[0], () => choose(first + i), new Text(event[1] ? `${event.length} beams · ` : ""));
    if (data.rejected[event[0]]) {
      card.append(make("figcaption", { className: "doubt" }, String(valueOf("reason", event[0]) ?? "")));
    }
    card.dataset.verdict = eventMark(event).verdict;
    card.setAttribute("aria-current", String(first + i === position));
    return card;
  });
  pane.replaceChildren(make("div", { id: "gallery" }, ...cards));
  cards[position - first]?.scrollIntoView({ block: "nearest" });
}

/**
 * @param {number[][]} events
 * @param {number} position
 */
export function loadAhead(events, position) {
  for (const [row] of events.slice(position + 1, position + 1 + AHEAD)) {
    const src = data.figures[row];
    if (src) make("img", { src });
  }
}
