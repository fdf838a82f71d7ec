import { resize, whole, write } from "./dom.js";
import { show } from "./picture.js";

const FRAMES_A_SECOND = 60;
const FASTEST_TICK_MS = 1000 / 60;

/** One env, enlarged: live, or from the tape of its latest steps that its worker keeps. */
export class Player {
  env;
  frameSkip = 4;
  /** Whether a replay has been asked for and has not come. */
  wantsTape = false;
  #parts;
  #tape = null;
  #timer = null;
  #playsOnArrival = false;

  /** `hurry` is called when there is something new to ask the server. */
  constructor(parts, hurry) {
    this.#parts = parts;
    const fetchTape = (play) => {
      [this.wantsTape, this.#playsOnArrival] = [true, play];
      hurry();
    };
    parts.play.onclick = () => {
      if (!this.#tape) fetchTape(true);
      else if (this.#timer) this.#pause();
      else this.#play();
    };
    parts.position.oninput = () => {
      if (!this.#tape) return fetchTape(false);
      this.#pause();
      this.#seek(parts.position.valueAsNumber);
    };
    parts.speed.onchange = () => this.#timer && this.#play();
    parts.live.onclick = () => {
      this.follow(this.env);
      hurry();
    };
  }

  /** Show this env, live. */
  follow(env) {
    this.stop();
    [this.env, this.#tape, this.wantsTape] = [env, null, false];
    this.#parts.position.value = this.#parts.position.max;
    write(this.#parts.caption, "");
    this.#label();
  }

  stop() {
    clearInterval(this.#timer);
    this.#timer = null;
  }

  hear({ focus, replay }) {
    if (this.wantsTape && replay?.env === this.env) this.#load(replay.shots);
    if (this.#tape || focus?.env !== this.env) return;
    this.#show(focus);
    const layers = resize(this.#parts.stack, focus.stack.length, () => document.createElement("canvas"));
    layers.forEach((canvas, age) => show(canvas, focus.stack[age]));
  }

  #load(shots) {
    if (!shots.length) return this.follow(this.env);
    const { position } = this.#parts;
    const share = this.#playsOnArrival ? 0 : position.valueAsNumber / position.max || 0;
    [this.#tape, this.wantsTape, position.max] = [shots, false, shots.length - 1];
    this.#seek(Math.round(share * position.max));
    if (this.#playsOnArrival) this.#play();
    else this.#label();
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
    this.#label();
  }

  #pause() {
    this.stop();
    this.#label();
  }

  #seek(place) {
    this.#parts.position.value = place;
    this.#show(this.#tape[place]);
  }

  #show({ picture, score, lives, step }) {
    show(this.#parts.screen, picture);
    const facts = [`score ${whole(score)}`, ...(lives ? [`lives ${lives}`] : []), `step ${whole(step)}`];
    write(this.#parts.caption, score === undefined ? "" : facts.join(" · "));
  }

  #label() {
    const { root, env, play, live } = this.#parts;
    write(env, `Env ${this.env}`);
    write(play, this.#timer ? "Pause" : this.#tape ? "Play" : "Replay");
    live.setAttribute("aria-pressed", !this.#tape);
    root.classList.toggle("replaying", Boolean(this.#tape));
  }
}
