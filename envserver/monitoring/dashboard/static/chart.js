import { brief } from "./dom.js";

const MARGIN = { left: 44, right: 6, top: 8, bottom: 22 };

function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

/** A few round numbers, from at most `low` to at least `high`. */
function ticks(low, high) {
  const rough = (high - low || 1) / 4;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
}

/** Fill `box` with a line through `points`, each [x, y]. `ends` label the first and last x. */
export function chart(box, points, { ends, empty, fromZero = false }) {
  const { clientWidth: width, clientHeight: height } = box;
  const key = JSON.stringify([width, height, points]);
  if (box.drawn === key) return;
  box.drawn = key;
  const svg = shape("svg", { role: "img", "aria-label": box.previousElementSibling.textContent });
  box.replaceChildren(svg);
  const [left, right, top, bottom] = [MARGIN.left, width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const label = (x, y, anchor, text) => svg.append(shape("text", { x, y, "text-anchor": anchor }, text));
  if (!points.length) {
    svg.append(shape("path", { class: "grid", d: `M0 ${bottom}H${right}` }));
    return label(width / 2, height / 2, "middle", empty);
  }

  const values = [...points.map(([, value]) => value), ...(fromZero ? [0] : [])];
  const levels = ticks(Math.min(...values), Math.max(...values));
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const x = (at) => (end > start ? left + ((right - left) * (at - start)) / (end - start) : right);
  const y = (value) => bottom - ((bottom - top) * (value - levels[0])) / (levels.at(-1) - levels[0]);
  svg.append(shape("path", { class: "grid", d: levels.map((v) => `M${left} ${y(v)}H${right}`).join("") }));
  for (const level of levels) label(left - 8, y(level) + 4, "end", brief(level));
  if (end > start) label(left, height - 4, "start", ends(start));
  label(right, height - 4, "end", ends(end));

  const curve = `M${points.map(([at, value]) => `${x(at).toFixed(1)} ${y(value).toFixed(1)}`).join("L")}`;
  svg.append(
    shape("path", { class: "area", d: `${curve}V${bottom}H${x(start)}Z` }),
    shape("path", { class: "curve", d: curve }),
    shape("circle", { cx: x(end), cy: y(points.at(-1)[1]), r: 3 }),
  );
}
