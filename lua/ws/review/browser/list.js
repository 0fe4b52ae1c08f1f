// The list of events. Only the lines in view exist as elements, so its length costs nothing.
import { compare, data, filterOf, shown, tableColumns } from "./columns.js";
import { find, make } from "./dom.js";
import { eventMark } from "./verdicts.js";

/** @typedef {import("./columns.js").Column} ListColumn */

const LINE_PX = 24; // as in style.css
const SAMPLE = 200; // events from which the columns' widths are judged

export class List {
  /** @type {number[][]} those that pass the filters, in order */
  events = [];
  position = 0;
  #box = find("#list", HTMLElement);
  #head = find("#list thead", HTMLElement);
  #body = find("#list tbody", HTMLElement);
  #shown = find("#shown", HTMLSelectElement);
  /** @type {(ListColumn & {heading: HTMLElement, filter: HTMLInputElement})[]} */
  #columns;
  #order = { name: "", sign: 1 };
  #moved;

  /** @param {() => void} moved is told when another event is the present one */
  constructor(moved) {
    this.#moved = moved;
    const eventOf = new Map(data.events.flatMap((event) => event.map((row) => [row, event])));
    const marked = (/** @type {"verdict" | "note"} */ name) => ({
      name,
      numeric: false,
      at: (/** @type {number} */ row) => eventMark(eventOf.get(row) ?? [row])[name],
    });
    this.#columns = [marked("verdict"), ...tableColumns(), marked("note")].map((column) => this.#withHeading(column));
    this.#head.append(
      make("tr", {}, ...this.#columns.map((column) => column.heading)),
      make("tr", {}, ...this.#columns.map((column) => make("td", {}, column.filter))),
    );
    if (data.rejected.every(Boolean)) this.#shown.value = "rejected";
    this.#shown.onchange = () => (this.#shown.blur(), this.arrange());
    this.#box.onscroll = () => this.draw();
    new ResizeObserver(() => this.draw()).observe(this.#box);
  }

  /** @returns {number[] | undefined} */
  get present() {
    return this.events[this.position];
  }

  /** @param {ListColumn} column */
  #withHeading(column) {
    const onclick = () => {
      const first = column.numeric && column.name !== "time_s" ? -1 : 1;
      this.#order = { name: column.name, sign: this.#order.name === column.name ? -this.#order.sign : first };
      this.arrange();
    };
    const heading = make("th", {}, make("button", { type: "button", onclick }, column.name));
    const step = Math.ceil(data.events.length / SAMPLE);
    const sample = data.events.filter((_, i) => i < SAMPLE || i % step === 0);
    const lengths = sample.map((event) => shown(column.name, column.at(event[0])).length);
    const least = column.name === "verdict" ? 9 : column.name === "note" ? 30 : 4;
    heading.style.width = `${Math.min(Math.max(column.name.length + 1, least, ...lengths), 48) + 1}ch`;
    const filter = make("input", { name: column.name, placeholder: "filter", oninput: () => this.arrange() });
    filter.setAttribute("aria-label", `Filter ${column.name}`);
    return { ...column, heading, filter };
  }

  /** An event is listed if one of its rows passes every filter, and is sorted by its best row. */
  arrange() {
    const kind = this.#shown.value;
    const tests = this.#columns.flatMap((column) => {
      const typed = column.filter.value.trim(), test = typed ? filterOf(column, typed) : null;
      column.filter.setAttribute("aria-invalid", String(Boolean(typed) && !test));
      return test ? [(/** @type {number} */ row) => test(column.at(row))] : [];
    });
    this.events = data.events.filter((event) =>
      (kind === "all" || data.rejected[event[0]] === (kind === "rejected")) &&
      event.some((row) => tests.every((test) => test(row)))
    );
    for (const { name, heading, at } of this.#columns) {
      const sign = name === this.#order.name ? this.#order.sign : 0;
      heading.setAttribute("aria-sort", ["descending", "none", "ascending"][sign + 1]);
      if (sign) {
        const keyed = this.events.map((event) => ({ event, key: at(event[0]) }));
        this.events = keyed.sort((a, b) => compare(a.key, b.key, sign)).map(({ event }) => event);
      }
    }
    this.go(0);
  }

  /** @param {number} position */
  go(position) {
    this.position = Math.max(0, Math.min(position, this.events.length - 1));
    this.draw(); // so that there is room to scroll in
    const top = this.position * LINE_PX, room = this.#box.clientHeight - this.#head.offsetHeight;
    this.#box.scrollTop = Math.min(Math.max(this.#box.scrollTop, top + 4 * LINE_PX - room), top);
    this.#moved();
  }

  draw() {
    const count = Math.ceil(this.#box.clientHeight / LINE_PX) + 1;
    const first = Math.max(0, Math.min(Math.floor(this.#box.scrollTop / LINE_PX), this.events.length - count));
    const lines = this.events.slice(first, first + count).map((event, i) => {
      const cells = this.#columns.map(({ name, at, numeric }) =>
        make("td", { className: numeric ? "" : "text" }, shown(name, at(event[0])))
      );
      const line = make("tr", { onmousedown: () => this.go(first + i) }, ...cells);
      line.className = `line ${data.rejected[event[0]] ? "rejected" : ""}`;
      cells[0].dataset.verdict = eventMark(event).verdict;
      line.setAttribute("aria-selected", String(first + i === this.position));
      return line;
    });
    const [above, below] = [first, this.events.length - first - lines.length].map((hidden) => {
      const space = make("tr");
      space.style.height = `${hidden * LINE_PX}px`;
      return space;
    });
    this.#body.replaceChildren(above, ...lines, below);
  }
}
