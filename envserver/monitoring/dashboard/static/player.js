import { remember } from "./choices.js";
import { duration, resize, whole, write } from "./dom.js";
import { erase, show } from "./picture.js";

const FRAMES_A_SECOND = 60;
const FASTEST_TICK_MS = 1000 / 60;
const NOTES = {
  waiting: "Waiting for this env's picture.",
  down: "This env's worker is down. It will be replaced at the learner's next step.",
  empty: "There is nothing to replay yet. Steps are recorded from when an env is enlarged, while the page is in view.",
  off: "Steps are recorded only while pictures are on. Turn them on at the top of the page.",
};

/** One env, enlarged: live, or from the tape of its latest steps that its worker keeps. */
export class Player {
  env;
  frameSkip = 4;
  lacksPicture = true;
  #parts;
  #hurry;
  #tape = null;
  #timer = null;
  #onArrival = null;
  #workerDown = false;
  #tapeWasEmpty = null;
  #age = null;

  /** `hurry` is called when there is something new to ask the server. */
  constructor(parts, hurry) {
    [this.#parts, this.#hurry] = [parts, hurry];
    parts.play.onclick = () => (this.#timer ? this.#pause() : this.#withTape(() => this.#play()));
    parts.back.onclick = () => this.step(-1);
    parts.forward.onclick = () => this.step(1);
    parts.position.oninput = () => {
      const share = parts.position.valueAsNumber / parts.position.max;
      this.#withTape(() => this.#goTo(Math.round(share * parts.position.max)));
    };
    remember(parts.speed, "speed");
    parts.speed.onchange = () => this.#timer && this.#play();
    parts.live.onclick = () => this.goLive();
  }

  /** Whether a replay has been asked for and has not come. */
  get wantsTape() {
    return Boolean(this.#onArrival);
  }

  /** Show this env, live. */
  follow(env) {
    this.stop();
    const { screen, stack, caption, position } = this.#parts;
    if (env !== this.env) {
      erase(screen);
      stack.replaceChildren();
      write(caption, "");
      this.lacksPicture = true;
    }
    [this.env, this.#tape, this.#onArrival, this.#tapeWasEmpty] = [env, null, null, null];
    position.value = position.max;
    this.#label();
  }

  goLive() {
    this.follow(this.env);
    this.#hurry();
  }

  step(by) {
    this.#withTape(() => this.#goTo(this.#parts.position.valueAsNumber + by));
  }

  setWorkerDown(down) {
    this.#workerDown = down;
    this.#label();
  }

  stop() {
    clearInterval(this.#timer);
    this.#timer = null;
  }

  hear({ focus, replay }) {
    if (this.wantsTape && replay?.env === this.env) this.#load(replay);
    if (this.#tape || focus?.env !== this.env) return;
    if (this.#tapeWasEmpty?.pixels !== focus.picture[3]) this.#tapeWasEmpty = null;
    this.#show(focus);
    this.#label();
  }

  #withTape(action) {
    if (this.#tape) return action();
    this.#onArrival = action;
    this.#hurry();
  }

  #load({ shots, age }) {
    const action = this.#onArrival;
    this.follow(this.env);
    if (shots.length < 2) {
      this.#tapeWasEmpty = { pixels: shots[0]?.picture[3] };
      return this.#label();
    }
    const { position } = this.#parts;
    [this.#tape, this.#age, position.max] = [shots, age, shots.length - 1];
    position.value = position.max;
    action();
  }

  #play() {
    this.stop();
    const { position, speed } = this.#parts;
    const last = this.#tape.length - 1;
    const [from, began] = [position.valueAsNumber < last ? position.valueAsNumber : 0, performance.now()];
    const stepMs = (1000 * this.frameSkip) / FRAMES_A_SECOND / speed.value;
    this.#timer = setInterval(() => {
      const place = Math.min(last, from + Math.round((performance.now() - began) / stepMs));
      this.#seek(place);
      if (place === last) this.#pause();
    }, Math.max(stepMs, FASTEST_TICK_MS));
    this.#seek(from);
    this.#label();
  }

  #pause() {
    this.stop();
    this.#label();
  }

  #goTo(place) {
    this.#seek(Math.max(0, Math.min(this.#tape.length - 1, place)));
    this.#pause();
  }

  #seek(place) {
    this.#parts.position.value = place;
    this.#show(this.#tape[place]);
  }

  #show({ picture, stack, game, score, lives, step }) {
    this.lacksPicture = false;
    show(this.#parts.screen, picture);
    const layers = resize(this.#parts.stack, stack.length, () => document.createElement("canvas"));
    layers.forEach((canvas, age) => show(canvas, stack[age]));
    const facts = [game, `score ${whole(score)}`, ...(lives ? [`lives ${lives}`] : []), `step ${whole(step)}`];
    write(this.#parts.caption, score === undefined ? "" : facts.join(" · "));
  }

  #label() {
    const { root, env, play, live, note } = this.#parts;
    write(env, `Env ${this.env}`);
    write(play, this.#timer ? "Pause" : this.#tape ? "Play" : "Replay");
    const empty = document.body.classList.contains("pictures-off") ? "off" : "empty";
    const trouble = this.#workerDown ? "down" : this.#tapeWasEmpty ? empty : this.lacksPicture && "waiting";
    const old = this.#age === null ? "" : `This replay is not of the latest steps. It ended ${duration(Math.ceil(this.#age))} before you opened it.`;
    write(note, this.#tape ? old : (NOTES[trouble] ?? ""));
    live.setAttribute("aria-pressed", !this.#tape);
    root.classList.toggle("replaying", Boolean(this.#tape));
  }
}
