package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// markup would show itself, in the title or in the page's complaints, if it were ever more than text.
const markup = `<img src=x onerror=document.title=1>`

func TestConsoleGovernsAgentsFromABrowser(t *testing.T) {
	u, n, bodies, variables := claudeService(t)
	site := n.https(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "welcome") }, "docs.example.test")
	fetch := "curl -s " + site.url("docs.example.test")
	u.must("settings", "set", "usage.prices", `{"*": {"input": 3, "output": 15}}`)
	u.must("create", "shell", ".", "--name", "shop", "--memory-store", "shop:review") // no key may enter it
	api, link, p := u.service(), u.openConsole(), newWebPage(t)
	api.add("deployments", `{"name": "Nightly review", "agent": %q, "environment_id": %q, "schedule": {"type": "cron", "expression": "0 3 1 1 *", "timezone": "UTC"},
		"initial_events": [{"type": "user.message", "content": [{"type": "text", "text": "Review."}]}]}`,
		api.add("agents", `{"name": "Reviewer", "model": "default", "tools": [{"type": "agent_toolset_20260401", "default_config": {"permission_policy": {"type": "always_ask"}}}]}`),
		api.add("environments", `{"name": "Default", "sandbox": {"variables": %s}}`, variables))

	p.open(api.url + "/dashboard")
	p.sees("API key")
	p.look("sign-in")
	p.typeInto("input", "not-the-key\r")
	p.sees("is wrong")
	p.open(api.url + "/dashboard/")
	p.typeInto("input", api.key+"\r")
	p.sees("Stop everything", "shop")

	p.open(link)
	p.sees("Stop everything", "shop")
	equal(t, "the address", p.value("location.hash"), "#/sandboxes")
	console := service{u, p.value("location.origin"), p.value(`sessionStorage.getItem("sbx-key")`)}
	_, code, _ := strings.Cut(link, "#code=")
	console.call(http.StatusUnauthorized, "POST /dashboard/sign-in", `{"code": %q}`, code)
	contains(t, console.call(http.StatusForbidden, "POST /v1/sandboxes", `{"name": "more", "kits": [{"reference": "shell"}], "workspaces": [{"source": %q}]}`, u.work), "api.allowedMounts")
	console.call(http.StatusForbidden, "GET /v1/secrets", "")

	p.visit("sessions")
	p.press("New session")
	p.press("Start session")
	p.typeInto("textarea", calling(bashCall("echo $((6*7))"))+"\r")
	p.sees("The agent asks to use bash")
	u.sh("shop", fetch+"; echo '"+markup+"' > /mnt/memory/shop/note.md")
	p.look("session")
	p.visit("approvals")
	p.sees("Tool call", "docs.example.test", markup)
	p.look("approvals")
	p.value("history.back()")
	p.sees("The agent asks to use bash")
	p.press("Allow")
	p.sees("Heard 42")

	idle := func() { p.sees("Enter sends") }
	idle()
	p.typeInto("textarea", calling(bashCall("echo $((7*8))"))+"\r")
	p.press("Deny")
	p.sees("Denied")
	idle()
	equal(t, "the denied call ran", strings.Contains(p.account(), "Heard 56"), false)
	p.typeInto("textarea", "HANG\r")
	eventually(t, "the model is asked", func() bool { return strings.Contains(bodies.String(), "HANG") })
	p.press("Interrupt")
	idle()

	p.visit("traffic")
	p.sees("docs.example.test", "Allow host")
	p.look("traffic")
	p.press("Allow host")
	p.sees("Allowed docs.example.test")
	equal(t, "the allowed host", u.sh("shop", fetch), "welcome")

	upload := filepath.Join(u.root, "données "+strings.Repeat("x", 100)+".csv")
	writeFile(t, upload, "a,b\n")
	u.sh("shop", "echo '"+markup+"' > /tmp/report.html; sbx-publish /tmp/report.html")
	p.visit("files")
	p.sees("report.html")
	p.choose("select", "shop")
	p.attach(upload)
	p.press("Upload")
	p.sees("Uploaded 1 file")
	equal(t, "the upload", readFile(t, filepath.Join(u.work, filepath.Base(upload))), "a,b\n")
	p.press("Download")
	eventually(t, "the download", func() bool {
		saved, _ := os.ReadFile(filepath.Join(p.downloads, "report.html"))
		return string(saved) == markup+"\n"
	})
	p.look("files")

	p.visit("sandboxes/shop")
	p.press("Open terminal")
	const terminal = `document.querySelector("iframe")?.contentDocument?.querySelector(".xterm-rows")?.innerText`
	p.until(terminal + `?.includes("$")`)
	p.paste("echo in-$SANDBOX_NAME")
	p.keys("\r")
	p.until(terminal + `.includes("in-shop")`)
	p.look("sandbox")

	for _, page := range [][2]string{
		{"sandboxes", "session-"}, {"sessions", "Reviewer"}, {"memory", markup}, {"schedules", "Nightly review"}, {"secrets", "anthropic"}, {"usage", "stand-in"}, {"audit", "console"},
	} {
		p.visit(page[0])
		p.sees(page[1])
		p.look(page[0])
	}

	p.visit("schedules")
	p.press("Pause")
	p.press("Resume")
	p.sees("Pause")

	p.press("Stop everything")
	p.press("Stop all now")
	p.sees("Everything has stopped", "Paused 1 schedule", "Left 1 memory change")
	for _, box := range u.sandboxes() {
		equal(t, box.Name, box.Status, "stopped")
	}
	p.press("Close")
	p.visit("approvals")
	p.sees(markup)
	p.press("Deny")
	p.sees("Nothing waits for you")
	equal(t, "the denied note is stored", strings.Contains(api.call(http.StatusOK, "GET /v1/memory/notes?store=shop", ""), "note.md"), false)
	contains(t, p.value("document.title"), "sbx")
	equal(t, "the page's complaints", p.complaints.String(), "")
}
