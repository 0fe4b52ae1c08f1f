// Which rows some ids are of. A rerun's fit may round to the next id, so verdicts.lua gives each row a window.
import { data, valueOf } from "./columns.js";

/** @typedef {{id: string, within: string, at: number, dm: number}} Place */

export const idOf = (/** @type {number} */ row) => String(valueOf("id", row));

/**
 * @param {string} id such as w3fa9c1_t12.35_dm410_b2, where `at` is a time or a frequency
 * @returns {Place | undefined}
 */
function placeIn(id) {
  const [, axis, at, dm, ending] = id.match(/^([a-zA-Z\d]+_[tf])(\d+\.\d+)_dm(\d+)(.*)$/s) ?? [];
  return axis ? { id, within: axis + ending.replace(/_\d+(?=_|$)/g, ""), at: +at, dm: +dm } : undefined;
}

/**
 * @param {number} row
 * @param {Map<string, Set<Place>>} left by observation and whole second, or hertz
 */
function nearest(row, left) {
  const [at, reach, dm, dmReach] = data.windows[row], within = placeIn(idOf(row))?.within;
  return [-1, 0, 1]
    .flatMap((step) => {
      const cell = left.get(`${within} ${Math.floor(at) + step}`) ?? new Set();
      return [...cell].map((place) => ({ row, cell, place, distance: Math.abs(place.at - at) }));
    })
    .filter(({ place }) => place.at >= at - reach && place.at <= at + reach && Math.abs(place.dm - dm) <= dmReach)
    .sort((a, b) => a.distance - b.distance || a.place.at - b.place.at).at(0);
}

/**
 * @param {Iterable<string>} given the ids of any run
 * @returns {Map<string, string>} those that are of rows here, by those rows' ids
 */
export function byOwnIds(given) {
  const rows = [...data.rejected.keys()], own = new Set(rows.map(idOf));
  const found = new Map(), left = new Map();
  for (const id of [...given].sort()) {
    const place = placeIn(id), key = `${place?.within} ${Math.floor(place?.at ?? 0)}`;
    if (own.has(id)) found.set(id, id);
    else if (place) left.set(key, (left.get(key) ?? new Set()).add(place));
  }
  const claims = (left.size ? rows : []).flatMap((row) => !found.has(idOf(row)) && nearest(row, left) || []);
  for (const { row } of claims.sort((a, b) => a.distance - b.distance)) {
    const best = !found.has(idOf(row)) && nearest(row, left);
    if (!best) continue;
    found.set(idOf(row), best.place.id);
    best.cell.delete(best.place);
  }
  return found;
}
