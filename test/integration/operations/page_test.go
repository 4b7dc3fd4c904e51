package operations_test

import (
	"bytes"
	"context"
	"image/png"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/outbox/outbox/internal/stacktest"
)

// tab is a page in headless Chromium, which must be on PATH.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T, address string) tab {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.DisableGPU, chromedp.StartTimeout(stacktest.Patience),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("disable-quic", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	require.NoError(t, chromedp.Do(ctx, chromedp.EmulateViewport(1280, 800), chromedp.Navigate(address)))
	return tab{t, ctx}
}

func evaluate[T any](page tab, script string) T {
	page.t.Helper()
	value, err := chromedp.Run(page.ctx, chromedp.Evaluate[T](script))
	require.NoError(page.t, err, script)
	return value
}

// await never reloads, so what it waits for has to come from the page's own script.
func (page tab) await(selector string) {
	page.t.Helper()
	stacktest.Eventually(page.t, selector, func() bool { return evaluate[bool](page, "!!document.querySelector(`"+selector+"`)") })
}

func (page tab) texts(selector string) []string {
	page.t.Helper()
	return evaluate[[]string](page, "[...document.querySelectorAll(`"+selector+"`)].map(e => e.textContent.trim())")
}

func TestStatusPage(t *testing.T) {
	t.Parallel()
	const markup = `<img src=x onerror="document.title='run'">`
	o := streaming(t, withGroup)
	o.consume(refusePoison)
	o.Insert("private-key", `{"poison": "private-payload"}`)
	o.sql(`insert into outbox.events (aggregate_type, aggregate_id, event_type, payload) values ('order', 'x', $$%s$$, '{}')`, markup)
	o.until("the group to catch up", caughtUp)

	s := o.serve()
	page := openTab(t, s.url)
	page.await("article:has(.verdict.ok) figure:nth-child(3) polyline")
	assert.Equal(t, []string{"Table", "Slot", "Connector", "Kafka", "Group"}, page.texts(".stage h2"))
	assert.Equal(t, []string{"Lag", "Rate", "Retained WAL"}, evaluate[[]string](page, `[...document.querySelectorAll("figure h2")].map(e => e.firstChild.data)`))
	page.await(".dead-letters td")
	assert.Subset(t, page.texts(".dead-letters td"), []string{"permanent", "OrderCreated", "no_handler", markup})
	assert.Empty(t, page.texts("article img, form, button"))

	database, err := url.Parse(o.DatabaseURL)
	require.NoError(t, err)
	password, _ := database.User.Password()
	for _, path := range []string{"/", "/metrics", "/healthz"} {
		_, body := s.get(path)
		assert.NotContains(t, body, "private-")
		assert.NotContains(t, body, password)
	}
	for _, loaded := range evaluate[[]string](page, `performance.getEntriesByType("resource").map(e => e.name)`) {
		assert.True(t, strings.HasPrefix(loaded, s.url), loaded)
	}

	require.NoError(t, o.clients.Connect.Pause(t.Context(), o.Name))
	page.await("article:has(.verdict.failure) .stage.failure[data-stage=relay]")
	stacktest.Eventually(t, "the fix", func() bool {
		return strings.Contains(strings.Join(page.texts(".finding pre"), ""), "outbox-ctl resume")
	})
	shot, err := chromedp.Run(page.ctx, chromedp.FullScreenshot(100))
	require.NoError(t, err)
	assert.True(t, hasRed(t, shot), "the style sheet is in force")

	require.NoError(t, chromedp.Do(page.ctx, chromedp.EmulateViewport(380, 800)))
	assert.LessOrEqual(t, evaluate[int](page, "document.documentElement.scrollWidth"), 380, "it fits a phone")

	written, err := http.Post(s.url, "text/plain", http.NoBody)
	require.NoError(t, err)
	defer written.Body.Close()
	assert.Equal(t, http.StatusMethodNotAllowed, written.StatusCode)

	s.stop()
	page.await("#offline:not([hidden])")
}

func hasRed(t *testing.T, shot []byte) bool {
	t.Helper()
	picture, err := png.Decode(bytes.NewReader(shot))
	require.NoError(t, err)
	for y := range picture.Bounds().Dy() {
		for x := range picture.Bounds().Dx() {
			if r, g, b, _ := picture.At(x, y).RGBA(); r > 2*g && r > 2*b && r > 0xc000 {
				return true
			}
		}
	}
	return false
}
