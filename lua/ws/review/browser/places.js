// Which rows some ids are of. A rerun's fit may round to the next id, so this matches places as verdicts.lua does.
import { data, valueOf } from "./columns.js";

const SIGMAS = 3;
const DM_STEP = 10; // as in ids.lua
const MOST_REACH = 0.5; // seconds or hertz

export const idOf = (/** @type {number} */ row) => String(valueOf("id", row));

/** @param {string} id such as w3fa9c1_t12.35_dm410_b2, where `at` is a time or a frequency to the nearest `step` */
function placeIn(id) {
  const [, axis, at, decimals, dm, ending] = id.match(/^([a-z\d]+_[tf])(\d+\.(\d+))_dm(\d+)(.*)$/i) ?? [];
  if (!axis) return undefined;
  return { id, within: axis + ending.replace(/_\d+(?=_|$)/g, ""), at: +at, step: 10 ** -decimals.length, dm: +dm };
}

/**
 * Where a row is on one axis, and how far from there its id may have been.
 * @param {unknown} value
 * @param {number} rounded as in its id
 * @param {number} step
 * @param {number} play how far another search may have placed it
 */
function rangeOf(value, rounded, step, play) {
  const agrees = typeof value === "number" && Math.abs(value - rounded) <= 0.6 * step;
  return agrees ? [value, 0.6 * step + play] : [rounded, 1.5 * step + play];
}

/**
 * @param {number} row
 * @param {Map<string, Set<{id: string, at: number, dm: number}>>} left by observation and whole second, or hertz
 */
function nearest(row, left) {
  const own = placeIn(idOf(row));
  if (!own) return undefined;
  const periodic = own.within.includes("_f");
  const size = (/** @type {string} */ name) => Math.abs(Number(valueOf(name, row))) || 0;
  const play = periodic ? SIGMAS * size("period_error_s") * own.at ** 2 : size("width_s") / 2;
  const [at, reach] = rangeOf(periodic || valueOf("time_s", row), own.at, own.step, Math.min(play, MOST_REACH));
  const dmPlay = SIGMAS * size("dm_error") + (periodic ? own.dm / 2 : 0);
  const [dm, dmReach] = rangeOf(periodic || valueOf("dm", row), own.dm, periodic ? 1 : DM_STEP, dmPlay);
  return [-1, 0, 1]
    .flatMap((step) => {
      const cell = left.get(`${own.within} ${Math.floor(at) + step}`) ?? new Set();
      return [...cell].map((place) => ({ row, cell, place, distance: Math.abs(place.at - at) }));
    })
    .filter(({ place, distance }) => distance <= reach && Math.abs(place.dm - dm) <= dmReach)
    .sort((a, b) => a.distance - b.distance).at(0);
}

/**
 * @param {Iterable<string>} given the ids of any run
 * @returns {Map<string, string>} those that are of rows here, by those rows' ids
 */
export function byOwnIds(given) {
  const rows = [...data.rejected.keys()], own = new Set(rows.map(idOf));
  const found = new Map(), left = new Map();
  for (const id of given) {
    const place = placeIn(id), key = `${place?.within} ${Math.floor(place?.at ?? 0)}`;
    if (own.has(id)) found.set(id, id);
    else if (place) left.set(key, (left.get(key) ?? new Set()).add(place));
  }
  const claims = (left.size ? rows : []).flatMap((row) => !found.has(idOf(row)) && nearest(row, left) || []);
  for (const { row } of claims.sort((a, b) => a.distance - b.distance)) {
    const best = nearest(row, left);
    if (!best) continue;
    found.set(idOf(row), best.place.id);
    best.cell.delete(best.place);
  }
  return found;
}
