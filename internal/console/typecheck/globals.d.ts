/** A page draws itself once, and keeps itself up to date until the signal. */
type Page = (signal: AbortSignal, id: string) => import("../web/lib/dom.js").Child;

// The scripts in web/vendor define these.
declare const Terminal: typeof import("@xterm/xterm").Terminal;
declare const FitAddon: typeof import("@xterm/addon-fit");
