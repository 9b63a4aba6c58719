// Formatting of numbers, times and uploads.

const ITEM_NOUNS = { heads: ["head"], photos: ["person", "people"], environments: ["environment"] };

export function formatCount(count, singular, plural = `${singular}s`) {
  return `${count.toLocaleString("en")} ${count === 1 ? singular : plural}`;
}

export function formatBytes(bytes) {
  const exponent = Math.max(1, Math.min(4, Math.floor(Math.log10(bytes) / 3)));
  return `${Number((bytes / 1000 ** exponent).toPrecision(3))} ${["", "kB", "MB", "GB", "TB"][exponent]}`;
}

export function formatDuration(seconds) {
  const minutes = Math.round(seconds / 60);
  if (seconds < 90) return `${Math.ceil(seconds)} s`;
  if (minutes < 60) return `${minutes} min`;
  if (minutes < 48 * 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return `${(minutes / (24 * 60)).toFixed(1)} days`;
}

export function formatTime(isoTime, timeStyle = "short") {
  return new Date(isoTime).toLocaleString("en-GB", { dateStyle: "medium", timeStyle }).replaceAll(" ", "\u00a0");
}

// What tells an upload from another one of the same name.
export function formatUploadDetails({ id, kind, items, bytes, created }) {
  return [formatCount(items, ...ITEM_NOUNS[kind]), formatTime(created, "medium"), formatBytes(bytes), id].join(" · ");
}
