package api_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"sluice/internal/testing/testbed"
)

// browser is a tab of a real Chromium, worked by mouse and keyboard.
type browser struct {
	*testing.T
	ctx context.Context
}

// startChromium gives the context of a browser that ends with the test.
func startChromium(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Program(t, "chromium")), chromedp.WindowSize(1280, 900), chromedp.StartTimeout(2*testbed.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("force-prefers-reduced-motion", true))
	ctx, end := chromedp.NewExecAllocator(context.WithoutCancel(t.Context()), options...)
	t.Cleanup(end)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	t.Cleanup(closeBrowser)
	if err := chromedp.Do(ctx, chromedp.Navigate("about:blank")); err != nil {
		t.Fatal(err)
	}
	return ctx
}

// browse runs steps in a new tab, and fails the test if a script logs an error.
// A request that is refused is not one.
func browse(t *testing.T, chromium context.Context, steps func(browser)) {
	t.Helper()
	ctx, closeTab := chromedp.NewContext(chromium)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer closeTab()
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			refused := strings.Contains(fmt.Sprint(m), "Failed to load resource") && !strings.Contains(m.URL, "/pages/")
			if err == nil && (m.Type == chromedp.ConsoleError || m.IsException()) && !refused {
				t.Errorf("the browser logs %s at %s:%d", m, m.URL, m.Line+1)
			}
		}
	})
	steps(browser{t, ctx})
}

// signIn starts a Sluice, and opens its console as the admin.
func (b browser) signIn(config string) running {
	b.Helper()
	r := serve(b.T, config)
	r.await("GET /readyz", "ok")
	b.do("signing in", chromedp.Navigate(r.server.API().SignInLink()))
	b.find("nav", "Overview")
	return r
}

// visit goes to a page, such as "#/dead".
func (b browser) visit(address string) {
	b.Helper()
	b.evaluate(fmt.Sprintf("location.hash = %q", address))
}

// until waits for an expression to be true.
func (b browser) until(expression string) {
	b.Helper()
	b.do("waiting for "+expression, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Run(ctx, chromedp.Poll[bool]("!!("+expression+")", chromedp.WithPollingTimeout(0)))
		return err
	}))
}

// lacks waits until the page no longer has a text.
func (b browser) lacks(text string) {
	b.Helper()
	b.until(fmt.Sprintf("!document.body.innerText.includes(%q)", text))
}

// hurry has the page read everything again now, to spare the test the pause between two readings.
func (b browser) hurry() {
	b.Helper()
	b.evaluate(`String(document.dispatchEvent(new Event("visibilitychange")))`)
}

// choose picks an option by its value.
func (b browser) choose(name, value string) {
	b.Helper()
	b.evaluate(fmt.Sprintf(`String(Object.assign(%s, {value: %q}).dispatchEvent(new Event("change")))`, b.find("select[name="+name+"]", ""), value))
}

// handed gives the text that the page offers for copying under a label.
func (b browser) handed(label string) string {
	b.Helper()
	return b.evaluate("(" + string(b.find(".handed", label)) + `).querySelector("code").innerText`)
}

func (b browser) do(what string, steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, testbed.Patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.Fatalf("%s: %v; the page says:\n%s", what, err, b.evaluate("document.body.innerText"))
	}
}

func (b browser) evaluate(expression string) string {
	b.Helper()
	text, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](expression))
	if err != nil {
		b.Fatal(err)
	}
	return text
}

// find waits for the first element that a selector matches and that has a text,
// within the open dialog if there is one.
func (b browser) find(selector, text string) chromedp.JSPath {
	b.Helper()
	path := fmt.Sprintf(`[...([...document.querySelectorAll("dialog[open]")].pop() ?? document).querySelectorAll(%q)]
		.find((e) => e.checkVisibility() && !e.disabled && !e.ariaBusy && e.innerText.includes(%q))`, selector, text)
	b.do(fmt.Sprintf("waiting for %s with %q", selector, text), chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Run(ctx, chromedp.Poll[bool]("!!"+path, chromedp.WithPollingTimeout(0)))
		return err
	}))
	return chromedp.JSPath(path)
}

// keys types a text, and sends each character within its keyDown event. Chromium
// then drops the character of a key that it has handled, as it does for a keyboard.
// chromedp.KeyEvent sends the character apart, so an Enter that opens a dialog can
// also press the dialog's button.
func keys(text string) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, tab *chromedp.Target) error {
		for _, key := range text {
			events := kb.Encode(key) // keyDown, the character if the key has one, and keyUp
			events[0].Text = events[1].Text
			for _, event := range []*input.DispatchKeyEventParams{events[0], events[len(events)-1]} {
				if _, err := cdp.Call(ctx, tab, input.DispatchKeyEvent, *event); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// press works a link or a button by keyboard.
func (b browser) press(label string) {
	b.Helper()
	b.do("pressing "+label, chromedp.Focus(b.find("a, button", label)), keys(kb.Enter))
}

func (b browser) click(selector string) {
	b.Helper()
	b.do("clicking "+selector, chromedp.Click(b.find(selector, "")))
}

// write types over what a field has.
func (b browser) write(name, text string) {
	b.Helper()
	field := b.find("[name="+name+"]", "")
	b.evaluate(fmt.Sprintf(`(%s).select() ?? ""`, field))
	b.do("typing "+text, chromedp.Focus(field), keys(text))
}

// edit types over a part of the config.
func (b browser) edit(old, text string) {
	b.Helper()
	area := b.find(".editor textarea", "")
	at := strings.Index(b.evaluate(fmt.Sprintf("(%s).value", area)), old)
	b.evaluate(fmt.Sprintf(`(%s).setSelectionRange(%d, %d) ?? ""`, area, at, at+len(old)))
	b.do("typing "+text, chromedp.Focus(area), keys(text))
}
