// Talks to the collector, and shows what goes wrong.

async function answer(request) {
  const response = await request.catch(() => {
    throw new Error("The collector does not answer. Is failtrace serve still running?");
  });
  if (response.status === 401) location.reload(); // The session has ended; the server asks for the token.
  const body = await response.json().catch(() => ({ message: `The collector answered HTTP ${response.status}.` }));
  if (!response.ok) throw Object.assign(new Error(body.message), { status: response.status });
  return body;
}

export const get = (path) => answer(fetch(path));

export const call = (name, parameters) =>
  answer(
    fetch(`/api/v1/${name}`, {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(parameters),
    }),
  );

/** Gives a `get` that resolves to null if a later call has already been answered. */
export function newestOnly() {
  let asked = 0;
  let answered = 0;
  return async (path) => {
    const ticket = ++asked;
    const body = await get(path);
    if (ticket < answered) return null;
    answered = ticket;
    return body;
  };
}

const problem = document.getElementById("problem");
let failedAction;

/** Runs an action, and shows why if it fails. A success in the background clears only its own failure. */
export async function attempt(action, { background = false } = {}) {
  try {
    await action();
    if (!background || failedAction === action) problem.hidden = true;
  } catch (error) {
    failedAction = action;
    problem.textContent = error.message;
    problem.hidden = false;
  }
}

/** Repeats an action while the tab is in view. */
export function poll(action, milliseconds = 2000) {
  const again = async () => {
    if (!document.hidden) await attempt(action, { background: true });
    setTimeout(again, milliseconds);
  };
  setTimeout(again, milliseconds);
}
