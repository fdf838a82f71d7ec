// What the viewer has chosen outlives a reload: for this browser, or for one run in this tab.

function keeper(storage) {
  return {
    get(name, otherwise) {
      try {
        return JSON.parse(window[storage].getItem(`envserver ${name}`)) ?? otherwise;
      } catch {
        return otherwise; // the browser may forbid storage
      }
    },
    set(name, value) {
      try {
        window[storage].setItem(`envserver ${name}`, JSON.stringify(value));
      } catch {
        // The choice then lasts until the page is reloaded.
      }
    },
  };
}

export const preferences = keeper("localStorage");
export const views = keeper("sessionStorage");

/** Give a control its last value, and keep each new one. Returns whether there was a last. */
export function remember(control, name) {
  const last = preferences.get(name, null);
  if (last !== null) control.value = last;
  control.addEventListener("change", () => preferences.set(name, control.value));
  return last !== null;
}
