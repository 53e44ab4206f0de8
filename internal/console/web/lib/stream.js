import { Failure, request } from "./api.js";

/**
 * Follows server-sent events from the first, and resumes after a break. A hidden tab lets go of its
 * connection, since a browser has only six for all tabs.
 * @param {string} path @param {AbortSignal} signal
 * @param {(events: SessionEvent[]) => void} deliver @param {(connected: boolean) => void} report
 */
export async function follow(path, signal, deliver, report) {
  let last = "0";
  while (!signal.aborted) {
    const attempt = new AbortController();
    const both = AbortSignal.any([signal, attempt.signal]);
    document.addEventListener("visibilitychange", () => attempt.abort(), { signal: both });
    try {
      if (!document.hidden) {
        const { body } = await request("GET", path, { signal: both, headers: { "Last-Event-ID": last } });
        if (!body) return;
        report(true);
        const reader = body.pipeThrough(new TextDecoderStream()).getReader();
        for (let rest = ""; ; ) {
          const { done, value } = await reader.read();
          if (done) return; // only the session's end closes it cleanly
          rest += value;
          if (!value.includes("\n")) continue;
          const whole = rest.split("\n");
          rest = whole.pop() ?? "";
          const events = whole.filter((line) => line.startsWith("data: ")).map((line) => JSON.parse(line.slice(6))).filter((event) => event.id);
          last = events.at(-1)?.id ?? last;
          if (events.length) deliver(events);
        }
      }
    } catch (error) {
      if (error instanceof Failure && error.status === 404) return;
      if (!both.aborted) report(false);
    } finally {
      attempt.abort();
    }
    await new Promise((resume) => setTimeout(resume, 1000));
  }
}
