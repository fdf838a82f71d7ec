import { address } from "./address.js";
import { frame, shape, smoothed, tickLabels, ticks } from "./chart.js";
import { remember } from "./choices.js";
import { brief, decimal, duration, fromTemplate, write } from "./dom.js";
import { get } from "./line.js";

const MOST = 8; // there are so many colours
const REFRESH_MS = 5000;
const [TIME, STEPS] = [0, 1];
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400, 172800, 604800];

/** The chosen runs, on one chart. */
export class Comparison {
  #page;
  #changed;
  #charts = new Map();
  #asked = new Map();
  #legend = null;

  /** `changed` is called when other runs are chosen. */
  constructor(page, changed) {
    [this.#page, this.#changed] = [page, changed];
    for (const name of ["series", "axis"]) {
      page[name].oninput = () => {
        address.set(name, page[name].value);
        this.#draw();
      };
    }
    remember(page.compareSmoothing, "smoothing");
    page.compareSmoothing.oninput = () => this.#draw();
    page.clear.onclick = () => this.#choose([]);
    new ResizeObserver(() => this.#draw()).observe(page.compareChart);
  }

  get runs() {
    return [...new Set(address.get("compare").match(/[0-9a-f]{1,64}/g))].slice(0, MOST);
  }

  get isFull() {
    return this.runs.length >= MOST;
  }

  toggle(run) {
    this.#choose(this.runs.includes(run) ? this.runs.filter((each) => each !== run) : [...this.runs, run]);
  }

  #choose(runs) {
    address.set("compare", runs.join(","));
    this.refresh();
    this.#changed();
  }

  /** Fetch what is new, or may have changed. */
  refresh() {
    const { runs } = this;
    this.#page.compare.hidden = this.#page.toComparison.hidden = !runs.length;
    write(this.#page.toComparison, `Show the comparison of ${runs.length}`);
    for (const run of this.#asked.keys()) if (!runs.includes(run)) [this.#asked, this.#charts].forEach((each) => each.delete(run));
    for (const run of runs) {
      const final = ["closed", "failed"].includes(this.#charts.get(run)?.status?.reason);
      if (!final && !(performance.now() - this.#asked.get(run) < REFRESH_MS)) this.#fetch(run);
    }
    this.#draw();
  }

  async #fetch(run) {
    this.#asked.set(run, performance.now());
    try {
      this.#charts.set(run, await get(`runs/${run}.json`, { status: 1 }));
    } catch (error) {
      if (error.status === 404) this.#charts.set(run, { rates: [], scores: {} });
    }
    this.#draw();
  }

  #draw() {
    const page = this.#page;
    const runs = this.runs.filter((run) => this.#charts.has(run));
    const games = [...new Set(runs.flatMap((run) => Object.keys(this.#charts.get(run).scores)))];
    const choices = [...games.map((game) => [`Mean score of ${game}`, `score ${game}`]), ["Steps a second", "rate"]];
    if (String([...page.series.options].map((option) => option.value)) !== String(choices.map((each) => each[1]))) {
      page.series.replaceChildren(...choices.map((each) => new Option(...each)));
    }
    page.series.value = choices.some((each) => each[1] === address.get("series")) ? address.get("series") : choices[0][1];
    page.axis.value = address.get("axis") === "time" ? "time" : "";
    const lines = runs.map((run) => this.#line(run));
    this.#plot(lines.filter((line) => line.xs.length));
    this.#writeLegend(lines);
  }

  #line(run) {
    const { series, axis, compareSmoothing: smoothing } = this.#page;
    const { rates, scores, status } = this.#charts.get(run);
    const game = series.value.slice("score ".length);
    const points = series.value === "rate" ? rates : Object.hasOwn(scores, game) ? scores[game] : [];
    const xs = points.map((point) => (axis.value ? point[TIME] - status.started_at : point[STEPS]));
    return { run, status, xs, ys: smoothed(points, smoothing.valueAsNumber), colour: `line-${this.runs.indexOf(run)}` };
  }

  #plot(lines) {
    const { compareChart: box, axis, series } = this.#page;
    const svg = shape("svg", { "aria-hidden": true });
    box.replaceChildren(svg);
    if (!lines.length) return svg.append(shape("text", { x: "50%", y: "50%", "text-anchor": "middle" }, "These runs have nothing to show here"));
    const values = lines.flatMap((line) => line.ys);
    const { left, right, bottom, y, label } = frame(svg, box, series.value === "rate" ? [0, ...values] : values);
    const [end, most] = [Math.max(1, ...lines.map((line) => line.xs.at(-1))), Math.max(2, (right - left) / 85)];
    const step = TIME_STEPS.find((each) => end / each <= most) ?? end / most;
    const marks = (axis.value ? Array.from({ length: end / step + 1 }, (_, i) => i * step) : ticks(0, end, most)).filter((mark) => mark <= end);
    const texts = axis.value ? marks.map((mark) => duration(mark).replace(/ 0 \w+$/, "")) : tickLabels(marks);
    const x = (place) => left + ((right - left) * place) / end;
    marks.forEach((mark, i) => {
      svg.append(shape("path", { class: "grid", d: `M${x(mark)} ${bottom}v5` }));
      label(x(mark), bottom + 18, x(mark) > right - 30 ? "end" : "middle", texts[i]);
    });
    label(right, bottom + 34, "end", axis.value ? "time since each run began" : "steps");
    for (const { xs, ys, colour } of lines) {
      const d = `M${xs.map((place, i) => `${x(place).toFixed(1)} ${y(ys[i]).toFixed(1)}`).join("L")}`;
      svg.append(shape("path", { class: `curve ${colour}`, d }), shape("circle", { class: colour, r: 3, cx: x(xs.at(-1)), cy: y(ys.at(-1)) }));
    }
  }

  #writeLegend(lines) {
    const texts = lines.map(({ run, status, ys, colour }) => ({
      run,
      colour,
      name: status ? (status.name ?? `Pool ${status.id}`) : "A run that is no longer kept",
      facts: status ? [status.owner, ys.length ? `${decimal(ys.at(-1))} at ${brief(status.steps)} steps` : "none of this"].filter(Boolean).join(" · ") : "",
    }));
    if (this.#legend === (this.#legend = JSON.stringify(texts))) return;
    this.#page.legend.replaceChildren(
      ...texts.map(({ run, colour, name, facts }) => {
        const entry = fromTemplate("entry");
        entry.root.className = colour;
        write(entry.name, name);
        write(entry.facts, facts);
        entry.remove.setAttribute("aria-label", `Remove ${name} from the comparison`);
        entry.remove.onclick = () => this.toggle(run);
        return entry.root;
      }),
    );
  }
}
