import { chart } from "./chart.js";
import { brief, count, duration, fromTemplate, percent, resize, span, tenths, whole, write } from "./dom.js";
import { Line } from "./line.js";
import { Mosaic } from "./mosaic.js";
import { Player } from "./player.js";

/** A pool's card, and its link in the index. It asks for pictures only while it is on screen. */
export class PoolCard {
  parts = fromTemplate("pool");
  link = fromTemplate("link");
  #line;
  #mosaic;
  #player;
  #observer;
  #visible = false;
  #about = {};
  #status;

  constructor(id) {
    const { parts } = this;
    parts.root.id = `pool-${id}`;
    this.link.root.href = `#pool-${id}`;
    this.#line = new Line(`live/pools/${id}`, (seen) => this.#hear(seen));
    this.#mosaic = new Mosaic(parts, (env) => this.#choose(env));
    this.#player = new Player(parts, () => this.look());
    this.#observer = new IntersectionObserver((entries) => {
      this.#visible = entries.at(-1).isIntersecting;
      if (!this.#visible) return this.#line.close();
      this.#drawCharts();
      this.look();
    });
    this.#observer.observe(parts.root.querySelector(".panels"));
  }

  remove() {
    this.#observer.disconnect();
    this.#line.close();
    this.#player.stop();
    this.parts.root.remove();
    this.link.root.remove();
  }

  /** Ask for fresh pictures. */
  look() {
    if (!this.#visible) return;
    const focus = [this.#player.env];
    this.#line.ask({ tiles: this.#mosaic.envs, focus, replay: this.#player.wantsTape ? focus : [] });
  }

  #choose(env) {
    this.#mosaic.mark(env);
    this.#player.follow(env);
    this.look();
  }

  #hear(seen) {
    if (seen.error) return write(this.parts.blank, seen.error);
    if (!seen.about) return;
    this.#about = seen.about;
    this.#player.frameSkip = seen.about.frame_skip ?? 1;
    this.#player.hear(seen);
    const { root, blank } = this.parts;
    if (this.#mosaic.show(seen.tiles)) blank.hidden = true;
    const pictureless = !blank.hidden && this.#status.steps > 0;
    root.classList.toggle("pictureless", pictureless);
    write(blank, pictureless ? "These envs' observations are not pictures." : "Waiting for the learner's first reset");
  }

  update(pool) {
    this.#status = pool;
    const envs = pool.workers.flatMap((w) => Array.from({ length: w.num_envs }, (_, i) => w.first_env + i));
    this.#mosaic.setEnvs(envs);
    if (!envs.includes(this.#player.env)) this.#choose(envs[0]);
    this.#writeTitles(pool);
    this.#writeFigures(pool);
    this.#writeWorkers(pool);
    if (this.#visible) this.#drawCharts();
  }

  #writeTitles(pool) {
    const { parts, link } = this;
    const { engine, profile } = this.#about;
    const what = `${whole(pool.num_envs)} × ${pool.env_id}`;
    const name = pool.name ?? `Pool ${pool.id}`;
    const facts = [what, engine && `${engine} engine`, profile && `${profile} profile`];
    facts.push(pool.name && `pool ${pool.id}`, `open ${duration(pool.age)}`);
    write(parts.name, name);
    write(parts.about, facts.filter(Boolean).join(" · "));
    write(link.name, name);
    write(link.what, what);
    write(link.rate, `${whole(pool.steps_per_second)} steps/s`);
  }

  #writeFigures(pool) {
    const { parts } = this;
    const { score, progress, seconds_left: left } = pool;
    write(parts.rate, whole(pool.steps_per_second));
    write(parts.steps, whole(pool.steps));
    write(parts.games, whole(pool.games));
    write(parts.mean, score ? tenths(score.mean) : "–");
    write(parts.std, score ? `± ${tenths(score.std)}` : "");
    write(parts.range, score ? `${whole(score.min)} to ${whole(score.max)}` : "–");
    parts.goal.hidden = progress === null;
    if (progress === null) return;
    const rest = progress === 1 ? "done" : left === null ? "paused" : `${duration(left)} left`;
    write(parts.left, `Of ${brief(pool.total_steps)} steps, ${rest}`);
    write(parts.done, percent(Math.floor(100 * progress) / 100));
    parts.progress.value = progress;
  }

  #writeWorkers({ workers, seconds }) {
    const { parts } = this;
    resize(parts.workers, workers.length, () => document.createElement("tr")).forEach((row, i) => {
      const { pid, first_env: first, num_envs: envs, alive, cpu, memory, restarts } = workers[i];
      const texts = [`pid ${pid}`, span(first, first + envs - 1), alive ? percent(cpu) : "dead"];
      texts.push(`${whole(memory / 2 ** 20)} MiB`, whole(restarts));
      resize(row, texts.length, () => document.createElement("td")).forEach((cell, j) => write(cell, texts[j]));
      row.classList.toggle("dead", !alive);
    });
    const total = seconds.emulating + seconds.encoding + seconds.waiting || 1;
    for (const bar of parts.split.children) {
      const share = percent(seconds[bar.className] / total);
      bar.style.flex = `1 1 ${share}`;
      write(parts[bar.className], share);
    }
  }

  #drawCharts() {
    const { rates, scores } = this.#status.history;
    const ago = (seconds) => (seconds ? `${duration(-seconds)} ago` : "now");
    const recent = rates.map((rate, i) => [i + 1 - rates.length, rate]);
    chart(this.parts.rates, recent, { ends: ago, empty: "No steps yet", fromZero: true });
    const at = (steps) => (steps < 1000 ? count(steps, "step") : `${brief(steps)} steps`);
    chart(this.parts.scores, scores, { ends: at, empty: "No game has ended yet" });
  }
}
