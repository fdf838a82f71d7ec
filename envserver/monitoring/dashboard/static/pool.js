import { views } from "./choices.js";
import { brief, count, decimal, duration, fromTemplate, minute, moment, percent, resize, span, whole, write, writeRows } from "./dom.js";
import { Scores } from "./scores.js";
import { Screens } from "./screens.js";

const SILENT_SECONDS = 25; // a live client renews its lease at least every ten
const IDLE_SECONDS = 5;
const ENDINGS = { closed: "Closed", failed: "Failed", lost: "Lost" };

function condition({ reason, silent, idle, steps, workers }) {
  if (reason) return [reason, ENDINGS[reason]];
  if (!workers.length) return ["closed", "Paused"]; // the daemon has restarted since its last step
  if (workers.some((worker) => !worker.alive)) return ["lost", "A worker is down"];
  if (silent > SILENT_SECONDS) return ["lost", `No step for ${duration(idle)}, and its learner is silent`];
  if (idle >= IDLE_SECONDS) return ["lost", `No step for ${duration(idle)}`];
  return steps ? ["running", "Running"] : ["closed", "Starting"];
}

/** A run's card, and its link in the index. It fetches pictures and charts only while on screen. */
export class RunCard {
  parts = fromTemplate("pool");
  link = fromTemplate("link");
  status;
  visible = false;
  #scores;
  #screens = null;
  #observer;

  /** `compare` is called when the run is chosen for the comparison, or taken out of it. */
  constructor(run, compare) {
    const { parts } = this;
    parts.root.id = `run-${run}`;
    this.link.root.href = parts.name.href = `#run-${run}`;
    this.link.root.onclick = (event) => {
      event.preventDefault(); // it would drop the search and the comparison from the address
      parts.root.scrollIntoView();
    };
    parts.compare.onclick = compare;
    this.#scores = new Scores(parts, run);
    parts.fold.onclick = () => {
      views.set(`unfolded ${run}`, parts.details.hidden);
      this.#fold(!parts.details.hidden);
    };
    this.#observer = new IntersectionObserver((entries) => {
      this.visible = entries.at(-1).isIntersecting;
      this.#notice();
      this.look();
    });
    this.#observer.observe(parts.panels);
  }

  /** The enlarged env's player, while the pool is open. */
  get player() {
    return this.status.reason ? null : this.#screens.player;
  }

  #fold(folded) {
    this.parts.details.hidden = folded;
    this.parts.fold.setAttribute("aria-expanded", !folded);
    write(this.parts.fold, folded ? "Show" : "Hide");
  }

  remove() {
    this.#observer.disconnect();
    this.#screens?.close();
  }

  look() {
    if (!this.status.reason) this.#screens.look();
  }

  #notice() {
    if (this.#screens) this.#screens.visible = this.visible;
    if (this.visible) this.#scores.refresh();
    else this.#screens?.close();
  }

  /** An ended run is folded, unless it is `prominent` or the viewer has chosen otherwise. */
  update(status, prominent, comparison) {
    const chosen = comparison.runs.includes(status.run);
    this.parts.compare.setAttribute("aria-pressed", chosen);
    this.parts.compare.disabled = comparison.isFull && !chosen;
    this.#fold(Boolean(status.reason) && !views.get(`unfolded ${status.run}`, prominent));
    const unchanged = status.reason && status.reason === this.status?.reason && status.ended_at === this.status.ended_at;
    this.status = status;
    if (!unchanged) this.#write(status);
    this.#notice();
  }

  #write(status) {
    this.parts.root.classList.toggle("ended", Boolean(status.reason));
    if (status.reason) {
      this.#screens?.close();
    } else {
      (this.#screens ??= new Screens(this.parts, status.run)).update(status);
    }
    this.#scores.update(status);
    this.#writeTitles(status);
    this.#writeFigures(status);
    this.#writeWorkers(status);
  }

  #writeTitles(run) {
    const { parts, link } = this;
    const { engine, profile } = this.#screens?.about ?? {};
    const games = Object.entries(run.per_game);
    const what = games.length > 1 ? `${count(run.num_envs, "env")} in ${games.length} games` : `${count(run.num_envs, "env")} of ${run.env_id}`;
    const name = run.name ?? `Pool ${run.id}`;
    const facts = [run.owner, what];
    if (run.reason) {
      const recent = games.length === 1 && games[0][1].recent;
      facts.push(count(run.steps, "step"), recent && `last mean score ${decimal(recent.mean)}`);
      const end = (run.age < 12 * 3600 ? minute : moment)(run.ended_at);
      facts.push(`${moment(run.started_at)} to ${end} (${duration(run.age)})`);
    } else {
      facts.push(engine && `${engine} engine`, profile && `${profile} profile`, run.name && `pool ${run.id}`);
      facts.push(`open ${duration(run.age)}`);
    }
    const [kind, words] = condition(run);
    parts.condition.className = `condition ${kind}`;
    write(parts.condition, words);
    write(parts.name, name);
    write(parts.about, facts.filter(Boolean).join(" · "));
    write(parts.error, run.error ?? "");
    parts.fold.setAttribute("aria-label", `Details of ${name}`);
    write(link.name, name);
    parts.compare.setAttribute("aria-label", `Compare ${name}`);
    write(link.what, [run.owner, what].filter(Boolean).join(" · "));
    write(link.rate, kind === "running" ? `${whole(run.steps_per_second)} steps/s` : words);
    link.rate.className = kind;
  }

  #writeFigures(run) {
    const { parts } = this;
    const { progress, seconds_left: left } = run;
    write(parts.rateLabel, run.reason ? "Mean steps a second" : "Steps a second, now");
    write(parts.rate, whole(run.reason ? run.pace : run.steps_per_second));
    write(parts.steps, whole(run.steps));
    parts.goal.hidden = progress === null;
    if (progress === null) return;
    const rest = progress === 1 ? ", done" : left !== null ? `, ${duration(left)} left` : run.reason || !run.steps ? "" : ", paused";
    write(parts.left, `Of ${brief(run.total_steps)} steps${rest}`);
    write(parts.done, percent(Math.floor(100 * progress) / 100));
    parts.progress.value = progress;
  }

  #writeWorkers({ workers, events, reason, seconds: always, recent_seconds: lately }) {
    const { parts } = this;
    const texts = workers.map(({ pid, first_env: first, num_envs: envs, alive, cpu, memory, restarts }) => [
      `pid ${pid}`,
      span(first, first + envs - 1),
      alive ? percent(cpu) : "dead",
      `${whole(memory / 2 ** 20)} MiB`,
      restarts ? count(restarts, "time") : "never",
    ]);
    writeRows(parts.workers, texts).forEach((row, i) => row.classList.toggle("dead", !workers[i].alive));
    const items = resize(parts.events, events.length, () => document.createElement("li"));
    items.forEach((item, i) => write(item, `${moment(events.at(-1 - i).time)} · ${events.at(-1 - i).text}`));
    const seconds = reason ? always : lately;
    const total = seconds.emulating + seconds.encoding + seconds.waiting || 1;
    write(parts.timeSpan, reason ? "whole run" : "last minute");
    for (const bar of parts.split.children) {
      const share = percent(seconds[bar.className] / total);
      bar.style.flex = `1 1 ${share}`;
      write(parts[bar.className], share);
    }
  }
}
