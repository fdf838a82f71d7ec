import { count, duration, partsOf, whole, write } from "./dom.js";
import { Line } from "./line.js";
import { PoolCard } from "./pool.js";

const page = partsOf(document.body);
const cards = new Map();
const statusLine = new Line("live/status", hear);
let brokerPid = null;
let timer = null;

function hear(status) {
  document.body.classList.toggle("live", !status.error);
  write(page.state, status.error ? "Not answering; retrying" : "Live");
  if (status.error) return;
  if (brokerPid === null) suitRateTo(status.cores);
  // A new broker numbers its pools from 1 again.
  const open = new Set(status.pid === brokerPid ? status.pools.map((pool) => pool.id) : []);
  brokerPid = status.pid;
  for (const [id, card] of cards) {
    if (open.has(id)) continue;
    card.remove();
    cards.delete(id);
  }
  for (const pool of status.pools) (cards.get(pool.id) ?? addCard(pool.id)).update(pool);
  writeTotals(status);
}

/** The browser may be on the daemon's machine, where each picture takes CPU from the learner. */
function suitRateTo(cores) {
  const rate = [10, 5].find((each) => each <= cores);
  if (!rate) return;
  page.fps.value = rate;
  restartClock();
}

function addCard(id) {
  const card = new PoolCard(id);
  cards.set(id, card);
  page.pools.append(card.parts.root);
  page.index.append(card.link.root);
  return card;
}

function writeTotals({ address, pools, workers, max_workers: most, uptime, version }) {
  const rate = pools.reduce((sum, pool) => sum + pool.steps_per_second, 0);
  const reachable = address.replace(/0\.0\.0\.0|\[::\]/, location.hostname);
  page.empty.hidden = pools.length > 0;
  page.index.hidden = pools.length < 2;
  write(page.address, address);
  write(page.totals, `${count(pools.length, "pool")} · ${workers} of ${most} workers · ${whole(rate)} steps/s`);
  write(page.version, `envserver ${version} · up ${duration(uptime)}`);
  write(page.example, JSON.stringify(reachable));
  write(page.command, `envserver bench Breakout --address ${reachable}`);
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

page.metricsLink.href = `metrics${location.search}`;
page.statusLink.href = `status${location.search}`;
page.fps.onchange = restartClock;
document.addEventListener("visibilitychange", restartClock);
restartClock();
