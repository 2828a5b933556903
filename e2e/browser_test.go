package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/yarngate/yarngate/internal/proc"
)

var screenshotsFlag = flag.String("screenshots", "", "a folder for pictures of the console")

const wide, phone = 1280, 360

// A browser is one tab, which is driven by real clicks and keys.
type browser struct {
	t      *testing.T
	tab    context.Context
	origin string
	axe    string
}

// openBrowser fails the test at its end if a script threw, broke the page's policy, or made a request that left the
// origin or had the admin token in its URL.
func openBrowser(t *testing.T, origin string, options ...chromedp.ExecAllocatorOption) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		Need(t, errors.New("the console is tested in Chromium: apt-get install chromium"))
	}
	axe, err := os.ReadFile("../gateway/internal/console/node_modules/axe-core/axe.min.js")
	if err != nil {
		Need(t, errors.New("the console is checked by axe-core: install Node.js and npm, and run `make test`"))
	}
	options = append(options, chromedp.ExecPath(path), chromedp.WSURLReadTimeout(proc.Patience),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"),
		chromedp.Flag("allow-pre-commit-input", true), // or a page drops what comes before it is first painted
		chromedp.Flag("no-proxy-server", true), chromedp.NoSandbox)
	process, end := chromedp.NewExecAllocator(context.Background(),
		append(chromedp.DefaultExecAllocatorOptions[:], options...)...)
	t.Cleanup(end)
	var faults sync.Map
	tab, closeTab := chromedp.NewContext(process, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			faults.Store(fmt.Sprint(e.ExceptionDetails.Text, e.ExceptionDetails.Exception), true)
		case *log.EventEntryAdded:
			if e.Entry.Source == "security" {
				faults.Store(e.Entry.Text, true)
			}
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, origin) || strings.Contains(e.Request.URL, AdminToken) {
				faults.Store("a request for "+e.Request.URL, true)
			}
		}
	}))
	t.Cleanup(func() {
		closeTab()
		for fault := range faults.Range {
			t.Error("in the browser:", fault)
		}
	})
	b := browser{t, tab, origin, string(axe)}
	b.do(chromedp.EmulateViewport(wide, 800))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	Check(b.t, chromedp.Do(b.tab, steps...))
}

func (b browser) open(path string) {
	b.t.Helper()
	b.do(chromedp.Navigate(b.origin + path))
}

func (b browser) eval(script string, args ...any) string {
	b.t.Helper()
	script = fmt.Sprintf("(async () => String(await ("+script+")))()", args...)
	return Must(chromedp.Run(b.tab, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise)))(b.t)
}

// until waits for an expression to have a value.
func (b browser) until(wanted, script string, args ...any) {
	b.t.Helper()
	Eventually(b.t, fmt.Sprintf(script, args...), func() error {
		if value := b.eval(script, args...); value != wanted {
			return fmt.Errorf("it is %q, want %q", value, wanted)
		}
		return nil
	})
}

func (b browser) text(selector string) string {
	return b.eval(`document.querySelector(%q)?.innerText.replace(/\s+/g, " ")`, selector)
}

// sees waits until an element's text has all the parts.
func (b browser) sees(selector string, parts ...string) {
	b.t.Helper()
	Eventually(b.t, selector, func() error {
		text := b.text(selector)
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is not in %.3000q", part, text)
			}
		}
		return nil
	})
}

// control is an expression for the link, button, field or summary whose words begin so. An open dialog hides the rest.
func control(words string) string {
	return fmt.Sprintf(`[...(document.querySelector("dialog[open]") ?? document)
		.querySelectorAll("a, button, summary, label")].find(e => e.checkVisibility() && e.ariaDisabled !== "true" &&
		e.innerText.trim().startsWith(%q))`, words)
}

// find scrolls a control into view, and returns a point on it.
func (b browser) find(words string) (x, y float64) {
	b.t.Helper()
	b.until("true", "Boolean(%s)", control(words))
	Must(fmt.Sscanf(b.eval(`(e => {e.scrollIntoView({block: "nearest"}); const r = e.getClientRects()[0]
		return [r.x + Math.min(r.width / 2, 10), r.y + 10]})(%s)`, control(words)), "%f,%f", &x, &y))(b.t)
	return x, y
}

// aimAt swallows the next click unless it lands on a control, and notes whether it did.
const aimAt = `(target => {
	window.aim?.abort()
	window.aim = new AbortController()
	window.isMissed = true
	addEventListener("click", event => {
		window.aim.abort()
		window.isMissed = !target?.contains(event.target)
		if (window.isMissed) {
			event.preventDefault()
			event.stopImmediatePropagation()
		}
	}, {capture: true, signal: window.aim.signal})
})(%s)`

// click presses a control exactly once. The page is live, so news may move the control between the look and the press.
// The pointer then follows it, as a user's would.
func (b browser) click(words string) {
	b.t.Helper()
	Eventually(b.t, "a click on "+words, func() error {
		x, y := b.find(words)
		b.eval(aimAt, control(words))
		b.do(chromedp.MouseClickXY(x, y))
		return Holds(b.eval("window.isMissed") != "true")
	})
}

func (b browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

// fill replaces what is in the field that has a label.
func (b browser) fill(label, text string) {
	b.t.Helper()
	b.until("true", "Boolean(%s)", control(label))
	b.eval("(e => {e.focus(); e.select()})(%s.control)", control(label))
	b.press(kb.Backspace + text)
}

// tabTo reaches a control by the keyboard alone.
func (b browser) tabTo(words string) {
	b.t.Helper()
	b.until("true", "Boolean(%s)", control(words))
	for range 100 {
		if b.eval("(e => (e.control ?? e) === document.activeElement)(%s)", control(words)) == "true" {
			return
		}
		b.press(kb.Tab)
	}
	b.t.Fatalf("the tab key does not reach %q", words)
}

func (b browser) signIn(user, token string) {
	b.t.Helper()
	b.click("Sign in")
	if user != "" {
		b.fill("User name", user)
	}
	b.fill("Admin token", token+kb.Enter)
	b.until("null", `document.querySelector("dialog[open]")`)
}

// confirm opens an action's dialog, checks what that says, and goes ahead.
func (b browser) confirm(action, verb string, effects ...string) {
	b.t.Helper()
	b.click(action)
	b.sees("dialog", effects...)
	b.click(verb)
	b.until("null", `document.querySelector("dialog[open]")`)
}

// smallTargets lists the controls that a finger would miss. A link within a sentence cannot be larger than its line.
const smallTargets = `[...(document.querySelector("dialog[open]") ?? document)
	.querySelectorAll("a:not(p a, .notice a), button, input:not([type=checkbox]), select, summary")]
	.filter(e => e.checkVisibility() && Math.min(e.offsetWidth, e.offsetHeight) < 44).map(e => e.outerHTML).join()`

// inspect looks at the view, wide and light, and then on a phone and dark. Nothing may stick out sideways, and axe-core
// must find no fault.
func (b browser) inspect(name string) {
	b.t.Helper()
	if b.eval("typeof axe") == "undefined" {
		Must(chromedp.Run(b.tab, chromedp.Evaluate[bool](b.axe+";true")))(b.t)
	}
	var colors []string
	for _, width := range []int64{phone, wide} {
		scheme := map[int64]string{wide: "light", phone: "dark"}[width]
		b.do(chromedp.EmulateViewport(width, 800))
		Must(chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
			Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
		}))(b.t)
		faults := b.eval(`axe.run({preload: false})
			.then(r => r.violations.map(v => v.id + ": " + v.nodes[0].html).join("\n"))`)
		if over := b.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"); over != "0" {
			faults += " It is " + over + " pixels too wide."
		}
		if width == phone {
			faults += b.eval(smallTargets)
		}
		if faults != "" {
			b.t.Errorf("%s, %d pixels wide: %.2000s", name, width, faults)
		}
		colors = append(colors, b.eval("getComputedStyle(document.body).backgroundColor"))
		if *screenshotsFlag != "" {
			picture := Must(chromedp.Run(b.tab, chromedp.FullScreenshot(100)))(b.t)
			Check(b.t, os.WriteFile(filepath.Join(*screenshotsFlag, name+"-"+scheme+".png"), picture, 0o600))
		}
	}
	if colors[0] == colors[1] {
		b.t.Errorf("both themes are %s", colors[0])
	}
}
