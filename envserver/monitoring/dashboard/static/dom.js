// Text reaches the page through `write` alone, which never parses it as HTML.

/** The elements under `root` that have a data-part, by that name. */
export function partsOf(root) {
  const found = [...root.querySelectorAll("[data-part]")];
  return Object.fromEntries([["root", root], ...found.map((each) => [each.dataset.part, each])]);
}

export function fromTemplate(id) {
  return partsOf(document.getElementById(id).content.firstElementChild.cloneNode(true));
}

/** Text that has not changed is left alone, so that nothing is painted for it. */
export function write(element, text) {
  if (element.textContent !== String(text)) element.textContent = text;
}

/** Add or remove children until there are `count`, and return them. */
export function resize(parent, count, make) {
  while (parent.children.length > count) parent.lastElementChild.remove();
  while (parent.children.length < count) parent.append(make());
  return [...parent.children];
}

const formatter = (options) => new Intl.NumberFormat("en", options).format;
export const whole = formatter({ maximumFractionDigits: 0 });
const tenths = formatter({ maximumFractionDigits: 1 });
const threeDigits = formatter({ maximumSignificantDigits: 3 });
export const decimal = (number) => (Math.abs(number) < 1 ? threeDigits(number) : tenths(number));
export const brief = formatter({ notation: "compact", maximumSignificantDigits: 3 });
export const percent = formatter({ style: "percent" });
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;
export const span = (first, last) => (last > first ? `${first}–${last}` : `${first}`);

export function duration(seconds) {
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  if (hours >= 48) return `${whole(Math.floor(hours / 24))} d ${hours % 24} h`;
  if (hours) return `${hours} h ${minutes} min`;
  return `${minutes ? `${minutes} min ` : ""}${Math.floor(seconds % 60)} s`;
}

const dates = (options) => {
  const { format } = new Intl.DateTimeFormat("en-GB", { hourCycle: "h23", ...options });
  return (seconds) => format(1000 * seconds);
};
const HOUR_AND_MINUTE = { hour: "2-digit", minute: "2-digit" };
export const clock = dates({ ...HOUR_AND_MINUTE, second: "2-digit" });
export const minute = dates(HOUR_AND_MINUTE);
export const moment = dates({ ...HOUR_AND_MINUTE, day: "numeric", month: "short" });

/** Fill a table's body with rows of texts, and return the rows. */
export function writeRows(body, rows) {
  const made = resize(body, rows.length, () => document.createElement("tr"));
  made.forEach((row, i) => {
    const cells = resize(row, rows[i].length, () => document.createElement("td"));
    cells.forEach((cell, j) => rows[i][j] === null || write(cell, rows[i][j]));
  });
  return made;
}

/** Make these the children of `parent`. Those already in their place stay, and keep the focus. */
export function arrange(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, i) => parent.children[i] === child || parent.insertBefore(child, parent.children[i] ?? null));
}
