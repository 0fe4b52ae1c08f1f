// The table that the page holds: its columns, and how their values are shown, filtered and sorted.
import { find } from "./dom.js";

/** @typedef {number | string | boolean | null} Value */
/** @typedef {number[]} Rows an event's, the best first */
/** @typedef {{name: string, at: (row: number) => Value, numeric: boolean}} Column */
/**
 * @typedef {object} Data from viewer.lua; all but the events are by row
 * @property {{name: string, values: Value[]}[]} columns
 * @property {Rows[]} events
 * @property {boolean[]} rejected
 * @property {(string | null)[]} figures
 * @property {(string | null)[]} faults why there is no figure
 * @property {number[][]} windows where its id may have been: a time or frequency, a DM, and the reach of each
 */

/** @type {Data} */
export const data = JSON.parse(find("#data", HTMLScriptElement).text);

const FIRST = "snr dm period_s time_s beam beams name reason width_s score".split(" ");
/** @type {Record<string, number>} */
const DECIMALS = { snr: 1, dm: 2, score: 2, time_s: 4, file_time_s: 4, mjd: 9, mjd_inf: 9, mjd_bary: 9 };
const collator = new Intl.Collator("en", { numeric: true });
const byName = new Map(data.columns.map(({ name, values }) => [name, values]));

/** @param {Value} value */
export const isEmpty = (value) => value === null || value === "";

/**
 * @param {string} name
 * @param {number} row
 */
export const valueOf = (name, row) => byName.get(name)?.[row] ?? null;

/**
 * @param {string} name
 * @param {Value} value
 */
export function shown(name, value) {
  if (typeof value !== "number") return String(value ?? "");
  if (Object.hasOwn(DECIMALS, name)) return value.toFixed(DECIMALS[name]);
  return String(
    Number.isInteger(value) ? value : Number(value.toPrecision(/^(period(_bary)?_s|freq_hz)$/.test(name) ? 9 : 4)),
  );
}

/** Those that hold anything, with what is most needed for judging first. */
export function tableColumns() {
  /** @type {Value[]} */
  const beams = Array(data.rejected.length);
  for (const rows of data.events) for (const row of rows) beams[row] = rows.length;
  const all = data.columns.filter(({ name }) => name !== "verdict" && name !== "note");
  if (data.events.length < beams.length && !byName.has("beams")) all.push({ name: "beams", values: beams });
  const place = (/** @type {string} */ name) => FIRST.includes(name) ? FIRST.indexOf(name) : FIRST.length;
  return all
    .filter(({ values }) => !values.every(isEmpty))
    .sort((a, b) => place(a.name) - place(b.name))
    .map(({ name, values }) => ({
      name,
      at: (/** @type {number} */ row) => values[row],
      numeric: values.some((value) => typeof value === "number"),
    }));
}

/**
 * The test that a typed filter stands for; none if it means nothing.
 * @param {Column} column
 * @param {string} typed
 * @returns {((value: Value) => boolean) | null}
 */
export function filterOf(column, typed) {
  const text = typed.trim().toLowerCase().replaceAll("−", "-");
  if (text.startsWith("!")) {
    const test = filterOf(column, text.slice(1) || "=");
    return test && ((value) => !test(value));
  } else if (text === "=") {
    return isEmpty;
  } else if (!column.numeric) {
    const plain = (/** @type {Value} */ value) => String(value ?? "").toLowerCase();
    return text.startsWith("=") ? (value) => plain(value) === text.slice(1) : (value) => plain(value).includes(text);
  }
  const number = (/** @type {string} */ part) => Number(part.replace(",", ".").trim() || NaN);
  const [, sign, rest] = text.match(/^([<>]?=?)(.*)$/) ?? [];
  const ends = rest.match(/^(.*?)\.\.(.*)$/) ?? rest.match(/^(.*\d)\s*-(.+)$/);
  const low = ends ? number(ends[1] || "-Infinity") : sign[0] === "<" ? -Infinity : number(rest);
  const high = ends ? number(ends[2] || "Infinity") : sign[0] === ">" ? Infinity : number(rest);
  if (Number.isNaN(low) || Number.isNaN(high)) return null;
  // A plain number stands for all that round to it.
  const slack = ends || /[<>e]/.test(text) ? 0 : 0.5 * 10 ** -(rest.split(/[.,]/)[1]?.length ?? 0);
  const excluded = sign === "<" ? high : sign === ">" ? low : NaN;
  return (value) => typeof value === "number" && value >= low - slack && value <= high + slack && value !== excluded;
}

/**
 * Empty values go last either way.
 * @param {Value} a
 * @param {Value} b
 * @param {number} sign
 */
export function compare(a, b, sign) {
  if (isEmpty(a) || isEmpty(b)) return Number(isEmpty(a)) - Number(isEmpty(b));
  return sign * (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b)));
}
