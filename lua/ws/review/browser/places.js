// Which rows some ids are of. A rerun's fit may round to the next id, so this matches places as verdicts.lua does.
import { data, valueOf } from "./columns.js";

const SIGMAS = 3;

export const idOf = (/** @type {number} */ row) => String(valueOf("id", row));

/** @param {string} id such as w3fa9c1_t12.346_dm413_b2, where `at` is a time or a frequency to the nearest `step` */
function placeIn(id) {
  const [, axis, at, decimals, dm, ending] = id.match(/^([a-z\d]+_[tf])(\d+\.(\d+))_dm(\d+)(.*)$/i) ?? [];
  if (!axis) return undefined;
  return { id, within: axis + ending.replace(/_\d+(?=_|$)/g, ""), at: +at, step: 10 ** -decimals.length, dm: +dm };
}

/**
 * @template T
 * @param {Map<string, T>} given by the ids of any run
 * @returns {Map<string, T>} those that are of rows here, by those rows' ids
 */
export function byOwnIds(given) {
  const rows = [...data.rejected.keys()], own = new Set(rows.map(idOf));
  const found = new Map([...given].filter(([id]) => own.has(id)));
  /** @type {Map<string, Set<{id: string, at: number, dm: number}>>} by observation and whole second, or hertz */
  const left = new Map();
  for (const id of given.keys()) {
    const place = own.has(id) ? undefined : placeIn(id), key = `${place?.within} ${Math.floor(place?.at ?? 0)}`;
    if (place) left.set(key, (left.get(key) ?? new Set()).add(place));
  }
  for (const row of left.size ? rows : []) {
    const place = placeIn(idOf(row));
    if (!place || found.has(place.id)) continue;
    const reach = 1.5 * place.step + Math.min(Number(valueOf("width_s", row)) / 2 || 0, 0.5);
    const dmReach = 1 + SIGMAS * (Number(valueOf("dm_error", row)) || 0);
    const cells = [-1, 0, 1].map((step) => left.get(`${place.within} ${Math.floor(place.at) + step}`) ?? new Set());
    const [best] = cells.flatMap((cell) => [...cell])
      .filter(({ at, dm }) => Math.abs(at - place.at) <= reach && Math.abs(dm - place.dm) <= dmReach)
      .sort((a, b) => Math.abs(a.at - place.at) - Math.abs(b.at - place.at));
    if (best) found.set(place.id, /** @type {T} */ (given.get(best.id)));
    cells.forEach((cell) => cell.delete(best));
  }
  return found;
}
