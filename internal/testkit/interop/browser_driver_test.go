package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	cdpbrowser "github.com/chromedp/cdproto/browser"
	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"relay/internal/testkit/relaytest"
)

const adminPassword = "correct horse"

// browserZone is that of every browser here. It is not UTC, so that a time shown in the wrong zone is noticed.
var browserZone = time.FixedZone("GMT+5:30", (5*60+30)*60)

// browser is a headless Chromium, driven as an operator would: by what is on the screen.
type browser struct {
	t    *testing.T
	ctx  context.Context
	base string
}

// startChromium starts a Chromium for t's subtests to share, since its start is
// the dearest part of a test.
func startChromium(t *testing.T) context.Context {
	t.Helper()
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("chromium is not installed")
	}
	options := append(slices.Clone(chromedp.DefaultExecAllocatorOptions[:]),
		chromedp.ExecPath(path), chromedp.WindowSize(1280, 1000), chromedp.DisableGPU,
		chromedp.StartTimeout(relaytest.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("force-prefers-reduced-motion", true), // with no GPU, an animation keeps a core busy
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))      // Chromium will not start as root with it
	ctx, stopBrowser := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stopBrowser)
	ctx, closeTab := chromedp.NewContext(ctx)
	t.Cleanup(closeTab)
	if err := chromedp.Do(ctx); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// openBrowser opens a window with cookies of its own. An uncaught exception, or
// anything that the content security policy had to stop, fails the test.
func openBrowser(t *testing.T, chromium context.Context, r *relaytest.Relay) *browser {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(chromium, chromedp.WithNewBrowserContext())

	messages, drained := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(drained)
		for message, err := range messages {
			if err != nil {
				return
			}
			if message.IsException() || message.Type == "error" && message.Source != "network" {
				t.Errorf("the browser reports: %s", message)
			}
		}
	}()
	t.Cleanup(func() {
		closeTab()
		<-drained
	})
	b := &browser{t: t, ctx: ctx, base: r.AdminURL}
	b.do()
	devTools(b, emulation.SetTimezoneOverride, emulation.SetTimezoneOverrideParams{TimezoneID: "Asia/Kolkata"})
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// devTools sends one command of the DevTools protocol.
func devTools[P, R any](b *browser, command cdp.Command[P, R], params P) R {
	b.t.Helper()
	result, err := chromedp.Call(b.ctx, command, params)
	if err != nil {
		b.t.Fatal(err)
	}
	return result
}

func (b *browser) visit(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.base + path))
}

// eval returns the value of a JavaScript expression, as text.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("String("+expression+")"))
	if err != nil {
		b.t.Fatalf("%s: %v", expression, err)
	}
	return value
}

// await waits until a JavaScript expression is true. It may throw meanwhile, as while a page loads.
func (b *browser) await(expression string) {
	b.t.Helper()
	for deadline := time.Now().Add(relaytest.Patience); ; time.Sleep(50 * time.Millisecond) {
		holds, err := chromedp.Run(b.ctx, chromedp.Evaluate[bool]("Boolean("+expression+")"))
		if holds {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("waited in vain for %s (%v)\nThe page says:\n%s", expression, err, b.eval("document.body.innerText"))
		}
	}
}

// see waits until each text is on the page. Any run of white space counts as one space.
func (b *browser) see(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.await(fmt.Sprintf(`document.body.innerText.replace(/\s+/g, " ").includes(%q)`, text))
	}
}

// control returns the JavaScript for the first control on show whose text or
// accessible name holds label. An open dialog hides the rest of the page.
func control(label string) string {
	return fmt.Sprintf(`[...([...document.querySelectorAll("dialog")].at(-1) ?? document).querySelectorAll("a:not(.skip), button, summary, label, input")]
		.find((e) => e.checkVisibility() && (e.ariaLabel ?? e.innerText).includes(%q))`, label)
}

// click waits for a control, and clicks it with the mouse.
func (b *browser) click(label string) {
	b.t.Helper()
	b.press(label)()
}

// press waits for a control and presses the mouse's button on it, until release is called.
// If a refresh moves the control just as it is aimed at, it aims again.
func (b *browser) press(label string) (release func()) {
	b.t.Helper()
	button := func(event input.DispatchMouseEventType, x, y float64) {
		b.do(chromedp.MouseEvent(event, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	}
	for range 10 {
		b.await(`window.aimed = ` + control(label))
		centre, err := chromedp.Run(b.ctx, chromedp.Evaluate[[2]float64](`{
			const centre = ({x, y, width, height}) => [x + width / 2, y + height / 2];
			if (!aimed.contains(document.elementFromPoint(...centre(aimed.getBoundingClientRect())))) aimed.scrollIntoView({block: "center"});
			window.hit = false;
			addEventListener("mousedown", ({target}) => { hit = aimed.contains(target) }, {once: true, capture: true});
			centre(aimed.getBoundingClientRect());
		}`))
		if err != nil {
			b.t.Fatal(err)
		}
		button(chromedp.MousePressed, centre[0], centre[1])
		if b.eval("hit") == "true" {
			return func() { button(chromedp.MouseReleased, centre[0], centre[1]) }
		}
		button(chromedp.MouseReleased, 0, 0)
	}
	b.t.Fatalf("something covers %q", label)
	return nil
}

// dismiss leaves the open dialog by its button.
func (b *browser) dismiss() {
	b.t.Helper()
	b.click("Go back")
	b.await(`!document.querySelector("dialog")`)
}

// download clicks a control, and returns the content of the file that it saves.
func (b *browser) download(label string) string {
	b.t.Helper()
	dir := b.t.TempDir()
	if _, err := chromedp.CallBrowser(b.ctx, cdpbrowser.SetDownloadBehavior, cdpbrowser.SetDownloadBehaviorParams{
		Behavior: cdpbrowser.SetDownloadBehaviorBehaviorAllow, BrowserContextID: chromedp.FromContext(b.ctx).BrowserContextID, DownloadPath: dir,
	}); err != nil {
		b.t.Fatal(err)
	}
	b.click(label)
	var content []byte
	relaytest.Eventually(b.t, "the download", func() bool {
		files, _ := filepath.Glob(filepath.Join(dir, "*"))
		if len(files) != 1 || strings.HasSuffix(files[0], ".crdownload") || strings.HasPrefix(filepath.Base(files[0]), ".") {
			return false
		}
		content, _ = os.ReadFile(files[0])
		return len(content) > 0
	})
	return string(content)
}

// fill types over the content of the named field. "\r" is Enter.
func (b *browser) fill(name, keys string) {
	b.t.Helper()
	field := fmt.Sprintf(`([...document.querySelectorAll("dialog")].at(-1) ?? document).querySelector("[name=%s]")`, name)
	b.await(field + "?.checkVisibility()")
	b.eval(fmt.Sprintf("(%[1]s.focus(), %[1]s.select())", field))
	b.do(chromedp.KeyEvent(keys))
}

// lacks fails the test if text is anywhere in the page, shown or not.
func (b *browser) lacks(text string) {
	b.t.Helper()
	page := b.eval(`document.documentElement.outerHTML + [...document.querySelectorAll("input, textarea")].map((e) => e.value)`)
	if strings.Contains(page, text) {
		b.t.Errorf("%s holds %q", b.eval("location.href"), text)
	}
}

// want fails the test unless a JavaScript expression has this value.
func (b *browser) want(expression, value string) {
	b.t.Helper()
	if got := b.eval(expression); got != value {
		b.t.Errorf("%s is %q, want %q", expression, got, value)
	}
}

// offersNo fails the test if a control is on show.
func (b *browser) offersNo(labels ...string) {
	b.t.Helper()
	for _, label := range labels {
		if b.eval("Boolean("+control(label)+")") == "true" {
			b.t.Errorf("%s offers %q", b.eval("location.href"), label)
		}
	}
}

// signIn opens a page, and gives a password or a key.
func (b *browser) signIn(path, secret string) {
	b.t.Helper()
	b.visit(path)
	b.fill("password", secret+"\r")
	b.see("Sign out")
}
