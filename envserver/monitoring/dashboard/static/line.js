/** A WebSocket that has one question out at a time, and reconnects at the next after a cut. */
export class Line {
  #url;
  #socket = null;
  #waiting = false;
  #hear;

  /** `hear` is given each answer; a cut is an answer with an `error`. */
  constructor(path, hear) {
    this.#url = new URL(path + location.search, location.href);
    this.#url.protocol = location.protocol.replace("http", "ws");
    this.#hear = hear;
  }

  /** Does nothing while an earlier question is unanswered. */
  ask(question) {
    if (this.#waiting) return;
    this.#waiting = true;
    const text = JSON.stringify(question);
    if (this.#socket) return this.#socket.send(text);
    const socket = (this.#socket = new WebSocket(this.#url));
    socket.onopen = () => socket.send(text);
    socket.onmessage = (event) => {
      this.#waiting = false;
      this.#hear(JSON.parse(event.data));
    };
    socket.onclose = () => {
      this.close();
      this.#hear({ error: "The connection is lost." });
    };
  }

  close() {
    if (!this.#socket) return;
    this.#socket.onclose = this.#socket.onmessage = null;
    this.#socket.close();
    this.#socket = null;
    this.#waiting = false;
  }
}
