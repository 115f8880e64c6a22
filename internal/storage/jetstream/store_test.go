package jetstream

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/nats-io/nats.go/jetstream"

	"sluice/internal/setting"
	"sluice/internal/storage/log"
	"sluice/internal/storage/log/logtest"
	"sluice/internal/testing/natstest"
	"sluice/internal/testing/testbed"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, cfg Config, node string) *Store {
	t.Helper()
	cfg.Replicas = len(cfg.NATS)
	c, err := Connect(&cfg, node, slog.New(slog.DiscardHandler), func(string) {})
	check(t, err)
	t.Cleanup(c.Close)
	return c
}

func lone(t *testing.T) Config { return Config{NATS: natstest.Start(t, 1).URLs, Name: "test"} }

func openLog(t *testing.T, c *Store) (l log.Log) {
	t.Helper()
	testbed.Eventually(t, "the log to open", func() bool {
		var err error
		l, err = c.Log(t.Context(), "a/b")
		return err == nil
	})
	return l
}

// patient is a backend on a busy machine, where a request may time out.
type patient struct {
	*Store
	t *testing.T
}

type patientLog struct{ log.Log }

func (p patient) Log(ctx context.Context, name string) (l log.Log, err error) {
	testbed.Eventually(p.t, "the log to open", func() bool {
		l, err = p.Store.Log(ctx, name)
		return err == nil
	})
	return patientLog{l}, nil
}

func (p patientLog) Append(ctx context.Context, e log.Entry) error {
	return log.Insist(ctx, p.Log, e, func(error) {})
}

func TestBackend(t *testing.T) {
	t.Parallel()
	urls := natstest.Start(t, 3).URLs
	logtest.Run(t, func(t *testing.T) func() log.Backend {
		cfg := Config{NATS: urls, Name: "c" + rand.Text()}
		var c *Store
		return func() log.Backend {
			if c != nil {
				c.Close()
			}
			c = connect(t, cfg, "a")
			testbed.Eventually(t, "JetStream", func() bool {
				_, err := c.prepare(t.Context())
				return err == nil
			})
			return patient{c, t}
		}
	})
}

func TestOfTwoWritersTheSecondIsFenced(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	paused, successor := openLog(t, connect(t, cfg, "a")), openLog(t, connect(t, cfg, "b"))
	check(t, successor.Append(t.Context(), log.Entry{Data: []byte("same")}))
	for range 2 {
		if err := paused.Append(t.Context(), log.Entry{Data: []byte("same")}); !errors.Is(err, log.ErrFenced) {
			t.Fatalf("got %v", err)
		}
	}
	check(t, successor.Append(t.Context(), log.Entry{Data: []byte("next")}))
}

func TestAnAppendWhoseAnswerWasLostCommitsOnce(t *testing.T) {
	t.Parallel()
	c := connect(t, lone(t), "a")
	l := openLog(t, c).(*Log)
	entry := log.Entry{Data: []byte("x"), Items: 1, Keep: []log.Letter{{Trigger: "hot", Call: make([]byte, 3*chunkBytes)}}}
	check(t, l.Append(t.Context(), entry))
	l.View = c.cache.View(1, 0, log.Tail{Next: 1})
	check(t, l.Append(t.Context(), entry))

	// The same goes for a writer that dies before it marks the letters as applied.
	check(t, l.common.metadata.Purge(t.Context(), jetstream.WithPurgeSubject(c.appliedSubject(l.token))))
	reopened := openLog(t, c)
	letters, err := c.Letters(t.Context(), log.Query{})
	if check(t, err); reopened.Extent().Next != 2 || len(letters) != 1 || len(letters[0].Call) != 3*chunkBytes {
		t.Errorf("the log has %+v, and there are %d dead letters", reopened.Extent(), len(letters))
	}
}

func TestAFollowerReadsAlongAndTrimmingFreesChunks(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	c := connect(t, cfg, "a")
	writer := openLog(t, c)
	follower, err := connect(t, cfg, "b").Follow(t.Context(), "a/b")
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = follower.Run(t.Context()) })
	t.Cleanup(running.Wait)

	large := make([]byte, 3*chunkBytes)
	_, _ = rand.Read(large)
	for i, data := range [][]byte{[]byte("small"), large, []byte("last")} {
		check(t, writer.Append(t.Context(), log.Entry{Data: data}))
		testbed.Eventually(t, "the record", func() bool { return follower.Extent().Next == uint64(i+2) })
		if got, err := log.Last(t.Context(), follower); err != nil || !slices.Equal(got.Data, data) {
			t.Fatalf("record %d: %d bytes, %v", i, len(got.Data), err)
		}
	}
	writer.Trim(3)
	testbed.Eventually(t, "the chunks to go", func() bool {
		stream, err := c.js.Stream(t.Context(), c.streamName("chunks"))
		return err == nil && stream.CachedInfo().State.Msgs == 0
	})
}

func TestAFollowerFindsARecordWhoseNewsWereLost(t *testing.T) {
	t.Parallel()
	c := connect(t, lone(t), "a")
	writer := patientLog{openLog(t, c)}
	follower, err := c.Follow(t.Context(), "a/b")
	check(t, err)
	config := follower.stream.CachedInfo().Config
	config.RePublish = nil
	_, err = c.js.UpdateStream(t.Context(), config)
	check(t, err)
	var running sync.WaitGroup
	running.Go(func() { _ = follower.Run(t.Context()) })
	t.Cleanup(running.Wait)
	for next := uint64(2); next <= 3; next++ {
		check(t, writer.Append(t.Context(), log.Entry{Data: []byte("x")}))
		testbed.Eventually(t, "the record", func() bool { return follower.Extent().Next == next })
	}
}

func TestCredentialsAndTheirRefusal(t *testing.T) {
	t.Parallel()
	urls := natstest.Start(t, 1, "authorization {user: sluice, password: right}").URLs
	openLog(t, connect(t, Config{NATS: urls, Name: "test", Username: "sluice", Password: setting.Credential{Secret: "right"}}, "a"))
	wrong := connect(t, Config{NATS: urls, Name: "test", Username: "sluice", Password: setting.Credential{Secret: "s3cret"}}, "a")
	testbed.Eventually(t, "the refusal", func() bool {
		_, err := wrong.Log(t.Context(), "a")
		return err != nil && strings.Contains(strings.ToLower(err.Error()), "authorization") && !strings.Contains(err.Error(), "s3cret")
	})
}

func TestThePermissionsThatAnErrorNamesAreEnough(t *testing.T) {
	t.Parallel()
	urls := natstest.Start(t, 1, `enough: ["sluice.>", "_INBOX.>", "$JS.API.>", "$KV.>"]`, `authorization {users: [
		{user: enough, password: p, permissions: {publish: $enough, subscribe: $enough}},
		{user: mute, password: p, permissions: {publish: "other"}}]}`).URLs
	c := connect(t, Config{NATS: urls, Name: "test", Username: "enough", Password: setting.Credential{Secret: "p"}}, "a")
	check(t, patientLog{openLog(t, c)}.Append(t.Context(), log.Entry{Keep: []log.Letter{{Trigger: "hot"}}}))
	_, err := c.SwapLeases(t.Context(), []byte("{}"), 0)
	check(t, err)
	if leases, err := c.ReadLeases(t.Context()); err != nil || string(leases.Data) != "{}" {
		t.Fatalf("the leases are %+v, %v", leases, err)
	}
	mute := connect(t, Config{NATS: urls, Name: "test", Username: "mute", Password: setting.Credential{Secret: "p"}}, "b")
	testbed.Eventually(t, "the remedy", func() bool {
		_, err := mute.Log(t.Context(), "a")
		return err != nil && strings.Contains(err.Error(), "allow it sluice.>, _INBOX.>, $JS.API.> and $KV.>")
	})
}

func TestTLSWithAClientCertificate(t *testing.T) {
	t.Parallel()
	certificates := testbed.NewCertificates(t)
	urls := natstest.Start(t, 1, fmt.Sprintf("tls {cert_file: %q, key_file: %q, ca_file: %q, verify: true, timeout: 30}",
		certificates.ServerCert, certificates.ServerKey, certificates.CA)).URLs
	with := func(ca string) *Store {
		return connect(t, Config{NATS: urls, Name: "test", TLS: &setting.TLS{CA: ca, Cert: certificates.ClientCert, Key: certificates.ClientKey}}, "a")
	}
	openLog(t, with(certificates.CA))
	distrustful := with(testbed.NewCertificates(t).CA)
	testbed.Eventually(t, "the reason", func() bool {
		_, err := distrustful.Log(t.Context(), "a")
		return err != nil && strings.Contains(err.Error(), "unknown authority")
	})
}

func TestLettersOfTwoTriggersAreListedAndPurgedApart(t *testing.T) {
	t.Parallel()
	c := connect(t, lone(t), "a")
	var letters []log.Letter
	var want []string
	for i := range 200 {
		l := log.Letter{Trigger: "cold", Topic: fmt.Sprint(i)}
		if i < 80 || i%7 == 0 {
			l.Trigger, want = "hot", append(want, l.Topic)
		}
		if i == 5 {
			l.Call = make([]byte, 2*chunkBytes)
		}
		letters = append(letters, l)
	}
	check(t, patientLog{openLog(t, c)}.Append(t.Context(), log.Entry{Keep: letters}))
	hot, err := c.Letters(t.Context(), log.Query{Trigger: "hot"})
	if check(t, err); !slices.EqualFunc(hot, want, func(l log.Letter, topic string) bool { return l.Topic == topic }) {
		t.Fatalf("got %d letters, want those of topics %v", len(hot), want)
	}
	purged, err := c.Purge(t.Context(), log.Query{Trigger: "hot", Until: hot[len(hot)-2].ID})
	check(t, err)
	chunks, err := c.js.Stream(t.Context(), c.streamName("chunks"))
	check(t, err)
	left, err := chunks.Info(t.Context(), jetstream.WithSubjectFilter(c.subject("chunks", "dead")))
	if check(t, err); int(purged) != len(want)-1 || c.Tally("hot").Count != 1 || int(c.Tally("cold").Count) != 200-len(want) || len(left.State.Subjects) > 0 {
		t.Errorf("purged %d, which left %v, %v and the chunks %v", purged, c.Tally("hot"), c.Tally("cold"), left.State.Subjects)
	}
}

func TestADropThatFailsLeavesNoOutboxWithoutItsJournal(t *testing.T) {
	t.Parallel()
	urls := natstest.Start(t, 1, `authorization {users: [
		{user: u, password: p, permissions: {publish: {deny: "$JS.API.STREAM.DELETE.sluice-test-log-t-outbox"}}}]}`).URLs
	c := patient{connect(t, Config{NATS: urls, Name: "test", Username: "u", Password: setting.Credential{Secret: "p"}}, "a"), t}
	want := map[string]uint64{"t/journal": 2, "t/outbox": 2, "t/progress": 1}
	for _, name := range slices.Sorted(maps.Keys(want)) {
		l, _ := c.Log(t.Context(), name)
		check(t, l.Append(t.Context(), log.Entry{}))
	}
	if c.Drop(t.Context(), "t/") == nil {
		t.Fatal("the drop has worked")
	}
	for name, next := range want {
		if l, _ := c.Log(t.Context(), name); l.Extent().Next != next {
			t.Errorf("%s has %+v", name, l.Extent())
		}
	}
}

func TestAnOlderFormatIsReadAndMarkedAndANewerOneRefused(t *testing.T) {
	t.Parallel()
	c := connect(t, lone(t), "a")
	l := openLog(t, c).(*Log)
	check(t, patientLog{l}.Append(t.Context(), log.Entry{Data: []byte("kept")}))
	reopenAs := func(format string) (log.Log, error) {
		config := l.stream.CachedInfo().Config
		config.Metadata = map[string]string{formatKey: format}
		_, err := c.js.UpdateStream(t.Context(), config)
		check(t, err)
		return c.Log(t.Context(), "a/b")
	}
	older, err := reopenAs("1")
	check(t, err)
	last, err := log.Last(t.Context(), older)
	check(t, err)
	info, err := l.stream.Info(t.Context())
	check(t, err)
	if string(last.Data) != "kept" || info.Config.Metadata[formatKey] != fmt.Sprint(Format) {
		t.Errorf("the last record is %q, and the metadata %v", last.Data, info.Config.Metadata)
	}
	if _, err := reopenAs("10"); err == nil || !strings.Contains(err.Error(), "run the newer Sluice") {
		t.Errorf("a newer format gives %v", err)
	}
}

func TestAnAccountThatRequiresStreamSizes(t *testing.T) {
	t.Parallel()
	urls := natstest.Start(t, 1, `accounts {A: {users: [{user: u, password: p}],
		jetstream: {max_file: 64M, max_bytes_required: true}}}`).URLs
	cfg := Config{NATS: urls, Name: "test", Username: "u", Password: setting.Credential{Secret: "p"}}
	l := openLog(t, connect(t, cfg, "a"))
	entry := log.Entry{Data: make([]byte, 400<<10)}
	_, _ = rand.Read(entry.Data)
	testbed.Eventually(t, "the stream to fill", func() bool {
		err := l.Append(t.Context(), entry)
		return err != nil && strings.Contains(err.Error(), "raise cluster.stream_size")
	})
	cfg.StreamSize = 4 << 20
	larger := openLog(t, connect(t, cfg, "a"))
	check(t, patientLog{larger}.Append(t.Context(), entry))
	if extent := larger.Extent(); extent.First != 1 || extent.Next != l.Extent().Next+1 {
		t.Errorf("the log has %+v, and had %+v", extent, l.Extent())
	}
}

func TestConcurrentUpdatesOfOneValueAreAllKept(t *testing.T) {
	t.Parallel()
	cfg := lone(t)
	a, b := connect(t, cfg, "a"), connect(t, cfg, "b")
	openLog(t, a)
	interrupt := sync.OnceFunc(func() { check(t, b.SetMetadata(t.Context(), "n", []byte("b"))) })
	got, err := a.UpdateMetadata(t.Context(), "n", func(stored []byte) ([]byte, error) {
		interrupt()
		return append(slices.Clone(stored), 'a'), nil
	})
	if string(got) != "ba" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFollowerThatCannotSubscribeSaysWhy(t *testing.T) {
	t.Parallel()
	c := connect(t, lone(t), "a")
	openLog(t, c)
	follower, err := c.Follow(t.Context(), "a/b")
	check(t, err)
	c.HangUp()
	var running sync.WaitGroup
	running.Go(func() { _ = follower.Run(t.Context()) })
	t.Cleanup(running.Wait)
	testbed.Eventually(t, "the reason", func() bool {
		return strings.Contains(fmt.Sprint(follower.Failure()), "NATS cannot be reached")
	})
}
