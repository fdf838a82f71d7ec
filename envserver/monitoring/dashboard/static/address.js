// The search, the comparison and a linked run are in the page's address, so a link shows the same.

const read = () => new URLSearchParams(location.hash.slice(1));

export const address = {
  get: (name) => read().get(name) ?? "",

  set(name, value) {
    const fields = read();
    if (value) fields.set(name, value);
    else fields.delete(name);
    history.replaceState(null, "", `#${String(fields).replaceAll("%2C", ",").replace(/=(?=&|$)/g, "")}`);
  },

  /** A link to one run is `#run-ID`. */
  get run() {
    return [...read().keys()].map((name) => /^run-([0-9a-f]{1,64})$/.exec(name)?.[1]).find(Boolean);
  },
};
