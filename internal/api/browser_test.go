package api_test

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"sluice/internal/testing/testbed"
)

// browser is a tab of a real Chromium, worked by mouse and keyboard.
type browser struct {
	*testing.T
	ctx context.Context
}

// browse runs steps in a new browser, and fails the test if that logs an error.
func browse(t *testing.T, steps func(browser)) {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testbed.Program(t, "chromium")), chromedp.WindowSize(1280, 900), chromedp.StartTimeout(2*testbed.Patience),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true),
		chromedp.Flag("force-prefers-reduced-motion", true))
	ctx, end := chromedp.NewExecAllocator(t.Context(), options...)
	defer end()
	ctx, closeTab := chromedp.NewContext(ctx)
	var reading sync.WaitGroup
	defer reading.Wait()
	defer closeTab()
	messages := chromedp.Console(ctx)
	reading.Go(func() {
		for m, err := range messages {
			if err == nil && (m.Type == chromedp.ConsoleError || m.IsException()) {
				t.Errorf("the browser logs %s at %s:%d", m, m.URL, m.Line+1)
			}
		}
	})
	steps(browser{t, ctx})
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

// press works a link or a button by keyboard.
func (b browser) press(label string) {
	b.Helper()
	b.do("pressing "+label, chromedp.Focus(b.find("a, button", label)), chromedp.KeyEvent(kb.Enter))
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
	b.do("typing "+text, chromedp.Focus(field), chromedp.KeyEvent(text))
}

// edit types over a part of the config.
func (b browser) edit(old, text string) {
	b.Helper()
	area := b.find(".editor textarea", "")
	at := strings.Index(b.evaluate(fmt.Sprintf("(%s).value", area)), old)
	b.evaluate(fmt.Sprintf(`(%s).setSelectionRange(%d, %d) ?? ""`, area, at, at+len(old)))
	b.do("typing "+text, chromedp.Focus(area), chromedp.KeyEvent(text))
}
