//go:build linux

package campaign_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	paho "github.com/eclipse/paho.mqtt.golang"
	_ "github.com/go-sql-driver/mysql"
	_ "modernc.org/sqlite"

	"sluice/internal/testing/testbed"
)

// row is what a service gets for one message.
type row struct {
	N  int64  `json:"n"`
	ID string `json:"id"`
}

// receiver keeps the rows that reach it over the network.
type receiver struct {
	mu   sync.Mutex
	rows []row
}

func (r *receiver) add(rows ...row) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.rows = append(r.rows, rows...)
}

func (r *receiver) all() []row {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.rows)
}

// subscribe receives the topic out at QoS 2.
func subscribe(t *testing.T, url string) *receiver {
	t.Helper()
	r := &receiver{}
	client := paho.NewClient(paho.NewClientOptions().AddBroker(url).SetKeepAlive(0).SetAutoReconnect(false))
	wait := func(token paho.Token) {
		testbed.Receive(t, "the broker's answer", token.Done())
		must(t, token.Error())
	}
	wait(client.Connect())
	t.Cleanup(func() { client.Disconnect(100) })
	wait(client.Subscribe("out", 2, func(_ paho.Client, m paho.Message) {
		var got row
		if err := json.Unmarshal(m.Payload(), &got); err != nil {
			t.Errorf("the second broker sent %q: %v", m.Payload(), err)
		}
		r.add(got)
	}))
	return r
}

// endpoint takes batches of rows over HTTP, unless it is down.
type endpoint struct {
	receiver
	url  string
	down atomic.Bool
}

func startEndpoint(t *testing.T, address string) *endpoint {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	must(t, err)
	e := &endpoint{url: "http://" + listener.Addr().String()}
	server := &httptest.Server{Listener: listener, Config: &http.Server{ReadHeaderTimeout: testbed.Patience}}
	server.Config.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var rows []row
		if e.down.Load() || json.NewDecoder(r.Body).Decode(&rows) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		e.add(rows...)
	})
	server.Start()
	t.Cleanup(server.Close)
	return e
}

// read gives what a file holds, which is nothing if it is not there yet.
func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		must(t, err)
	}
	return string(data)
}

// lines decodes each whole line of a file.
func lines[T any](t *testing.T, path string) (all []T) {
	t.Helper()
	data := []byte(read(t, path))
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		var v T
		if err := json.Unmarshal(line, &v); err != nil {
			t.Fatalf("line %d of %s is %q: %v", len(all)+1, path, line, err)
		}
		all = append(all, v)
	}
	return all
}

// lastLine decodes the last whole line of a file, and is zero while there is none.
func lastLine[T any](path string) (last T) {
	f, err := os.Open(path)
	if err != nil {
		return last
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return last
	}
	end := make([]byte, 400)
	n, _ := f.ReadAt(end, max(0, info.Size()-int64(len(end))))
	if all := bytes.Split(end[:n], []byte("\n")); len(all) > 1 {
		_ = json.Unmarshal(all[len(all)-2], &last) // lines reports a bad one
	}
	return last
}

// table reads the table readings in the order of a query.
func table(t *testing.T, driver, source, query string) (all []row) {
	t.Helper()
	db, err := sql.Open(driver, source)
	must(t, err)
	defer db.Close()
	rows, err := db.QueryContext(t.Context(), query)
	must(t, err)
	defer rows.Close()
	for rows.Next() {
		var r row
		must(t, rows.Scan(&r.N, &r.ID))
		all = append(all, r)
	}
	must(t, rows.Err())
	return all
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
