//go:build browser

package dashboard_test

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/ebb-serving/terraform-provider-ebb/internal/rig/rigtest"
)

var (
	chromium = flag.String("chromium", "chromium", "the browser to run")
	pictures = flag.String("pictures", "", "a folder to save screenshots in, light and dark")
)

// browser is one tab of a real Chromium. The test fails if the page throws, breaks its content security policy,
// or requests anything but a GET from the controller with no token in the address.
type browser struct {
	t   testing.TB
	tab context.Context
}

func open(t testing.TB, c *rigtest.Controller, address string) *browser {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(*chromium), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")) // so it is offline
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 5*rigtest.Patience)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	tab, closeTab := chromedp.NewContext(ctx)
	var watchers sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		stop()
		cancel()
		watchers.Wait()
	})
	b := &browser{t, tab}
	b.do()

	console, requests := chromedp.Console(tab), chromedp.Events(tab, network.RequestWillBeSent)
	watchers.Go(func() {
		for m, err := range console {
			// The browser itself reports each failed request, and some are meant to fail.
			if err == nil && !strings.HasPrefix(m.Text, "Failed to load resource") && m.Type != chromedp.ConsoleDebug {
				t.Errorf("the console says: %+v", m)
			}
		}
	})
	watchers.Go(func() {
		for e, err := range requests {
			if r := e.Request; err == nil && (r.Method != http.MethodGet || !strings.HasPrefix(r.URL, c.Address+"/") || strings.Contains(r.URL, c.Token)) {
				t.Errorf("the page requested %s %s", r.Method, r.URL)
			}
		}
	})
	b.do(chromedp.Navigate(address))
	return b
}

func (b *browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	if err := chromedp.Do(b.tab, steps...); err != nil {
		b.t.Fatal(err)
	}
}

func evaluate[T any](b *browser, format string, args ...any) T {
	b.t.Helper()
	return rigtest.Must(chromedp.Run(b.tab, chromedp.Evaluate[T](fmt.Sprintf(format, args...))))(b.t)
}

var spaces = regexp.MustCompile(`\s+`)

// text returns what a reader sees of the elements that match.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return spaces.ReplaceAllString(evaluate[string](b, `[...document.querySelectorAll(%q)].map((e) => e.innerText).join(" ")`, selector), " ")
}

func (b *browser) count(selector string) int {
	b.t.Helper()
	return evaluate[int](b, `document.querySelectorAll(%q).length`, selector)
}

// await waits until the text of the elements matches a pattern, and returns the pattern's groups.
func (b *browser) await(selector, pattern string) (groups []string) {
	b.t.Helper()
	wanted := regexp.MustCompile(pattern)
	rigtest.Eventually(b.t, func() error {
		text := b.text(selector)
		if groups = wanted.FindStringSubmatch(text); groups == nil {
			return fmt.Errorf("%s lacks /%s/, and reads %q", selector, pattern, text)
		}
		return nil
	})
	return groups[1:]
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.do(chromedp.Click(chromedp.CSS(selector)))
}

func (b *browser) press(keys string) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys))
}

func (b *browser) focused(selector string) bool {
	b.t.Helper()
	return evaluate[bool](b, `document.activeElement.matches(%q)`, selector)
}

func (b *browser) tabTo(selector string) {
	b.t.Helper()
	for range 40 {
		if b.press(kb.Tab); b.focused(selector) {
			return
		}
	}
	b.t.Fatalf("Tab never reaches %s", selector)
}

// prefer sets the system's colour scheme.
func (b *browser) prefer(scheme string) {
	b.t.Helper()
	features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
	rigtest.Must(chromedp.Call(b.tab, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features}))(b.t)
}

func (b *browser) picture(name string) {
	b.t.Helper()
	if *pictures == "" {
		return
	}
	for _, scheme := range []string{"dark", "light"} {
		b.prefer(scheme)
		png := rigtest.Must(chromedp.Run(b.tab, chromedp.FullScreenshot(100)))(b.t)
		if err := os.WriteFile(filepath.Join(*pictures, name+"-"+scheme+".png"), png, 0o644); err != nil {
			b.t.Fatal(err)
		}
	}
}
