import { Chart } from "./chart.js";
import { remember, views } from "./choices.js";
import { count, decimal, whole, write, writeRows } from "./dom.js";
import { get, pathTo } from "./line.js";

const REFRESH_MS = 2000;

/** A run's scores for each game, and its charts. The figures and the chart are of the chosen game. */
export class Scores {
  #parts;
  #run;
  #game;
  #status;
  #charts = { rates: [], scores: {} };
  #asked = -Infinity;
  #rateChart;
  #scoreChart;

  constructor(parts, run) {
    [this.#parts, this.#run, this.#game] = [parts, run, views.get(`game ${run}`, null)];
    const rate = (value) => `${whole(value)} steps/s`;
    const score = (value, games) => `${decimal(value)} over ${count(games, "game")}`;
    this.#rateChart = new Chart(parts.rates, parts.rateReading, { byTime: true, fromZero: true, empty: "No steps", describe: rate });
    this.#scoreChart = new Chart(parts.scores, parts.scoreReading, { empty: "No game has ended", describe: score });
    parts.csv.href = pathTo(`runs/${run}.csv`);
    remember(parts.smoothing, "smoothing");
    parts.smoothing.oninput = () => this.#draw();
    new ResizeObserver(() => this.#draw()).observe(parts.scores);
  }

  update(status) {
    if (status.reason !== this.#status?.reason) this.#asked = -Infinity;
    this.#status = status;
    const games = Object.keys(status.per_game);
    if (games.length && !games.includes(this.#game)) this.#game = games[0];
    this.#writeFigures(games.length > 1 ? `${this.#game}: ` : "");
    this.#writeGames(games);
  }

  /** Fetch the charts, if they may have changed. */
  async refresh() {
    const final = this.#status.reason && this.#asked > -Infinity;
    if (final || performance.now() - this.#asked < REFRESH_MS) return;
    this.#asked = performance.now();
    try {
      this.#charts = await get(`runs/${this.#run}.json`);
    } catch {
      this.#asked = -Infinity; // the top of the page says what is wrong
    }
    this.#draw();
  }

  #draw() {
    const smoothing = this.#parts.smoothing.valueAsNumber;
    this.#rateChart.draw(this.#charts.rates, smoothing);
    const { scores } = this.#charts;
    this.#scoreChart.draw(Object.hasOwn(scores, this.#game) ? scores[this.#game] : [], smoothing);
  }

  #writeFigures(prefix) {
    const parts = this.#parts;
    const { score, recent } = this.#status.per_game[this.#game] ?? {};
    write(parts.games, whole(this.#status.games));
    write(parts.meanLabel, `${prefix}${prefix ? "mean" : "Mean"} ${recent ? `of the last ${count(recent.games, "game")}` : "score"}`);
    write(parts.mean, recent ? decimal(recent.mean) : "–");
    write(parts.bestLabel, prefix ? `${prefix}best score` : "Best score");
    write(parts.best, score ? decimal(score.max) : "–");
    write(parts.scoreTitle, this.#game ? `Mean score of ${this.#game}` : "Mean score");
  }

  #writeGames(games) {
    this.#parts.perGame.hidden = games.length < 2;
    const texts = games.map((game) => {
      const { envs, games: played, score, recent } = this.#status.per_game[game];
      const scores = [recent?.mean, score?.mean, score?.max].map((each) => (each === undefined ? "–" : decimal(each)));
      return [null, whole(envs), whole(played), ...scores];
    });
    writeRows(this.#parts.gameRows, texts).forEach(({ firstChild: cell }, i) => {
      const button = cell.firstChild ?? cell.appendChild(document.createElement("button"));
      write(button, games[i]);
      button.setAttribute("aria-pressed", games[i] === this.#game);
      button.onclick = () => this.#choose(games[i]);
    });
  }

  #choose(game) {
    views.set(`game ${this.#run}`, (this.#game = game));
    this.update(this.#status);
    this.#draw();
  }
}
