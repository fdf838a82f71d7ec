import { views } from "./choices.js";
import { fromTemplate, span, whole, write } from "./dom.js";
import { draw } from "./picture.js";

const TILES = 16;

/** A page of a pool's envs, on one canvas under a grid of buttons. */
export class Mosaic {
  /** The envs on this page. */
  envs = [];
  #parts;
  #choose;
  #all = [];
  #page = 0;
  #tiles = new Map();
  #cell = [0, 0];
  #chosen;

  /** `turned` is called when there is a new page to fetch. */
  constructor(parts, run, choose, turned) {
    this.#page = views.get(`page ${run}`, 0);
    const turn = (by) => () => {
      this.#turn(by);
      views.set(`page ${run}`, this.#page);
      turned();
    };
    this.#parts = parts;
    this.#choose = choose;
    parts.previous.onclick = turn(-1);
    parts.next.onclick = turn(1);
  }

  setEnvs(all) {
    if (all.length === this.#all.length && all.every((env, i) => env === this.#all[i])) return;
    this.#all = all;
    this.#turn(0);
  }

  mark(chosen) {
    this.#chosen = chosen;
    for (const [env, tile] of this.#tiles) tile.root.setAttribute("aria-pressed", env === chosen);
  }

  get lacksPictures() {
    return [...this.#tiles.values()].some((tile) => !tile.pixels);
  }

  /** `shots` are by env. With `named`, each tile says which game it is. */
  show(shots, named) {
    const mine = [...this.#tiles].filter(([env]) => shots[env]);
    const cell = this.#cell.map((side, axis) => Math.max(side, ...mine.map(([env]) => shots[env].picture[axis])));
    if (String(cell) !== String(this.#cell)) this.#clear(cell);
    const [columns] = this.#grid;
    for (const [env, tile] of mine) {
      const { picture, score, game } = shots[env];
      write(tile.game, named ? (game ?? "") : "");
      tile.root.setAttribute("aria-label", `Enlarge env ${env}${named && game ? `, ${game}` : ""}`);
      write(tile.score, score === undefined ? "" : whole(score));
      if (tile.pixels === picture[3]) continue;
      tile.pixels = picture[3];
      const place = this.envs.indexOf(env);
      draw(this.#parts.mosaic, picture, (place % columns) * cell[0], Math.floor(place / columns) * cell[1]);
    }
    return mine.length > 0;
  }

  get #grid() {
    const tiles = Math.min(TILES, this.#all.length);
    const columns = Math.ceil(Math.sqrt(tiles));
    return [columns, Math.ceil(tiles / columns)];
  }

  #turn(by) {
    const parts = this.#parts;
    const pages = Math.ceil(this.#all.length / TILES);
    this.#page = (this.#page + by + pages) % pages;
    this.envs = this.#all.slice(this.#page * TILES, (this.#page + 1) * TILES);
    parts.pager.hidden = pages < 2;
    write(parts.page, `${span(this.envs[0], this.envs.at(-1))} of ${whole(this.#all.length)}`);
    this.#tiles = new Map(this.envs.map((env) => [env, this.#tile(env)]));
    parts.tiles.replaceChildren(...[...this.#tiles.values()].map((tile) => tile.root));
    parts.tiles.style.setProperty("--columns", this.#grid[0]);
    parts.tiles.style.setProperty("--rows", this.#grid[1]);
    this.mark(this.#chosen);
    if (this.#cell[0]) this.#clear(this.#cell);
  }

  #tile(env) {
    const tile = fromTemplate("tile");
    write(tile.env, `#${env}`);
    tile.root.setAttribute("aria-label", `Enlarge env ${env}`);
    tile.root.onclick = () => this.#choose(env);
    return tile;
  }

  #clear(cell) {
    this.#cell = cell;
    const [width, height] = this.#grid.map((cells, axis) => cells * cell[axis]);
    Object.assign(this.#parts.mosaic, { width, height });
    this.#parts.mosaic.style.imageRendering = width <= 320 ? "pixelated" : "";
    for (const tile of this.#tiles.values()) tile.pixels = null;
  }
}
