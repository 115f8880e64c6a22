package api_test

import (
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/chromedp/chromedp"

	"sluice/internal/api"
)

func outliveALinkAndASession(b browser) {
	r := serve(b.T, plant)
	r.addUser("ann")
	link := r.server.API().SignInLink()
	r.server.API().PassTime(api.LinkLife)
	b.do("opening an old link", chromedp.Navigate(link))
	b.find(".notice", "has expired")

	b.visit(strings.TrimPrefix(r.server.API().SignInLink(), r.url+"/"))
	b.press("Devices")
	b.find("h2", "All devices")
	r.server.API().PassTime(api.SessionLife)
	b.hurry()
	b.find(".signin .notice", "Your session has ended")

	// This tab follows a sign-in in another, whose cookie it shares.
	b.visit(strings.TrimPrefix(r.server.API().SignInLink(), r.url+"/"))
	b.find("nav", "Overview")
	browse(b.T, b.ctx, func(other browser) {
		other.do("opening the console", chromedp.Navigate(r.url))
		other.press("Sign out")
		other.write("user", "ann")
		other.write("password", password+"\r")
		other.find("h2", "Your devices")
	})
	b.find("h2", "Your devices")
	b.find(".who", "ann")
	b.lacks("Overview")
}

func rideOutANetworkCut(b browser) {
	r := serve(b.T, plant)
	target, err := url.Parse(r.url)
	r.must(err)
	var cut atomic.Bool
	forward := httputil.NewSingleHostReverseProxy(target)
	// During the cut a PUT hangs, and other requests fail. The pages still load, as from a cache.
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		if path := request.URL.Path; !cut.Load() || path == "/" || strings.HasPrefix(path, "/pages/") {
			forward.ServeHTTP(w, request)
			return
		}
		if request.Method == http.MethodPut {
			<-b.Context().Done()
		}
		panic(http.ErrAbortHandler)
	}))
	b.Cleanup(proxy.Close)
	b.do("signing in", chromedp.Navigate(strings.Replace(r.server.API().SignInLink(), r.url, proxy.URL, 1)))
	b.press("Points and topics")
	b.press("Set")

	cut.Store(true)
	b.write("value", "1\r")
	b.find(".notice", "may or may not have been done")
	b.press("Cancel")
	b.find(".lost", "does not answer")
	b.press("Sign out")
	b.find(".toast", "You are still signed in")
	b.press("Devices")
	b.find(".empty", "Trying again")
	cut.Store(false)
	b.hurry()
	b.find("h2", "All devices")
	b.lacks("What you see may be old")

	cut.Store(true)
	b.do("reloading", chromedp.Reload())
	b.find(".signin .notice", "Trying again")
	cut.Store(false)
	b.do("reloading", chromedp.Reload())
	b.find("h2", "All devices")
}
