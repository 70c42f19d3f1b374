// Work that waits for data. Meanwhile its root is marked as busy; if it fails, the root's status line says so.

const OUTDATED = Symbol("outdated");
const pending = new WeakMap();

export async function busy(root, work) {
  const add = (change) => {
    pending.set(root, (pending.get(root) ?? 0) + change);
    root.ariaBusy = pending.get(root) > 0;
  };
  add(1);
  try {
    await work();
  } catch (error) {
    if (error === OUTDATED) return;
    const failure = root.querySelector("[data-part=failure]");
    if (failure)
      Object.assign(failure, {
        hidden: false,
        textContent: `Not all could be shown: ${error.message} Reload the page to try again.`,
      });
    throw error;
  } finally {
    add(-1);
  }
}

/** A function that starts `work(check, ...)`. Once it is called again, the earlier work ends at its `check()`. */
export function latest(root, work) {
  let calls = 0;
  return (...values) => {
    const own = ++calls;
    const check = () => {
      if (own !== calls) throw OUTDATED;
    };
    return busy(root, () => work(check, ...values));
  };
}

/** A function that asks for `work` after a pause. It never runs twice at once, and no request is lost. */
export function oneAtATime(root, work) {
  let [running, wanted] = [false, false];
  return (pause = 0) => {
    wanted = true;
    if (running) return;
    running = true;
    busy(root, async () => {
      try {
        while (wanted) {
          await new Promise((done) => setTimeout(done, pause));
          wanted = false;
          await work();
        }
      } finally {
        running = false;
      }
    });
  };
}
