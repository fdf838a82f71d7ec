import { address } from "./address.js";
import { count, resize, whole, write } from "./dom.js";
import { get } from "./line.js";

const AT_ONCE = 20;
const FIELDS = ["words", "reason", "owner", "game", "sort"];
const TYPING_MS = 120;

/** The ended runs that fit the search form, and the one that the address links to. */
export class Search {
  runs = [];
  #page;
  #changed;
  #wanted = AT_ONCE;
  #kept = 0;
  #state = null;
  #latest = 0;
  #linked = null;
  #typing = null;

  /** `changed` is called when there are new `runs`. */
  constructor(page, changed) {
    [this.#page, this.#changed] = [page, changed];
    page.search.onsubmit = (event) => event.preventDefault();
    for (const name of FIELDS) {
      page[name].oninput = () => {
        address.set(name, page[name].value);
        this.#wanted = AT_ONCE;
        clearTimeout(this.#typing);
        this.#typing = setTimeout(() => this.#fetch(), TYPING_MS);
      };
    }
    page.more.onclick = () => {
      this.#wanted = this.runs.length + AT_ONCE;
      this.#fetch();
    };
  }

  /** Search again if a run has ended or gone on since. */
  hear({ pid, ended, ended_count: kept }) {
    const state = JSON.stringify([pid, kept, ended.map((each) => [each.run, each.ended_at])]);
    if (state === this.#state) return;
    [this.#state, this.#kept] = [state, kept];
    this.#fetch();
  }

  readAddress() {
    this.#page.words.value = address.get("words");
    if (this.#state) this.#fetch();
  }

  async #fetch() {
    const turn = ++this.#latest;
    const query = Object.fromEntries(FIELDS.map((name) => [name, address.get(name)]));
    try {
      const [found, linked] = await Promise.all([get("ended/0", { ...query, count: this.#wanted }), this.#fetchLinked()]);
      if (turn === this.#latest) this.#show(found, linked);
    } catch {
      if (turn !== this.#latest) return;
      write(this.#page.searchNote, "The daemon is not answering, so this list is out of date.");
      this.#state = null;
    }
  }

  async #fetchLinked() {
    if (!address.run) return null;
    const missing = (error) => (error.status === 404 ? {} : Promise.reject(error));
    return (await get(`runs/${address.run}.json`, { status: 1 }).catch(missing)).status ?? "missing";
  }

  #show({ ended, matching, owners, games }, linked) {
    const page = this.#page;
    const apart = linked?.reason && !ended.some((each) => each.run === linked.run);
    this.runs = apart ? [linked, ...ended] : ended;
    offer(page.owner, owners, address.get("owner"));
    offer(page.game, games, address.get("game"));
    for (const name of ["reason", "sort"]) page[name].value = address.get(name);
    const shown = ended.length < matching ? `${ended.length} of ` : "";
    write(page.endedCount, matching < this.#kept ? `${shown}${whole(matching)} found in ${whole(this.#kept)}` : shown + count(matching, "run"));
    const notes = [linked === "missing" && "The run in this link is no longer kept.", !matching && this.#kept && "No run fits this search."];
    write(page.searchNote, notes.filter(Boolean).join(" "));
    page.more.hidden = ended.length >= matching;
    write(page.more, address.get("sort") ? "Show more runs" : "Show older runs");
    this.#changed();
    if (address.run === this.#linked) return;
    this.#linked = address.run;
    document.getElementById(`run-${address.run}`)?.scrollIntoView();
  }
}

/** The first option stands for all. */
function offer(select, values, chosen) {
  const all = chosen && !values.includes(chosen) ? [...values, chosen] : values;
  resize(select, all.length + 1, () => new Option()).slice(1).forEach((option, i) => write(option, (option.value = all[i])));
  select.value = chosen;
}
