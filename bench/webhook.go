package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"sync/atomic"
)

// webhookSenders is the number of connections, each with one request open at a time.
const webhookSenders = 64

// startWebhook starts the consumer's program, and connects the senders to it.
func (r *run) startWebhook(c *consumer) (err error) {
	c.job.Hook, err = freePort()
	if err != nil {
		return err
	}
	c.process, err = r.program.start(r, c.job)
	if err != nil {
		return err
	}
	address := fmt.Sprint("127.0.0.1:", c.job.Hook)
	requests := make([]frame, r.devices)
	for device := range requests {
		body := r.payload(device)
		request := fmt.Appendf(nil, "POST /readings HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer a-token-for-the-benchmark\r\n"+
			"Content-Type: application/json\r\nContent-Length: %d\r\n\r\n%s", address, len(body), body)
		requests[device] = frame{request, -1, bytes.LastIndex(request, []byte(seqMark)), bytes.LastIndex(request, []byte(tempMark))}
	}
	// A program may listen before it has its route. This request is cold, so it gives no result.
	err = r.await("the webhook", func() (int, bool, error) {
		probe, err := http.NewRequestWithContext(r.ctx, http.MethodPost, "http://"+address+"/readings",
			bytes.NewReader([]byte(`{"device":"d0","seq":0,"temp":0.5}`)))
		if err != nil {
			return 0, false, err
		}
		probe.Header = http.Header{"Authorization": {"Bearer a-token-for-the-benchmark"}, "Content-Type": {"application/json"}}
		answer, err := http.DefaultClient.Do(probe)
		if err != nil {
			return 0, false, nil // It does not listen yet.
		}
		return 0, answer.StatusCode/100 == 2, answer.Body.Close()
	})
	if err != nil {
		return err
	}
	var next atomic.Int64
	for range webhookSenders {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		context.AfterFunc(r.ctx, func() { _ = conn.Close() })
		// A connection fails when the program stops. If that is too early, results are missing.
		r.helpers.Go(func() { _ = r.post(conn, requests, &next) })
	}
	return nil
}

// post sends the next message of the feed and waits for its answer, until the run ends.
func (r *run) post(conn net.Conn, requests []frame, next *atomic.Int64) error {
	answers := bufio.NewReader(conn)
	var buf []byte
	for {
		n := int(next.Add(1) - 1)
		for limit, raised := r.feed.allowed(); n >= limit; limit, raised = r.feed.allowed() {
			select {
			case <-raised:
			case <-r.ctx.Done():
				return nil
			}
		}
		buf = r.feed.stamp(buf[:0], &requests[n%len(requests)], n, 0)
		if _, err := conn.Write(buf); err != nil {
			return err
		}
		status, err := readAnswer(answers)
		if err != nil {
			return err
		}
		if status/100 != 2 {
			r.fail(fmt.Errorf("the webhook answered %d", status))
		}
		r.feed.acked.Add(1)
	}
}

// readAnswer reads one that is not chunked, at a fraction of the cost of http.ReadResponse.
// The senders share the machine with the program, so their time is taken from it.
func readAnswer(from *bufio.Reader) (status int, err error) {
	line, err := from.ReadSlice('\n')
	if err != nil {
		return 0, err
	}
	_, line, _ = bytes.Cut(line, []byte(" "))
	status, err = strconv.Atoi(string(line[:min(3, len(line))]))
	length := 0
	for err == nil {
		line, err = from.ReadSlice('\n')
		name, text, isHeader := bytes.Cut(line, []byte(":"))
		if !isHeader {
			break
		}
		if bytes.EqualFold(name, []byte("Content-Length")) {
			length, err = strconv.Atoi(string(bytes.TrimSpace(text)))
		}
	}
	if err == nil {
		_, err = from.Discard(length)
	}
	return status, err
}
