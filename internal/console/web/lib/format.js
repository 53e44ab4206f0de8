// Numbers, times and untrusted text, as people read them.

/** Matches what draws nothing, or changes how its neighbours are drawn. Tabs and line feeds stay. */
export const unseen = /((?![\t\n])[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}])/gu;

/** @param {string} character */
export const codePoint = (character) => "U+" + (character.codePointAt(0) ?? 0).toString(16).toUpperCase().padStart(4, "0");

/** @param {string} text */
export const visible = (text) => text.replace(unseen, (character) => `<${codePoint(character)}>`);

/** @param {number} n */
export const count = (n) => n.toLocaleString("en");

/** @param {number} n */
export const compact = (n) => n.toLocaleString("en", { notation: "compact", maximumFractionDigits: 1 });

/** @param {number} n @param {string} one */
export const plural = (n, one, many = one + "s") => `${count(n)} ${n === 1 ? one : many}`;

/** @param {number} n */
export function bytes(n) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${Number((n / 1024 ** power).toFixed(1))} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return `${Math.floor(seconds)}s`;
  return minutes < 60 ? `${minutes}m` : `${count(Math.floor(minutes / 60))}h ${minutes % 60}m`;
}

/** @param {string} time */
export function relative(time) {
  const seconds = (Date.now() - Date.parse(time)) / 1000;
  const size = Math.abs(seconds);
  if (seconds > -1 && seconds < 45) return "just now";
  const amount = size < 3600 ? duration(seconds > 0 ? Math.max(size, 60) : size) : size < 86400 ? `${Math.floor(size / 3600)}h` : `${Math.floor(size / 86400)}d`;
  return seconds > 0 ? `${amount} ago` : `in ${amount}`;
}

/** @param {string} word */
export const sentence = (word) => word.charAt(0).toUpperCase() + word.slice(1).replaceAll("_", " ");
