package e2e

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
)

// openConsole starts `sbx console`, and returns the link that it gave the browser.
func (u *user) openConsole() (link string) {
	opened, opener := filepath.Join(u.root, "opened"), filepath.Join(u.root, "browser")
	check(u.t, os.WriteFile(opener, []byte(fmt.Sprintf("#!/bin/sh\necho \"$1\" >'%s.new' && mv '%[1]s.new' '%[1]s'\n", opened)), 0o755))
	server := u.with("BROWSER=" + opener).command("console")
	stdout, err := server.StdoutPipe()
	check(u.t, errors.Join(err, server.Start()))
	u.t.Cleanup(func() { check(u.t, errors.Join(server.Process.Signal(syscall.SIGTERM), server.Wait())) })
	link, err = bufio.NewReader(stdout).ReadString('\n')
	check(u.t, err)
	eventually(u.t, "the browser is opened", func() bool { return exists(opened) })
	equal(u.t, "the browser's link", readFile(u.t, opened), link)
	return strings.TrimSpace(link)
}

// webPage is a tab of headless Chromium.
type webPage struct {
	t         *testing.T
	ctx       context.Context //nolint:containedctx // it is how chromedp names a tab
	downloads string
	// complaints holds what the page threw, and what its policy blocked.
	complaints transcript
}

func newWebPage(t *testing.T) *webPage {
	program, err := exec.LookPath("chromium")
	if err != nil && os.Getenv("SBX_TEST_REQUIRE") == "1" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	p := &webPage{t: t, downloads: t.TempDir()}
	ctx, cancel := context.WithTimeout(context.Background(), 8*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(program), chromedp.DisableGPU,
		chromedp.WSURLReadTimeout(2*time.Minute), chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	p.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	check(t, chromedp.Do(p.ctx, chromedp.EmulateViewport(1280, 800)))
	_, err = chromedp.CallBrowser(p.ctx, browser.SetDownloadBehavior, browser.SetDownloadBehaviorParams{Behavior: "allow", DownloadPath: p.downloads})
	check(t, err)
	messages := chromedp.Console(p.ctx)
	go func() {
		for message, err := range messages {
			if text := message.Text; err == nil && (message.Type == "error" || message.Exception != nil) && !strings.HasPrefix(text, "Failed to load resource") {
				p.complaints.add([]byte(text + "\n"))
			}
		}
	}()
	return p
}

func (p *webPage) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatalf("%s: %v, on a page that says:\n%s", what, err, p.account())
	}
}

func (p *webPage) account() string {
	return p.value(`[document, document.querySelector("iframe")?.contentDocument].map(d => d?.body.innerText).join(" ").replace(/\s+/g, " ")`) + "\n" + p.complaints.String()
}

func (p *webPage) value(expression string) string {
	p.t.Helper()
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	check(p.t, err)
	return text
}

func (p *webPage) until(expression string) {
	p.t.Helper()
	for deadline := time.Now().Add(time.Minute); p.value("Boolean("+expression+")") != "true"; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.t.Fatalf("never %s, on a page that says:\n%s", expression, p.account())
		}
	}
}

func (p *webPage) sees(texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

func (p *webPage) visit(route string) { p.value(fmt.Sprintf("location.hash = %q", "#/"+route)) }

// press uses the keyboard, on the first button of that name that can have the focus.
func (p *webPage) press(name string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll("button")].some(b => b.innerText.trim() === %q && (b.focus(), document.activeElement === b))`, name))
	p.do("press "+name, chromedp.KeyEvent("\r"))
}

func (p *webPage) typeInto(selector, text string) {
	p.t.Helper()
	p.until(fmt.Sprintf(`[...document.querySelectorAll(%q)].some(e => (e.focus(), document.activeElement === e))`, selector))
	p.keys(text)
}

// look fails on a page that is wider than a phone. With SBX_TEST_SCREENSHOTS naming a folder, it also saves pictures.
func (p *webPage) look(name string) {
	p.t.Helper()
	for _, view := range []struct {
		name, scheme string
		width        int64
	}{{"-narrow", "dark", 390}, {"", "light", 1280}} {
		_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: view.scheme}},
		})
		check(p.t, err)
		p.do("resize", chromedp.EmulateViewport(view.width, 800))
		p.until("document.documentElement.scrollWidth <= document.documentElement.clientWidth")
		if folder := os.Getenv("SBX_TEST_SCREENSHOTS"); folder != "" {
			time.Sleep(400 * time.Millisecond) // for transitions
			picture, err := chromedp.Run(p.ctx, chromedp.CaptureScreenshot())
			check(p.t, errors.Join(err, os.WriteFile(filepath.Join(folder, name+view.name+".png"), picture, 0o644)))
		}
	}
}

func (p *webPage) open(address string) { p.do("open "+address, chromedp.Navigate(address)) }

func (p *webPage) keys(text string) { p.do("type", chromedp.KeyEvent(text)) }

func (p *webPage) paste(text string) {
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	check(p.t, err)
}

func (p *webPage) choose(selector, value string) {
	p.until(fmt.Sprintf(`(e => (e.value = %q, e.value))(document.querySelector(%q))`, value, selector))
}

func (p *webPage) attach(file string) {
	p.do("attach", chromedp.SetUploadFiles(chromedp.CSS("input[type=file]"), []string{file}))
}
