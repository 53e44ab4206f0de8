// Writes tar archives. A file's bytes stay on disk until they are sent.

const encoder = new TextEncoder();

/** @param {number} size */
const padding = (size) => new Uint8Array((512 - (size % 512)) % 512);

/** @param {string} name @param {string} type @param {number} size @param {number} modified in milliseconds */
function header(name, type, size, modified) {
  const block = new Uint8Array(512);
  /** @type {(at: number, text: string) => void} */
  const put = (at, text) => block.set(encoder.encode(text), at);
  /** @type {(at: number, digits: number, n: number) => void} */
  const octal = (at, digits, n) => put(at, Math.min(Math.max(Math.floor(n), 0), 8 ** digits - 1).toString(8).padStart(digits, "0"));
  put(0, name);
  octal(100, 7, type === "5" ? 0o755 : 0o644);
  octal(108, 7, 0);
  octal(116, 7, 0);
  octal(124, 11, size);
  octal(136, 11, modified / 1000);
  put(148, " ".repeat(8) + type);
  put(257, "ustar\x0000");
  put(148, block.reduce((sum, byte) => sum + byte, 0).toString(8).padStart(6, "0") + "\0");
  return block;
}

/** A PAX record starts with its length, which counts its own digits. @param {string} name @param {string | number} value */
function record(name, value) {
  const rest = ` ${name}=${value}\n`;
  const size = encoder.encode(rest).length;
  return `${size + String(size + String(size).length).length}${rest}`;
}

/** Puts the files in one folder, the archive's first entry. @param {File[]} files */
export function archive(files) {
  /** @type {BlobPart[]} */
  const parts = [header("upload/", "5", 0, Date.now())];
  for (const file of files) {
    let name = "upload/" + file.name;
    if (!/^[ -~]{1,100}$/.test(name) || file.size >= 8 ** 11) {
      const records = encoder.encode(record("path", name) + record("size", file.size));
      parts.push(header("pax", "x", records.length, 0), records, padding(records.length));
      name = "upload/file";
    }
    parts.push(header(name, "0", file.size, file.lastModified), file, padding(file.size));
  }
  return new Blob([...parts, new Uint8Array(1024)], { type: "application/x-tar" });
}
