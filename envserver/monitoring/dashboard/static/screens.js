import { views } from "./choices.js";
import { write } from "./dom.js";
import { Line } from "./line.js";
import { Mosaic } from "./mosaic.js";
import { Player } from "./player.js";

const RETRY_MS = 1000;

/** The pictures of an open pool: a page of its envs, and one of them enlarged. */
export class Screens {
  /** What the workers say of the pool. */
  about = {};
  visible = false;
  player;
  #parts;
  #run;
  #id = null;
  #line = null;
  #mosaic;
  #status;
  #owed = false;
  #retried = -Infinity;

  constructor(parts, run) {
    [this.#parts, this.#run] = [parts, run];
    const hurry = () => this.#hurry();
    this.#mosaic = new Mosaic(parts, run, (env) => this.#enlarge(env), hurry);
    this.player = new Player(parts, hurry);
  }

  update(pool) {
    this.#status = pool;
    if (pool.id !== this.#id) {
      this.close();
      [this.#id, this.#line] = [pool.id, new Line(`live/pools/${pool.id}`, (seen) => this.#hear(seen))];
    }
    const envs = pool.workers.flatMap((w) => Array.from({ length: w.num_envs }, (_, i) => w.first_env + i));
    if (!envs.length) return;
    this.#mosaic.setEnvs(envs);
    const chosen = views.get(`env ${this.#run}`, 0);
    if (!envs.includes(this.player.env)) this.#follow(envs.includes(chosen) ? chosen : envs[0]);
    const { env } = this.player;
    this.player.setWorkerDown(pool.workers.some((w) => !w.alive && env >= w.first_env && env < w.first_env + w.num_envs));
    // With the pictures turned off, what has never been shown is still fetched.
    const wanting = this.#mosaic.lacksPictures || this.player.lacksPicture;
    if (wanting && !this.#pictureless && performance.now() - this.#retried > RETRY_MS) {
      this.#retried = performance.now();
      this.look();
    }
  }

  get #pictureless() {
    return this.#parts.root.classList.contains("pictureless");
  }

  close() {
    this.#line?.close();
    this.player.stop();
  }

  /** Ask for fresh pictures. Returns whether it could. */
  look() {
    if (!this.visible || this.player.env === undefined) return false;
    const focus = [this.player.env];
    return this.#line.ask({ tiles: this.#mosaic.envs, focus, replay: this.player.wantsTape ? focus : [] });
  }

  #hurry() {
    this.#owed = !this.look();
  }

  #enlarge(env) {
    views.set(`env ${this.#run}`, env);
    this.#follow(env);
    this.update(this.#status);
    this.#parts.closeUp.scrollIntoView({ block: "nearest" });
  }

  #follow(env) {
    this.#mosaic.mark(env);
    this.player.follow(env);
    this.#hurry();
  }

  #hear(seen) {
    if (seen.error) return write(this.#parts.blank, seen.error);
    if (seen.about) this.#show(seen);
    if (this.#owed) this.#hurry();
  }

  #show(seen) {
    this.about = seen.about;
    this.player.frameSkip = seen.about.frame_skip ?? 1;
    this.player.hear(seen);
    const { root, blank } = this.#parts;
    if (this.#mosaic.show(seen.tiles, Object.keys(this.#status.per_game).length > 1)) blank.hidden = true;
    const pictureless = !blank.hidden && this.#status.steps > 0 && seen.about.engine === "gymnasium";
    root.classList.toggle("pictureless", pictureless);
    write(blank, pictureless ? "These envs' observations are not pictures." : "Waiting for the learner's first reset");
  }
}
