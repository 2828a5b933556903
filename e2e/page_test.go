package e2e

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/yarngate/yarngate/e2e/internal/harness" //nolint:revive // the tests' vocabulary

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/yarngate/yarngate/internal/fakerm"
	"github.com/yarngate/yarngate/internal/native"
	"github.com/yarngate/yarngate/internal/proc"
)

var screenshotsFlag = flag.String("screenshots", "", "a folder for pictures of the status page")

type browser struct {
	t   *testing.T
	tab context.Context
}

func openBrowser(t *testing.T) browser {
	path, err := exec.LookPath("chromium")
	if err != nil {
		Need(t, errors.New("the status page is tested in Chromium: apt-get install chromium"))
	}
	process, end := chromedp.NewExecAllocator(context.Background(),
		append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.NoSandbox,
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
			chromedp.Flag("no-proxy-server", true), chromedp.WSURLReadTimeout(proc.Patience))...)
	t.Cleanup(end)
	tab, closeTab := chromedp.NewContext(process)
	t.Cleanup(closeTab)
	return browser{t, tab}
}

func (b browser) eval(script string) string {
	b.t.Helper()
	return Must(chromedp.Run(b.tab, chromedp.Evaluate[string]("String("+script+")")))(b.t)
}

// sees waits until an element's text has all the parts.
func (b browser) sees(selector string, parts ...string) {
	b.t.Helper()
	Eventually(b.t, selector, func() error {
		text := b.eval(fmt.Sprintf("document.querySelector(%q)?.innerText", selector))
		for _, part := range parts {
			if !strings.Contains(text, part) {
				return fmt.Errorf("%q is not in %q", part, text)
			}
		}
		return nil
	})
}

func (b browser) fill(selector, value string) {
	b.eval(fmt.Sprintf(`(e => {e.value = %q; e.dispatchEvent(new Event("change", `+
		`{bubbles: true}))})(document.querySelector(%q))`, value, selector))
}

func (b browser) click(selector string) {
	b.eval(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// look sets the window, and returns the page's colour. Nothing may stick out sideways.
func (b browser) look(name, scheme string, width int64) string {
	b.t.Helper()
	Check(b.t, chromedp.Do(b.tab, chromedp.EmulateViewport(width, 600)))
	Must(chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))(b.t)
	if over := b.eval("document.documentElement.scrollWidth - document.documentElement.clientWidth"); over != "0" {
		b.t.Errorf("%s is %s pixels too wide", name, over)
	}
	if *screenshotsFlag != "" {
		Check(b.t,
			os.WriteFile(filepath.Join(*screenshotsFlag, name+".png"),
				Must(chromedp.Run(b.tab, chromedp.FullScreenshot(100)))(b.t), 0o600))
	}
	return b.eval("getComputedStyle(document.body).backgroundColor")
}

func TestTheStatusPage(t *testing.T) {
	NeedWallClock(t)
	t.Parallel()
	b := openBrowser(t)
	rms := []*fakerm.RM{DownFake(t, "3.4.2"), DownFake(t, "2.7.7"), DownFake(t, "2.2.0")}
	g := StartGateway(t, "attribute_types: {disks: long}\n%s",
		strings.NewReplacer("name: a", "name: prod", "name: b", "name: batch", "name: c", "name: legacy").
			Replace(ClustersWith(rms, "attributes: {disks: 12}", "attributes: {disks: 4}", "")))
	WantText(t, Get(t, g, "/cluster").Is(t, http.StatusOK).Header.Get("Content-Security-Policy"), "default-src 'none'")
	Check(t, chromedp.Do(b.tab, chromedp.Navigate("http://"+g.Address)))
	b.sees("body", "3 of 3 clusters down", "not reached yet", "No jobs yet", "Nobody has connected")
	b.look("empty", "light", 1200)

	for _, rm := range rms {
		Check(t, rm.Start())
	}
	b.sees("#health", "healthy")
	Must(Command(t, g, "cluster pause legacy"))(t)
	alice, id := Dial(t, g.Address, "3.4.2", "alice"), ""
	for _, job := range [][4]string{
		{"etl", "2.7.7", "nightly-rollup", "YARNGATE_CLUSTER=batch"},
		{"alice", "3.4.2", "train-ranker", "YARNGATE_CONSTRAINT=disks >= 8"},
		{"samza", "2.0.5-alpha", "page-views", "A=b"},
		{"billing", "2.1.0-beta", "invoice-export", "YARNGATE_CLUSTER=legacy"},
	} {
		c := Dial(t, g.Address, job[1], job[0])
		name, value, _ := strings.Cut(job[3], "=")
		id = c.NewID()
		c.Invoke("submitApplication",
			native.Submission(id, map[string]string{name: value}, Doc{"application_name": job[2]}))
		for _, rm := range rms {
			if rm.Starts(id) > 0 {
				rm.SetState(id, "RUNNING")
			}
		}
	}
	b.sees("#clusters", "3.4.2", "2.7.7", "paused", rms[0].Address, "1 node", "8192 MB")
	b.sees("#jobs", "train-ranker", "running", "queued", `"legacy" is paused`)
	b.sees("#old", "samza", "2.0.5-alpha", "billing")
	b.sees("#depth", "1")
	Eventually(t, "both charts", func() error {
		alice.List(nil)
		return Holds(b.eval(`[...document.querySelectorAll(".line")].every(p => p.getBBox().height > 10 && `+
			`p.getAttribute("d").split("L").length > 3)`) == "true")
	})
	b.click("#normalize button")
	b.sees("#normalize output", "granted prod 2048 MB")
	b.fill("#explain [name=constraint]", "disks >=")
	b.click("#explain button")
	b.sees("#explain output", "YARNGATE_CONSTRAINT")
	b.fill("#explain [name=constraint]", "disks >= 8")
	b.click("#explain button")
	b.sees("#explain output", "chosen prod", "out batch")
	light, dark := b.look("light", "light", 1200), b.look("dark", "dark", 1200)
	if light == dark {
		t.Errorf("both themes are %s", light)
	}

	markup := `<img src=x onerror="document.title='run'">` + strings.Repeat("W", 150)
	for range 20 {
		Dial(t, g.Address, "2.0.5-alpha", "<b>eve").Submit("", Doc{"application_name": markup})
	}
	b.sees("#jobs", markup, "<b>eve")
	b.look("narrow", "dark", 360)
	b.click("#next")
	b.sees("#jobs", "nightly-rollup")
	b.fill("#filter [name=user]", "nobody")
	b.sees("#jobs", "no jobs on record")
	b.eval(fmt.Sprintf("location.hash = %q", id))
	b.sees("#job", "invoice-export", "is paused")
	WantText(t, b.eval(`[document.title, document.querySelectorAll("main img, td b").length, `+
		`performance.getEntriesByType("resource").every(r => r.name.startsWith(location.origin))]`), "yarngate,0,true")
	Check(t, g.Stop())
	b.sees("#notice", "out of date")
}
