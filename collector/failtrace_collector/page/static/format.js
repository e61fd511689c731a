export const words = (name) => (name ?? "").replace(/[_-]/g, " ");

export const clip = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function duration(nanoseconds) {
  const seconds = nanoseconds / 1e9;
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 90) return `${seconds.toFixed(1)} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}

export const moment = (nanoseconds) =>
  nanoseconds ? new Date(nanoseconds / 1e6).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }) : "";

export const runLink = (id, step) => `/runs/${encodeURIComponent(id)}${step == null ? "" : `?step=${step}`}`;

export const listLink = (filters) => `/?${new URLSearchParams(Object.entries(filters).filter(([, value]) => value))}`;

export const percent = (share) => `${Math.round(100 * share)}%`;
