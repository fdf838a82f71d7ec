import { brief, clock, decimal, minute, moment, whole, write } from "./dom.js";

const MARGIN = { left: 46, right: 10, top: 8, bottom: 38 };
const [LABEL_WIDTH, DIGIT_WIDTH] = [90, 7];
const [TIME, STEPS, WEIGHT, VALUE] = [0, 1, 2, 3];

export function shape(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

/** A few round numbers, from at most `low` to at least `high`. */
export function ticks(low, high, gaps = 4) {
  const rough = (high - low > 1e-9 * Math.abs(high) ? high - low : 1) / gaps;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.floor(low / step);
  const steps = Math.max(1, Math.ceil(high / step) - first);
  return Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
}

/** Each with as many digits as it takes to be true. */
export function tickLabels(levels) {
  const largest = Math.max(...levels.map(Math.abs));
  const digits = Math.floor(Math.log10(largest)) - Math.floor(Math.log10(levels[1] - levels[0]) + 1e-9) + 1;
  const { format } = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: Math.min(15, Math.max(1, digits || 1)) });
  return levels.map((level) => format(level + 0));
}

/** Draw the levels that span these values. Returns the edges of the plot, its scale, and a way to write on it. */
export function frame(svg, { clientWidth: width, clientHeight: height }, values) {
  const levels = ticks(Math.min(...values), Math.max(...values));
  const texts = tickLabels(levels);
  const left = Math.max(MARGIN.left, 12 + DIGIT_WIDTH * Math.max(...texts.map((text) => text.length)));
  const [right, top, bottom] = [width - MARGIN.right, MARGIN.top, height - MARGIN.bottom];
  const label = (x, y, anchor, text) => svg.appendChild(shape("text", { x, y, "text-anchor": anchor }, text));
  const y = (value) => bottom - ((bottom - top) * (value - levels[0])) / (levels.at(-1) - levels[0]);
  svg.append(shape("path", { class: "grid", d: levels.map((v) => `M${left} ${y(v)}H${right}`).join("") }));
  levels.forEach((level, i) => label(left - 8, y(level) + 4, "end", texts[i]).classList.add("level"));
  return { left, right, bottom, y, label };
}

/** An exponential moving average, in which each point counts for its games or its seconds. */
export function smoothed(points, keep) {
  let [sum, weight] = [0, 0];
  return points.map((point) => {
    sum = keep * sum + point[WEIGHT] * point[VALUE];
    weight = keep * weight + point[WEIGHT];
    return sum / weight;
  });
}

/** The time and the steps at a place along an axis, which is one of the two. */
function between(points, axis, place) {
  const after = points.find((point) => point[axis] >= place) ?? points.at(-1);
  const before = points.findLast((point) => point[axis] < place) ?? after;
  const share = (place - before[axis]) / (after[axis] - before[axis] || Infinity);
  return [TIME, STEPS].map((each) => before[each] + share * (after[each] - before[each]));
}

/** A line through points of [time, steps, weight, value]. The pointer or the arrow keys read one. */
export class Chart {
  #box;
  #readout;
  #style;
  #drawn = null;
  #spots = [];
  #marker = null;
  #reading = null;

  /** `style` has `byTime`, `fromZero`, the text for an `empty` chart, and `describe` for a point. */
  constructor(box, readout, style) {
    [this.#box, this.#readout, this.#style] = [box, readout, style];
    box.onpointermove = box.onpointerdown = (event) => {
      const x = event.clientX - box.getBoundingClientRect().left;
      const distances = this.#spots.map((spot) => Math.abs(spot.x - x));
      this.#read(distances.indexOf(Math.min(...distances)));
    };
    box.onpointerleave = (event) => event.pointerType === "mouse" && this.#read(null);
    box.onblur = () => this.#read(null);
    box.onfocus = () => this.#read(this.#reading ?? this.#spots.length - 1);
    box.onkeydown = (event) => {
      const last = this.#spots.length - 1;
      const now = this.#reading ?? last;
      const place = { ArrowLeft: now - 1, ArrowRight: now + 1, Home: 0, End: last }[event.key];
      if (place === undefined) return;
      event.preventDefault();
      this.#read(Math.max(0, Math.min(last, place)));
    };
  }

  draw(points, smoothing) {
    const { clientWidth: width, clientHeight: height } = this.#box;
    const key = JSON.stringify([width, height, smoothing, points]);
    if (this.#drawn === key || !width) return;
    this.#drawn = key;
    const svg = shape("svg", { "aria-hidden": true });
    this.#box.replaceChildren(svg);
    [this.#spots, this.#marker] = [[], shape("circle", { r: 4 })];
    if (points.length) this.#plot(svg, points, smoothed(points, smoothing));
    else svg.append(shape("text", { x: width / 2, y: height / 2, "text-anchor": "middle" }, this.#style.empty));
    this.#read(this.#reading);
  }

  #plot(svg, points, smooth) {
    const raw = points.map((point) => point[VALUE]);
    const { left, right, bottom, y, label } = frame(svg, this.#box, this.#style.fromZero ? [0, ...raw] : raw);
    const axis = this.#style.byTime ? TIME : STEPS;
    const [start, end] = [points[0][axis], points.at(-1)[axis]];
    const x = (place) => (end > start ? left + ((right - left) * (place - start)) / (end - start) : right);

    const seconds = points.at(-1)[TIME] - points[0][TIME];
    const time = seconds < 600 ? clock : seconds < 86400 ? minute : moment;
    const gaps = end > start ? Math.max(1, Math.floor((right - left) / LABEL_WIDTH)) : 0;
    for (let i = 0; i <= gaps; i++) {
      const place = start + (gaps && ((end - start) * i) / gaps);
      const [when, steps] = between(points, axis, place);
      const anchor = i === gaps ? "end" : i ? "middle" : "start";
      svg.append(shape("path", { class: "grid", d: `M${x(place)} ${bottom}v5` }));
      label(x(place), bottom + 18, anchor, brief(steps) + (i === gaps ? " steps" : ""));
      label(x(place), bottom + 32, anchor, time(when));
    }

    const path = (values) => `M${points.map((p, i) => `${x(p[axis]).toFixed(1)} ${y(values[i]).toFixed(1)}`).join("L")}`;
    svg.append(shape("path", { class: "raw", d: path(raw) }), shape("path", { class: "curve", d: path(smooth) }), this.#marker);
    this.#spots = points.map((point, i) => ({ x: x(point[axis]), y: y(smooth[i]), point, smooth: smooth[i] }));
  }

  /** Mark a point and give its values. With null, mark the last and say nothing. */
  #read(place) {
    const spot = this.#spots[place];
    this.#reading = spot ? place : null;
    const marked = spot ?? this.#spots.at(-1);
    if (marked) for (const axis of "xy") this.#marker.setAttribute(`c${axis}`, marked[axis]);
    if (!spot) return write(this.#readout, "");
    const { point, smooth } = spot;
    const values = `${this.#style.describe(point[VALUE], point[WEIGHT])}, smoothed ${decimal(smooth)}`;
    write(this.#readout, `${values}\nat ${whole(point[STEPS])} steps, ${clock(point[TIME])}`);
    this.#readout.classList.toggle("left", spot.x > this.#box.clientWidth / 2);
  }
}
