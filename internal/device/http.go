package device

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"sluice/internal/message"
)

const (
	// writeTimeout is how long a board waits while the store is full.
	writeTimeout = 10 * time.Second
	maxResults   = 1000
	maxForm      = 64 << 10
)

// Handler serves /write and /read, for the broker's http and https listeners.
func (b Boards) Handler() http.Handler {
	mux := http.NewServeMux()
	// Older firmware has the second of these before its paths.
	for _, prefix := range []string{"", "/api.asksensors"} {
		for _, key := range []string{"/{key}", "/{key}/{$}"} {
			mux.Handle("GET "+prefix+"/write"+key, b.keyed(b.write))
			mux.Handle("POST "+prefix+"/write"+key, b.keyed(b.write))
			mux.Handle("GET "+prefix+"/read"+key, b.keyed(b.read))
		}
	}
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "this is the device API; use GET /write/KEY?module1=10 or GET /read/KEY?module=module1", http.StatusNotFound)
	})
	return mux
}

// keyed answers a request with the JSON of what serve gives for the key's device.
func (b Boards) keyed(serve func(*http.Request, *device) ([]byte, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Cache-Control", "no-store")
		w.Header().Set("X-Content-Type-Options", "nosniff")
		d, ok := b.registry.withKey(request.PathValue("key"))
		if !ok {
			http.Error(w, "no device has this key; `sluice device rotate-key` gives a device a new one", http.StatusForbidden)
			return
		}
		answer, err := serve(request, d)
		_, isInvalid := errors.AsType[InvalidError](err)
		switch {
		case err == nil:
			w.Header().Set("Content-Type", "application/json")
			_, _ = w.Write(answer) // fails only if the board has gone
		case isInvalid || message.Sort(err).Severity == message.IsRejection:
			http.Error(w, err.Error(), http.StatusBadRequest)
		default:
			http.Error(w, "Sluice cannot do this now; try again, and see `sluice status`", http.StatusServiceUnavailable)
		}
	})
}

func (b Boards) write(request *http.Request, d *device) ([]byte, error) {
	b.polled(d)
	form, err := io.ReadAll(http.MaxBytesReader(nil, request.Body, maxForm))
	if err != nil {
		return nil, invalid("the request's body is cut short, or has more than %d bytes", maxForm)
	}
	// url.ParseQuery would refuse the semicolon of a position.
	p, err := b.parse(d, request.URL.RawQuery+"&"+string(form))
	if err != nil {
		return nil, err
	}
	local := b.registry.options.Broker()
	if local == nil {
		return nil, errors.New("the broker has stopped")
	}
	ctx, cancel := context.WithTimeout(request.Context(), writeTimeout)
	defer cancel()
	reading := message.Publication{Topic: d.topic(readingPrefix), Payload: []byte(strings.Join(p.fields, "&")), QoS: 1}
	report := local.Publish(ctx, []message.Publication{reading})
	if len(report.Refused) > 0 {
		return nil, report.Refused[0].Err
	}
	return fmt.Append(nil, len(p.settings)), report.Err
}

type result struct {
	Value string `json:"value"`
}

// read gives a sensor's last readings, or the last commands that an actuator got.
func (b Boards) read(request *http.Request, d *device) ([]byte, error) {
	query := request.URL.Query()
	module := cmp.Or(query.Get("module"), moduleName(1))
	number, err := ParseModule(module)
	if err != nil {
		return nil, err
	}
	limit, err := strconv.Atoi(cmp.Or(query.Get("maxResults"), "1"))
	if err != nil || limit < 1 || limit > maxResults {
		return nil, invalid("maxResults is a number from 1 to %d", maxResults)
	}
	results := []result{}
	if d.Kind == Sensor {
		var records []Record
		records, err = b.registry.History.Records(request.Context(), d.Name, module, "", limit)
		for _, record := range records {
			results = append(results, result{record.Text})
		}
	} else {
		b.polled(d)
		b.registry.Commands.collect(d, number)
		var commands []Command
		commands, err = b.registry.Commands.query(request.Context(), d.Name,
			`module = ? AND progress >= ? ORDER BY id DESC LIMIT ?`, number, int(sent), limit)
		for _, c := range commands {
			results = append(results, result{c.Value})
		}
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(results)
}
