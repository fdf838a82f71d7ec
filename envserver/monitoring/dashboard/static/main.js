import { remember } from "./choices.js";
import { arrange, clock, count, duration, partsOf, whole, write } from "./dom.js";
import { Line, get, pathTo } from "./line.js";
import { RunCard } from "./pool.js";

const EXPIRED = "This link has expired, because the daemon has another token now. Run `envserver status` on its machine to get the new link.";

const page = partsOf(document.body);
const cards = new Map();
const statusLine = new Line("live/status", (status) => (status.error ? noteTrouble() : hear(status)));
const hasChosenRate = remember(page.fps, "pictures");
let latest = null;
let heardAt = null;
let older = [];
let expired = false;
let timer = null;

function hear(status) {
  if (!latest && !hasChosenRate) suitRateTo(status.cores);
  // While older runs are listed, those that drop out of the status join them.
  if (older.length && latest.pid === status.pid) older = [...latest.ended.filter(isGoneFrom(status)), ...older];
  else older = [];
  [latest, heardAt, expired] = [status, Date.now() / 1000, false];
  showState("Live", "");
  showRuns();
  writeTotals(status);
}

const isGoneFrom = ({ pools, ended }) => ({ run }) => ![...pools, ...ended].some((each) => each.run === run);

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
  const { pools, ended_count: remembered } = latest;
  const ended = [...latest.ended, ...older.filter(isGoneFrom(latest))].slice(0, remembered);
  const first = cards.size ? null : (pools[0] ?? ended[0]);
  const cardFor = (status) => {
    if (!cards.has(status.run)) cards.set(status.run, new RunCard(status.run, status === first));
    cards.get(status.run).update(status);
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
  page.empty.hidden = shown.size > 0;
  page.idle.hidden = open.length > 0 || !past.length;
  page.index.hidden = open.length < 2;
  page.past.hidden = !past.length;
  page.more.hidden = past.length >= remembered;
  write(page.endedCount, past.length < remembered ? `the last ${past.length} of ${whole(remembered)}` : "");
}

page.more.onclick = async () => {
  const { ended } = await get(`ended/${page.ended.children.length}`);
  older.push(...ended.filter(isGoneFrom({ pools: [], ended: older })));
  showRuns();
};

/** The browser may be on the daemon's machine, where each picture takes CPU from the learner. */
function suitRateTo(cores) {
  const rate = [10, 5].find((each) => each <= cores);
  if (!rate) return;
  page.fps.value = rate;
  restartClock();
}

function writeTotals({ address, pools, workers, threads, max_workers: most, uptime, version, keys }) {
  const rate = pools.reduce((sum, pool) => sum + pool.steps_per_second, 0);
  const reachable = address.replace(/0\.0\.0\.0|\[::\]/, location.hostname);
  write(page.address, address);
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
restartClock();
