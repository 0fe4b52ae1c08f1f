// CSV as whistler writes it, in which an apostrophe keeps a spreadsheet from running text as a formula.

const NEEDS_APOSTROPHE = /^'*[=+\-@\t\r]|^['\s\d.+\-−]*,/;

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
 * The cells of each line, also of a file that a spreadsheet has saved again.
 * @param {string} file
 */
export function parse(file) {
  const text = file.replace(/^\uFEFF?(sep=.\r?\n)?/, "") + "\n";
  const separator = text.match(/[,;\t]/)?.[0] ?? ",";
  const cell = new RegExp(`(?:"([^"]*(?:""[^"]*)*)"|([^${separator}\r\n]*))(${separator}|\r\n?|\n)`, "gy");
  /** @type {string[][]} */
  const lines = [[]];
  for (const [, inQuotes, bare, end] of text.matchAll(cell)) {
    lines[lines.length - 1].push(unprotected(inQuotes?.replaceAll('""', '"') ?? bare.trim()));
    if (end !== separator) lines.push([]);
  }
  return lines.filter((line) => line.some(Boolean));
}
