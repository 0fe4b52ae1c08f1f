// CSV as whistler writes it, in which an apostrophe keeps a spreadsheet from running text as a formula.

const NEEDS_APOSTROPHE = /^'*[=+\-@\t\r]|^[' \t-\r\d.+\-−\u00a0\u202f]*,/; // as in csv_write.c

/** @param {string} text */
export function quoted(text) {
  // A spreadsheet that splits at semicolons or tabs ignores the quotes, and so starts cells within this one.
  const safe = (NEEDS_APOSTROPHE.test(text) ? "'" : "") + text.replace(/([;\t\r\n])(['"]*[=+\-@])/g, "$1'$2");
  return `"${safe.replaceAll('"', '""')}"`;
}

/** @param {string} cell */
function unprotected(cell) {
  const text = cell.replace(/([;\t\r\n])'(['"]*[=+\-@])/g, "$1$2");
  return text.startsWith("'") && NEEDS_APOSTROPHE.test(text.slice(1)) ? text.slice(1) : text;
}

/**
 * UTF-8, or UTF-16 with its mark. Anything else is taken for Windows' own code, in which Excel saves.
 * @param {Blob} file
 */
export async function textOf(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(bytes);
  } catch {
    return new TextDecoder(bytes[0] === 0xff ? "utf-16le" : bytes[0] === 0xfe ? "utf-16be" : "latin1").decode(bytes);
  }
}

/**
 * Each line's cells. Text may follow a closing quote, as in Python's csv and in spreadsheets.
 * @param {string} text
 * @param {string} separator
 */
function split(text, separator) {
  const cell = new RegExp(` *(?:"([^"]*(?:""[^"]*)*)("?))?([^${separator}\r\n]*)([${separator}\n]|\r\n?|$)`, "gy");
  /** @type {string[][]} */
  const lines = [[]];
  for (const [, inQuotes = "", closing, bare, end] of text.matchAll(cell)) {
    if (closing === "") return { lines, unclosed: true };
    lines[lines.length - 1].push(
      unprotected(inQuotes.replaceAll('""', '"') + (closing ? bare.trimEnd() : bare.trim())),
    );
    if (end !== separator) lines.push([]);
  }
  return { lines, unclosed: false };
}

/**
 * The named cells of each row, also of a file that a spreadsheet has saved again. The first line that has the needed
 * names, with any separator, is the header. Throws what is wrong with the file.
 * @param {string} text
 * @param {string[]} needed in lower case
 * @param {string[]} optional
 */
export function readColumns(text, needed, optional) {
  const placeIn = (/** @type {string[]} */ line, /** @type {string} */ name) =>
    line.findIndex((cell) => cell.toLowerCase() === name);
  const [found] = [...",;\t|"]
    .map((separator) => split(text, separator))
    .map((way) => ({ ...way, header: way.lines.findIndex((line) => needed.every((name) => placeIn(line, name) >= 0)) }))
    .filter(({ header }) => header >= 0)
    .sort((a, b) => a.header - b.header);
  if (!found) throw new Error(`it needs the columns ${needed.join(" and ")}`);
  const rows = found.lines.slice(found.header + 1).filter((line) => line.some(Boolean));
  if (found.unclosed) throw new Error(`a quote is never closed, at about row ${rows.length || 1}`);
  const places = [...needed, ...optional].map((name) => placeIn(found.lines[found.header], name));
  return rows.map((line) => places.map((place) => line[place] ?? ""));
}
