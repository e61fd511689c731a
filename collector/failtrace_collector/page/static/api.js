async function answer(request) {
  const response = await request.catch(() => {
    throw new Error("The collector does not answer. Is failtrace serve still running?");
  });
  if (response.status === 401) location.reload(); // The session has ended; the server asks for the token.
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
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

/** Runs an action, and shows why if it fails. */
export async function attempt(action) {
  const problem = document.getElementById("problem");
  try {
    await action();
    problem.hidden = true;
  } catch (error) {
    problem.textContent = error.message;
    problem.hidden = false;
  }
}

/** Repeats an action while the tab is in view. */
export function poll(action, milliseconds = 2000) {
  const again = async () => {
    if (!document.hidden) await action();
    setTimeout(again, milliseconds);
  };
  setTimeout(again, milliseconds);
}
