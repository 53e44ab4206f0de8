package protocol

// OpenPagePath is where, at [GatewayHost], a program posts a URL for the user's browser.
const OpenPagePath = "/open"
