import { address } from "./address.js";
import { remember } from "./choices.js";
import { Comparison } from "./compare.js";
import { arrange, clock, count, duration, partsOf, whole, write } from "./dom.js";
import { Line, get, pathTo } from "./line.js";
import { RunCard } from "./pool.js";
import { Search } from "./search.js";

const EXPIRED = "This link has expired, because the daemon has another token now. Run `envserver status` on its machine to get the new link.";

const page = partsOf(document.body);
const cards = new Map();
const statusLine = new Line("live/status", (status) => (status.error ? noteTrouble() : hear(status)));
const hasChosenRate = remember(page.fps, "pictures");
const search = new Search(page, showRuns);
const comparison = new Comparison(page, showRuns);
let latest = null;
let heardAt = null;
let expired = false;
let timer = null;

function hear(status) {
  if (!latest && !hasChosenRate) suitRateTo(status.cores);
  [latest, heardAt, expired] = [status, Date.now() / 1000, false];
  showState("Live", "");
  search.hear(status);
  comparison.refresh();
  showRuns();
  writeTotals(status);
}

/** A WebSocket does not say why it was refused, so a plain request finds out. */
async function noteTrouble() {
  const since = heardAt ? ` What you see is from ${clock(heardAt)}.` : "";
  if (!expired) showState("Not answering", `The daemon is not answering, and this page is retrying.${since}`);
  expired = await get("ended/999999999").then(() => false, (error) => error.status === 401);
  if (expired) showState("Link expired", EXPIRED + since);
}

function showState(state, trouble) {
  document.body.classList.toggle("live", !trouble);
  write(page.state, state);
  write(page.trouble, trouble);
}

function showRuns() {
  if (!latest) return;
  const { pools, ended_count: kept } = latest;
  const ended = search.runs.filter(({ run }) => !pools.some((pool) => pool.run === run));
  const searching = ["words", "reason", "owner", "game", "compare"].some(address.get);
  const prominent = address.run ?? (pools.length || searching ? null : ended[0]?.run);
  const cardFor = (status) => {
    if (!cards.has(status.run)) cards.set(status.run, new RunCard(status.run, () => comparison.toggle(status.run)));
    cards.get(status.run).update(status, status.run === prominent, comparison);
    return cards.get(status.run);
  };
  const [open, past] = [pools.map(cardFor), ended.map(cardFor)];
  const shown = new Set([...open, ...past]);
  for (const [run, card] of cards) {
    if (shown.has(card)) continue;
    card.remove();
    cards.delete(run);
  }
  arrange(page.pools, open.map((card) => card.parts.root));
  arrange(page.index, open.map((card) => card.link.root));
  arrange(page.ended, past.map((card) => card.parts.root));
  page.empty.hidden = open.length + kept > 0;
  page.idle.hidden = open.length > 0 || !kept;
  page.index.hidden = open.length < 2;
  page.past.hidden = !kept;
}

/** The browser may be on the daemon's machine, where each picture takes CPU from the learner. */
function suitRateTo(cores) {
  const rate = [10, 5].find((each) => each <= cores);
  if (!rate) return;
  page.fps.value = rate;
  restartClock();
}

function writeTotals({ address: listening, waiting, draining, pools, workers, threads, max_workers: most, uptime, version, keys }) {
  const rate = pools.reduce((sum, pool) => sum + pool.steps_per_second, 0);
  const reachable = listening.replace(/0\.0\.0\.0|\[::\]/, location.hostname);
  write(page.address, listening);
  const queue = waiting.map((each) => `${each.owner ?? "Someone"} has waited ${duration(each.waited)} for room for ${count(each.num_envs, "env")} of ${each.env_id}.`);
  write(page.notices, [...(draining ? ["This daemon is draining. It takes no new pools, and stops when the last has closed."] : []), ...queue].join("\n"));
  write(page.totals, `${count(pools.length, "pool")} · ${count(workers, "worker")} on ${threads} of ${most} threads · ${whole(rate)} steps/s`);
  write(page.version, `envserver ${version} · up ${duration(uptime)}`);
  write(page.example, JSON.stringify(reachable));
  write(page.key, keys ? ' key="learner.key",' : "");
  write(page.command, `envserver bench Breakout --seconds 60 --address ${reachable}`);
}

/** One clock for figures and pictures, so that the browser paints them together. */
function restartClock() {
  clearInterval(timer);
  if (document.hidden) return;
  const pictures = Number(page.fps.value);
  document.body.classList.toggle("pictures-off", !pictures);
  const ticksASecond = pictures || 1;
  let ticks = 0;
  const tick = () => {
    if (ticks++ % ticksASecond === 0) statusLine.ask({});
    if (pictures) for (const card of cards.values()) card.look();
  };
  timer = setInterval(tick, 1000 / ticksASecond);
  tick();
}

/** The keys go to the replay of the card that has the focus, or else of the first on screen. */
function onKey(event) {
  if (event.defaultPrevented || event.altKey || event.ctrlKey || event.metaKey) return;
  const playable = [...cards.values()].filter((card) => card.visible && card.player);
  const { player } = playable.find((card) => card.parts.root.contains(event.target)) ?? playable[0] ?? {};
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.key === "Escape") player?.goLive();
  else if (by && !event.target.matches("input, select")) player?.step(by);
}

page.metricsLink.href = pathTo("metrics");
page.statusLink.href = pathTo("status");
page.fps.onchange = restartClock;
document.addEventListener("keydown", onKey);
document.addEventListener("visibilitychange", restartClock);
page.toComparison.onclick = () => page.compare.scrollIntoView();
new IntersectionObserver((entries) => page.toComparison.classList.toggle("needless", entries.at(-1).isIntersecting)).observe(page.compareChart);
window.addEventListener("hashchange", () => {
  search.readAddress();
  comparison.refresh();
});
search.readAddress();
restartClock();
