package daemon

import (
	"github.com/sbx/sbx/internal/api"
)

const openAPIRoute, bytesType = "GET /v1/openapi.json", "application/octet-stream"

// keyRoute is a route that is open to API keys. Its JSON is known from its handler.
type keyRoute struct {
	summary string
	// query names its parameters, with spaces between.
	query string
	// in and out are the media types of bodies that are not JSON, and raw says
	// that the handler is not one of answer's, which can be asked for their types.
	in, out string
	raw     bool
	// looks marks one that neither enters nor changes the sandbox that it names.
	looks bool
}

// keyRoutes are open beside those of package managed. Any other route is closed.
func keyRoutes() map[string]keyRoute {
	const box = " /v1/sandboxes/{name}"
	return map[string]keyRoute{
		openAPIRoute:     {summary: "This document"},
		"GET /v1/daemon": {summary: "Describe the daemon"},
		"GET /v1/events": {summary: "List or follow what has happened", query: "sandbox since after follow"},

		"GET /v1/audit":         {summary: "List or follow the audit timeline", query: "sandbox since after follow tail"},
		"POST /v1/audit/verify": {summary: "Check the audit timeline's chain", query: "head"},

		"POST /v1/reviews":                    {summary: "Check a new sandbox, and return its plan"},
		"POST /v1/sandboxes":                  {summary: "Create and start a sandbox; a kit may be just a reference"},
		"GET /v1/sandboxes":                   {summary: "List the sandboxes"},
		"GET" + box:                           {summary: "Describe a sandbox", looks: true},
		"DELETE" + box:                        {summary: "Remove a sandbox", query: "force unfetched fetched"},
		"POST" + box + "/settle":              {summary: "Wait until no operation on a sandbox is under way", looks: true},
		"POST" + box + "/reviews":             {summary: "Check a change of kits, and return its plan"},
		"POST" + box + "/changes":             {summary: "Give a sandbox other kits, or a snapshot's files"},
		"POST" + box + "/start":               {summary: "Start a sandbox"},
		"POST" + box + "/stop":                {summary: "Stop a sandbox"},
		"POST" + box + "/ttl":                 {summary: "Set or change a sandbox's lifetime"},
		"POST" + box + "/hold":                {summary: "Keep an ephemeral sandbox for as long as this request lasts"},
		"POST" + box + "/keep":                {summary: "Make an ephemeral sandbox a lasting one"},
		"POST" + box + "/notices":             {summary: "Take the failures of startup commands", query: "wait"},
		"GET" + box + "/output":               {summary: "List or follow the output of a sandbox's kits", query: "tail follow"},
		"POST" + box + "/mounts":              {summary: "Mount a folder of the host, or take one away"},
		"POST" + box + "/ports/publish":       {summary: "Publish ports on the host"},
		"POST" + box + "/ports/unpublish":     {summary: "Close published ports"},
		"GET /v1/stopped-sandboxes":           {summary: "List the stopped sandboxes"},
		"DELETE /v1/stopped-sandboxes/{name}": {summary: "Remove a sandbox if it is still stopped", query: "fetched"},

		"GET" + box + "/services/{service}/log": {summary: "Read or follow a service's output", query: "tail follow", out: bytesType, raw: true},
		"POST" + box + "/exec":                  {summary: "Run a command to its end, and return its output"},
		"POST" + box + "/processes":             {summary: "Start a process, to attach to"},
		"POST" + box + "/processes/{id}/attach": {summary: "Attach to a process", out: api.StreamProtocol, raw: true},
		"GET" + box + "/terminal":               {summary: "Open a shell over a WebSocket", query: "rows columns", out: api.TerminalProtocol, raw: true},
		"GET /v1/secret-names":                  {summary: "Name the stored secrets"},
		"GET" + box + "/git/unfetched":          {summary: "Name the work that exists only in a sandbox's clone"},
		"GET" + box + "/git/work":               {summary: "Describe that work, for a client that has the repository of a clone that was sent"},
		"POST" + box + "/git/upload-pack":       {summary: "Fetch from a sandbox's clone", query: "protocol visit", out: api.StreamProtocol, raw: true},
		"POST" + box + "/git/diff":              {summary: "Show what changed in the workspace", query: "format base path visit", out: api.StreamProtocol, raw: true},
		"DELETE /v1/visits/{id}":                {summary: "Wait until a fetch or a diff has been cleared away"},

		"PUT" + box + "/files":    {summary: "Copy in a tar archive whose first entry holds all the others", query: "path name", in: api.ArchiveType},
		"GET" + box + "/files":    {summary: "Copy a path out, as a tar archive", query: "path follow", out: api.ArchiveType, raw: true},
		"PUT /v1/uploads":         {summary: "Store a tar archive for an entry or a sent workspace of a new sandbox", in: api.ArchiveType},
		"DELETE /v1/uploads/{id}": {summary: "Drop an upload"},

		"GET /v1/policy":             {summary: "List the network and command rules", query: "sandbox"},
		"POST /v1/policy/rules":      {summary: "Add a rule"},
		"POST /v1/policy/removals":   {summary: "Remove a rule, or some of its hosts"},
		"POST /v1/policy/checks":     {summary: "Ask what the proxy would decide"},
		"GET /v1/policy/log":         {summary: "Sum up the connections by host", query: "sandbox limit"},
		"GET /v1/policy/log/records": {summary: "List connections and requests", query: "sandbox limit"},
		"GET /v1/policy/log/events":  {summary: "Follow connections and requests", query: "sandbox limit"},
		"GET /v1/policy/suggestion":  {summary: "List the hosts that a sandbox is still blocked from", query: "sandbox"},
		"GET /v1/policy/approvals":   {summary: "List what waits for an answer"},
		"GET /v1/policy/approval":    {summary: "Describe an approval", query: "id"},
		"POST /v1/policy/approval":   {summary: "Answer an approval", query: "id"},

		"POST /v1/policy/commands":        {summary: "Add a command rule"},
		"DELETE /v1/policy/commands":      {summary: "Remove a command rule", query: "id"},
		"POST /v1/policy/commands/checks": {summary: "Ask what the command rules would decide"},
		"POST /v1/stop-all":               {summary: "Cut all egress, and stop every sandbox, session and schedule"},

		"POST" + box + "/snapshots":            {summary: "Take a snapshot"},
		"GET /v1/snapshots":                    {summary: "List the snapshots"},
		"GET /v1/snapshots/{snapshot}":         {summary: "Describe a snapshot"},
		"DELETE /v1/snapshots/{snapshot}":      {summary: "Remove a snapshot"},
		"GET /v1/snapshots/{snapshot}/chunks":  {summary: "List a snapshot's chunks"},
		"POST /v1/snapshots/{snapshot}/export": {summary: "Read some of a snapshot's chunks", out: bytesType},
		"PUT /v1/snapshots/{snapshot}":         {summary: "Import a snapshot: its root as JSON, then its lacking chunks", query: "source force", in: bytesType},
		"POST /v1/chunks/lacking":              {summary: "Say which chunks no snapshot here has"},
		"GET /v1/artifacts":                    {summary: "List what sandboxes have published", query: "sandbox"},
		"GET /v1/artifacts/{sandbox}/{id}":     {summary: "Download an artifact, by its sandbox's ID and its own", out: bytesType, raw: true},
		"DELETE /v1/artifacts/{sandbox}/{id}":  {summary: "Remove an artifact"},

		"GET /v1/usage":          {summary: "Report tokens, cost, run time and budgets", query: "sandbox since"},
		"GET /v1/metrics":        {summary: "Report the same for Prometheus", out: "text/plain", raw: true},
		"POST" + box + "/budget": {summary: "Set or lift a sandbox's token budget"},

		"GET /v1/mcp/servers":          {summary: "List the MCP servers"},
		"GET /v1/mcp/servers/{server}": {summary: "Describe an MCP server"},

		"GET /v1/memory/stores":      {summary: "List the memory stores"},
		"DELETE /v1/memory/stores":   {summary: "Remove a memory store", query: "store"},
		"GET /v1/memory/notes":       {summary: "List a store's notes", query: "store"},
		"GET /v1/memory/note":        {summary: "Read a note", query: "store path version"},
		"PUT /v1/memory/note":        {summary: "Write a note", query: "store"},
		"POST /v1/memory/remove":     {summary: "Remove notes", query: "store"},
		"GET /v1/memory/versions":    {summary: "List a store's history", query: "store sandbox run"},
		"DELETE /v1/memory/versions": {summary: "Forget a store's history", query: "store"},
		"POST /v1/memory/revert":     {summary: "Revert a version", query: "store"},
		"GET /v1/memory/pending":     {summary: "List the changes that wait for review", query: "store sandbox run"},
		"POST /v1/memory/accept":     {summary: "Accept waiting changes"},
		"POST /v1/memory/reject":     {summary: "Reject waiting changes"},
		"GET /v1/memory/export":      {summary: "Export a store", query: "store", out: bytesType, raw: true},
		"POST /v1/memory/compare":    {summary: "Compare an export with a store", query: "store", in: bytesType},
		"POST /v1/memory/import":     {summary: "Import an export into a store", query: "store", in: bytesType},
	}
}
