import { svg } from "./dom.js";

const paths = {
  sandboxes: "M12 3l8 4.500v9L12 21l-8-4.500v-9zM4 7.500l8 4.500 8-4.500M12 12v9",
  sessions: "M6 4h12a2 2 0 012 2v8a2 2 0 01-2 2h-7l-5 4v-4a2 2 0 01-2-2V6a2 2 0 012-2z",
  approvals: "M12 3l7 3v6c0 4-3 7.500-7 9-4-1.500-7-5-7-9V6zM9 12l2 2 4-4",
  traffic: "M4 8h15m-4-4l4 4-4 4M20 16H5m4-4l-4 4 4 4",
  files: "M3 7a2 2 0 012-2h4l2 3h8a2 2 0 012 2v7a2 2 0 01-2 2H5a2 2 0 01-2-2z",
  memory: "M5 19V6a2 2 0 012-2h12v13H7a2 2 0 000 4h12M9 8h6",
  schedules: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 7v5l3 2",
  secrets: "M6 11h12a1 1 0 011 1v7a1 1 0 01-1 1H6a1 1 0 01-1-1v-7a1 1 0 011-1zM8 11V8a4 4 0 018 0v3",
  audit: "M9 6h11M9 12h11M9 18h11M4 6h1M4 12h1M4 18h1",
  usage: "M4 20h16M7 16v-5M12 16V5M17 16V9",
  stop: "M8.500 3h7L21 8.500v7L15.500 21h-7L3 15.500v-7zM9.500 9.500h5v5h-5z",
  theme: "M12 3a9 9 0 100 18 9 9 0 000-18zM12 3v18M12 9l5-4M12 14l8-6M12 19l9-7",
  leave: "M10 4H6a2 2 0 00-2 2v12a2 2 0 002 2h4M10 12h10m-4-4l4 4-4 4",
  terminal: "M5 7l5 5-5 5M13 17h6",
  problem: "M12 4l9 16H3zM12 10v4M12 17v.1",
};

/** @typedef {keyof typeof paths} Icon */

/** @param {Icon} name */
export const icon = (name) => svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": "true" }, svg("path", { d: paths[name] }));
