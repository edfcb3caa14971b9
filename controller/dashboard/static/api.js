// Reading the controller's API. The token lives as long as the tab, and travels only in the Authorization header.

export const session = {
  get token() { return sessionStorage.getItem('token'); },
  signIn(token) { sessionStorage.setItem('token', token); },
  signOut() { sessionStorage.removeItem('token'); },
};

// Refusal is an answer of the controller's other than success.
export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  // final says that asking again would get the same answer.
  get final() { return [400, 401, 403, 404].includes(this.status); }
}

// Long enough for a long poll, and short enough that a connection which died in silence is noticed.
const timeout = 30_000;

export async function get(path, signal, query = {}) {
  const url = new URL(`../ebb/v1/${path}`, location.href);
  url.search = new URLSearchParams(query);
  const response = await fetch(url, {
    headers: { Authorization: `Bearer ${session.token}` },
    cache: 'no-store',
    signal: AbortSignal.any([signal, AbortSignal.timeout(timeout)]),
  });
  if (response.ok) return response.json();
  const reply = await response.json().catch(() => ({})); // a proxy's errors are not JSON
  throw new Refusal(response.status, reply.error?.message ?? `HTTP ${response.status}`);
}

// poll repeats step, which returns how many milliseconds to pause, until signal aborts or a refusal is final.
// It rests while the tab is hidden. report is told each failure that will be retried, and null after each success.
export async function poll(signal, step, report) {
  while (!signal.aborted) {
    let pause = 2000;
    try {
      pause = await step();
      report(null);
    } catch (error) {
      if (signal.aborted) return;
      if (error.final) throw error;
      report(error);
    }
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (document.hidden) await new Promise((resolve) => document.addEventListener('visibilitychange', resolve, { once: true, signal }));
  }
}
