package connection

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"sluice/internal/message"
	"sluice/internal/storage/journal"
	"sluice/internal/testing/testbed"
)

// feeder gives a function that publishes to m and waits for the answers.
func (b *bed) feeder(m *testbed.Mosquitto) func(topic string, qos byte, payloads ...string) {
	c, _ := b.run("url: "+m.URL, Options{Passing: true})
	return func(topic string, qos byte, payloads ...string) {
		b.t.Helper()
		pubs := calls(topic, qos, payloads...)
		for i := range pubs {
			pubs[i].Call = message.CallID{}
		}
		b.up(c)
		delivered(b.t, b.publish(c, pubs), len(pubs))
	}
}

// Acknowledging depends on no payload.
func TestEveryVersionAndQoS(t *testing.T) {
	t.Parallel()
	for _, version := range []string{"5", "3.1.1", "3.1"} {
		t.Run(version, func(t *testing.T) {
			b, m := newBed(t), testbed.StartMosquitto(t, "max_inflight_messages 20")
			subs := []journal.Subscription{b.trigger("q0", 0, "q0"), b.trigger("q1", 1, "q1"), b.trigger("q2", 2, "q2")}
			c, _ := b.run("url: "+m.URL+"\nversion: "+version, Options{Publishes: true}, subs...)
			b.ready(subs...)
			b.up(c)
			for _, sub := range subs {
				delivered(t, b.publish(c, calls(sub.Trigger, sub.QoS, numbers(100)...)), 100)
				b.has(sub, numbers(100)...)
			}
			if status := c.Status(); status.Version != version || status.Connected != 4 || status.Port != m.Port {
				t.Fatalf("got %+v", status)
			}
		})
	}
}

func TestBrokerLosesItsSessions(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t)
		hot := b.trigger("hot", 1, "a")
		_, stop := b.run("url: "+m.URL+version, Options{}, hot)
		b.ready(hot)
		m.Kill()
		testbed.Eventually(t, "the trigger to notice", func() bool { return !hot.Journal.Source().Listening })
		m.RestartEmpty()
		b.ready(hot)
		m.Pub("-t", "a", "-q", "1", "-m", "after")
		b.has(hot, "after")
		says(t, b.logs.String(), "lost the session")
		stop()

		hot = b.trigger("hot", 1, "a")
		b.run("url: "+m.URL+version, Options{}, hot)
		if b.ready(hot); hot.Journal.Source().SessionsLost != 1 {
			t.Fatalf("got %+v", hot.Journal.Source())
		}
	})
}

func TestCleanSessionCannotBeLost(t *testing.T) {
	b, m := newBed(t), testbed.StartMosquitto(t)
	for _, clean := range []string{"true", "true", "false"} {
		hot := b.trigger("hot", 1, "a")
		_, stop := b.run("url: "+m.URL+"\nclean_session: "+clean, Options{}, hot)
		if b.ready(hot); hot.Journal.Source().SessionsLost != 0 {
			t.Fatalf("got %+v", hot.Journal.Source())
		}
		stop()
	}
}

func TestSessionOutlastsStopAndPauseUntilForgotten(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t, "log_type all")
		feed, hot := b.feeder(m), b.trigger("hot", 1, "a")
		_, stop := b.run("url: "+m.URL+version, Options{}, hot)
		b.ready(hot)
		stop()
		feed("a", 1, numbers(5)...)

		hot = b.trigger("hot", 1, "a")
		c, _ := b.run("url: "+m.URL+version, Options{}, hot)
		b.has(hot, numbers(5)...)
		paused := hot
		paused.Paused = true
		c.Subscribe([]journal.Subscription{paused})
		if feed("a", 1, numbers(10)[5:]...); hot.Journal.Source().Listening || len(payloads(hot)) != 5 {
			t.Fatal("a paused trigger is still fed")
		}
		c.Subscribe([]journal.Subscription{hot})
		if b.has(hot, numbers(10)...); strings.Contains(m.Log(), "UNSUBSCRIBE") {
			t.Fatal("it unsubscribed")
		}

		c.Subscribe([]journal.Subscription{paused})
		feed("a", 1, "forgotten")
		if err := c.Forget(t.Context(), paused); err != nil {
			t.Fatal(err)
		}
		c.Subscribe([]journal.Subscription{hot})
		b.ready(hot)
		feed("a", 1, "10")
		if b.has(hot, numbers(11)...); hot.Journal.Source().SessionsLost != 0 {
			t.Fatal("a forgotten session counts as lost")
		}
	})
}

func TestRetained(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		t.Parallel()
		for _, row := range []struct {
			retained, more string
			want           int
		}{{"new", "", 1}, {"new", "clean_session: true", 1}, {"new", "single_session: true", 1}, {"always", "", 5}, {"ignore", "", 0}} {
			t.Run(row.retained+" "+row.more, func(t *testing.T) {
				b, m := newBed(t), testbed.StartMosquitto(t)
				m.Pub("-t", "a/old", "-q", "2", "-r", "-m", "old")
				feed, cut := b.feeder(m), newCutter(t, m.Addr, 0)
				var hot journal.Subscription
				stop := func() {}
				for i := range 5 {
					if i == 0 || i == 4 {
						stop()
						hot = b.trigger("hot", 2, "a/+")
						hot.Retained = row.retained
						_, stop = b.run(cut.url+version+"\n"+row.more, Options{}, hot)
					} else {
						links := cut.links.Load()
						cut.all()
						testbed.Eventually(t, "a new link", func() bool { return cut.links.Load() > links })
					}
					b.ready(hot)
					feed("a/live", 2, fmt.Sprint(i))
					testbed.Eventually(t, "the live message", func() bool { return slices.Contains(payloads(hot), fmt.Sprint(i)) })
				}
				got := len(slices.DeleteFunc(payloads(hot), func(p string) bool { return p != "old" }))
				// A cut may make the broker send again one that it sent for `always`.
				if got != row.want && (row.retained != "always" || got < row.want) {
					t.Fatalf("got %q", payloads(hot))
				}
			})
		}
	})
}

func TestSharedSubscription(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t)
		hot := b.trigger("hot", 1, "$share/g/plant/+")
		b.run("url: "+m.URL+version+"\nsingle_session: true", Options{}, hot)
		b.ready(hot)
		b.feeder(m)("plant/a", 1, "one", "two")
		b.has(hot, "one", "two")
		says(t, journaled(hot)[0].Topic, "plant/a")
	})
}

func TestOversizedMessageIsCut(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t)
		hot := b.trigger("hot", 1, "a")
		b.run("url: "+m.URL+version, Options{MessageLimit: 4096}, hot)
		b.ready(hot)
		b.feeder(m)("a", 1, strings.Repeat("x", 300_000), strings.Repeat("y", 4096), "small")
		b.has(hot, strings.Repeat("x", 1024), strings.Repeat("y", 4096), "small")
		if got := journaled(hot); got[0].Size != 300_000 || got[1].Size != 0 || strings.Contains(b.logs.String(), "lost") {
			t.Fatalf("the sizes are %d and %d", got[0].Size, got[1].Size)
		}
	})
}

func TestOnceHoweverFiltersOverlap(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		t.Parallel()
		for _, single := range []string{"false", "true"} {
			t.Run("single_session "+single, func(t *testing.T) {
				b, m := newBed(t), testbed.StartMosquitto(t, "allow_duplicate_messages true")
				m.Pub("-t", "a/b/c", "-q", "1", "-r", "-m", "old")
				wide, narrow := b.trigger("wide", 2, "a/+/c", "a/b/+", "a/b/c"), b.trigger("narrow", 1, "a/b/c", "end")
				b.run("url: "+m.URL+version+"\nsingle_session: "+single, Options{}, wide, narrow)
				b.ready(wide, narrow)
				b.has(wide, "old")
				feed := b.feeder(m)
				feed("a/b/c", 2, "same", "same")
				feed("a/x/y", 2, "neither")
				feed("a/x/c", 2, "first")
				feed("a/b/y", 2, "second")
				feed("end", 2, "end")
				b.has(wide, "old", "same", "same", "first", "second")
				b.has(narrow, "old", "same", "same", "end")
			})
		}
	})
}

func TestEditedFilterKeepsWhatTheBrokerHeld(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		t.Parallel()
		for _, single := range []string{"false", "true"} {
			t.Run("single_session "+single, func(t *testing.T) {
				b, m := newBed(t), testbed.StartMosquitto(t, "log_type all")
				config, feed := "url: "+m.URL+version+"\nsingle_session: "+single, b.feeder(m)
				hot := b.trigger("hot", 1, "old/#", "old/a")
				_, stop := b.run(config, Options{}, hot)
				b.ready(hot)
				stop()
				feed("old/a", 1, "queued")

				hot = b.trigger("hot", 1, "new/#")
				c, _ := b.run(config, Options{}, hot)
				unsubscribed := func(filter string) {
					testbed.Eventually(t, "UNSUBSCRIBE", func() bool {
						_, after, _ := strings.Cut(m.Log(), "UNSUBSCRIBE")
						return strings.Contains(after, filter) && !slices.Contains(new(recall(hot.Journal.Session())).subscriptions(), filter)
					})
				}
				b.ready(hot)
				unsubscribed("old/#")
				testbed.Eventually(t, "the rest", func() bool { return len(recall(hot.Journal.Session()).stale) == 0 })
				feed("old/a", 1, "too late")
				feed("new/a", 1, "new")
				b.has(hot, "queued", "new")

				links := strings.Count(m.Log(), "New client")
				hot.Filters = []string{"live/#"}
				c.Subscribe([]journal.Subscription{hot})
				b.ready(hot)
				unsubscribed("new/#")
				feed("new/a", 1, "too late")
				feed("live/a", 1, "live")
				if b.has(hot, "queued", "new", "live"); strings.Count(m.Log(), "New client") != links {
					t.Fatal("an edit made it reconnect")
				}
			})
		}
	})
}

func TestSingleSessionBesideAListener(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t)
		config := "url: " + m.URL + version + "\nsingle_session: true\nclient_id: fixed"
		m.Pub("-t", "a", "-q", "1", "-r", "-m", "old")
		one, two := b.trigger("one", 1, "a"), b.trigger("two", 1, "a", "b")
		c, _ := b.run(config, Options{Publishes: true}, one)
		b.has(one, "old")
		two.Paused = true
		c.Subscribe([]journal.Subscription{one, two})
		b.has(two, "old")
		b.ready(one, two)

		ctx, cancel := context.WithCancel(t.Context())
		heard, ended := make(chan string, 9), make(chan error, 1)
		go func() {
			ended <- b.connection(config, Options{}).Listen(ctx, "a", 1, func(m *message.Message) { heard <- string(m.Payload) })
		}()
		says(t, testbed.Receive(t, "the retained message", heard), "old")
		delivered(t, b.publish(c, calls("a", 1, "live")), 1)
		says(t, testbed.Receive(t, "the live message", heard), "live")
		cancel()
		if err := testbed.Receive(t, "Listen", ended); err != nil {
			t.Fatal(err)
		}
		b.has(one, "old", "live")
		if b.has(two, "old", "live"); strings.Count(m.Log(), " as fixed") != 1 {
			t.Fatal(m.Log())
		}

		if err := c.Forget(t.Context(), two); err != nil {
			t.Fatal(err)
		}
		b.up(c)
		delivered(t, b.publish(c, append(calls("b", 1, "nobody's"), calls("a", 1, "last")...)), 2)
		if b.has(one, "old", "live", "last"); c.Status().Unmatched > 0 || len(payloads(two)) > 2 {
			t.Fatalf("the forgotten trigger is still subscribed: %+v", c.Status())
		}
	})
}

func TestWill(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t, "max_qos 1")
		cut, changes := newCutter(t, m.Addr, 0), make(chan bool, 16)
		watcher := b.trigger("watcher", 1, "state")
		b.run("url: "+m.URL, Options{}, watcher)
		b.ready(watcher)
		will := &message.Publication{Topic: "state", Payload: []byte("down"), QoS: 1, Retain: true}
		if strings.HasSuffix(version, "5") {
			will.QoS = 2
		}
		c, stop := b.run(cut.url+version, Options{Will: will, OnChange: func(up bool) { changes <- up }})
		change := func() bool { return testbed.Receive(t, "a change", changes) }
		first := change()
		cut.all()
		equal(t, []bool{first, change(), change()}, []bool{true, false, true})
		delivered(t, b.publish(c, []message.Publication{{Topic: "state", Payload: []byte("up"), QoS: 1, Retain: true}}), 1)
		stop()
		equal(t, m.Sub(1, "-t", "state"), []string{"down"})
		m.Pub("-t", "state", "-q", "1", "-m", "end")
		b.has(watcher, "down", "up", "down", "end")
	})
}

func TestNewWillRestartsOnlyPublishing(t *testing.T) {
	b, m := newBed(t), testbed.StartMosquitto(t)
	hot := b.trigger("hot", 1, "state")
	c, stop := b.run("url: "+m.URL, Options{}, hot)
	b.ready(hot)
	for _, payload := range []string{"old", "old", "new"} {
		c.SetPublishing(true, &message.Publication{Topic: "state", Payload: []byte(payload), QoS: 1, Retain: true}, "", nil)
		b.up(c)
	}
	b.has(hot, "old")
	stop()
	equal(t, m.Sub(1, "-t", "state"), []string{"new"})
	equal(t, []int{strings.Count(m.Log(), " as edge_hot "), strings.Count(m.Log(), " as edge ")}, []int{1, 2})
}

// cutter passes links on to a broker, and breaks them.
type cutter struct {
	url   string
	links atomic.Int32
	mu    sync.Mutex
	open  []net.Conn
}

// newCutter breaks its first few links by itself, each at a seeded place after the handshake.
func newCutter(t *testing.T, to string, few int32) *cutter {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	c, random := &cutter{url: "url: mqtt://" + listener.Addr().String()}, rand.New(rand.NewPCG(1, 2))
	t.Cleanup(func() {
		_ = listener.Close()
		c.all()
	})
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", to)
			if err != nil {
				_ = near.Close()
				continue
			}
			c.mu.Lock()
			c.open = append(c.open, near)
			c.mu.Unlock()
			limits := [2]int64{1 << 40, 1 << 40}
			if c.links.Add(1) <= few {
				limits[random.IntN(2)] = 100 + random.Int64N(900)
			}
			go func() {
				_, _ = io.CopyN(far, near, limits[0])
				_, _ = near.Close(), far.(*net.TCPConn).CloseWrite()
			}()
			// The broker's writes never fail. If one does while Mosquitto is resending
			// PUBRELs, it sends those messages whole on the next link (against MQTT-4.3.3-6).
			go func() {
				_, _ = io.CopyN(near, far, limits[1])
				_ = near.Close()
				_, _ = io.Copy(io.Discard, far)
				_ = far.Close()
			}()
		}
	}()
	return c
}

func (c *cutter) all() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.open {
		_ = conn.Close()
	}
	c.open = nil
}

// Each broken link is followed by a restart that keeps only the store, and by a
// caller that has forgotten all its progress.
func TestQoS2BothWaysAcrossBrokenLinks(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t)
		const count, breaks = 1200, 8
		_, stop := b.run("url: "+m.URL+version, Options{}, b.trigger("hot", 2, "a"))
		testbed.Eventually(t, "the subscription", func() bool {
			return slices.ContainsFunc(recall(b.trigger("hot", 2).Journal.Session()).routes, func(r route) bool { return r.held })
		})
		stop()

		cut, pubs := newCutter(t, m.Addr, breaks), calls("a", 2, numbers(count)...)
		for done := 0; done < count; {
			c, stop := b.run(cut.url+version, Options{Publishes: true})
			if c.Ready(t.Context()) == nil {
				done = b.publish(c, pubs).Done
			}
			stop()
		}
		cut = newCutter(t, m.Addr, breaks)
		var hot journal.Subscription
		for cut.links.Load() <= breaks {
			hot = b.trigger("hot", 2, "a")
			links := cut.links.Load()
			c, stop := b.run(cut.url+version, Options{}, hot)
			testbed.Eventually(t, "the link to break", func() bool {
				return cut.links.Load() > breaks || cut.links.Load() > links+1 || strings.Contains(c.Status().Error, "lost")
			})
			stop()
		}
		hot = b.trigger("hot", 2, "a")
		b.run(cut.url+version, Options{}, hot)
		b.feeder(m)("a", 2, fmt.Sprint(count))
		b.has(hot, numbers(count+1)...)
	})
}
