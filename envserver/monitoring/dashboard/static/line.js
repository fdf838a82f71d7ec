const PATIENCE_MS = 4000;

/** The address of one of the dashboard's paths, with the page's token. */
export const pathTo = (path, query = {}) => `${path}?${new URLSearchParams([...new URLSearchParams(location.search), ...Object.entries(query)])}`;

export async function get(path, query) {
  const response = await fetch(pathTo(path, query), { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (!response.ok) throw Object.assign(new Error(response.statusText), { status: response.status });
  return response.json();
}

/** A WebSocket that has one question out at a time, and reconnects at the next after a cut. */
export class Line {
  #url;
  #socket = null;
  #deadline = null;
  #hear;

  /** `hear` is given each answer; a cut or a long silence is an answer with an `error`. */
  constructor(path, hear) {
    this.#url = new URL(pathTo(path), location.href);
    this.#url.protocol = location.protocol.replace("http", "ws");
    this.#hear = hear;
  }

  /** Returns false, and does nothing, while an earlier question is unanswered. */
  ask(question) {
    if (this.#deadline) return false;
    const giveUp = () => {
      this.close();
      this.#hear({ error: "The connection is lost." });
    };
    this.#deadline = setTimeout(giveUp, PATIENCE_MS);
    const text = JSON.stringify(question);
    if (this.#socket) {
      this.#socket.send(text);
      return true;
    }
    const socket = (this.#socket = new WebSocket(this.#url));
    socket.onopen = () => socket.send(text);
    socket.onmessage = (event) => {
      this.#stopWaiting();
      this.#hear(JSON.parse(event.data));
    };
    socket.onclose = giveUp;
    return true;
  }

  #stopWaiting() {
    clearTimeout(this.#deadline);
    this.#deadline = null;
  }

  close() {
    this.#stopWaiting();
    if (!this.#socket) return;
    this.#socket.onopen = this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#socket = null;
  }
}
