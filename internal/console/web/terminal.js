// The terminal has a frame of its own, because xterm needs inline styles and no other page may have them.
import { box, storedKey } from "./lib/api.js";
import { visible } from "./lib/format.js";

const terminal = new Terminal({
  fontFamily: 'ui-monospace, "SF Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
  fontSize: 13,
  lineHeight: 1.2,
  scrollback: 5000,
  theme: { background: "#0d1112", foreground: "#dfe6e5", cursor: "#5eead4" },
  // Without a handler, xterm offers to open the links that a program prints.
  linkHandler: { activate() {} },
});
const fit = new FitAddon.FitAddon();
terminal.loadAddon(fit);
terminal.open(document.body);
fit.fit();
addEventListener("resize", () => fit.fit());

// Tab belongs to the shell, so the keyboard needs another way out.
terminal.attachCustomKeyEventHandler((event) => {
  if (event.key !== "F6") return true;
  event.preventDefault();
  parent.document.getElementById("terminal-toggle")?.focus();
  return false;
});

/** @param {string} why */
const end = (why) => terminal.write(`\r\n\x1b[0;2m[${visible(why)}]\x1b[0m\r\n`);

/** @param {string} name */
function connect(name) {
  const key = btoa(storedKey()).replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "");
  const address = `${location.origin.replace("http", "ws")}${box(name)}/terminal?rows=${terminal.rows}&columns=${terminal.cols}`;
  const socket = new WebSocket(address, ["sbx-terminal", "sbx-key." + key]);
  /** @param {string | Uint8Array} data */
  const send = (data) => socket.readyState === WebSocket.OPEN && socket.send(data);
  const resize = () => send(JSON.stringify({ rows: terminal.rows, columns: terminal.cols }));
  socket.binaryType = "arraybuffer";
  socket.onopen = () => {
    resize();
    terminal.focus();
  };
  socket.onmessage = ({ data }) => data instanceof ArrayBuffer && terminal.write(new Uint8Array(data));
  socket.onclose = ({ reason }) => end(reason || "The connection has ended");
  terminal.onData((text) => send(new TextEncoder().encode(text)));
  terminal.onBinary((text) => send(Uint8Array.from(text, (c) => c.charCodeAt(0))));
  terminal.onResize(resize);
}

// The name comes from the console's own frame element, so that no link can open a shell.
const name = frameElement?.getAttribute("data-sandbox");
if (name) connect(name);
else end("Open a terminal from a sandbox's page");
