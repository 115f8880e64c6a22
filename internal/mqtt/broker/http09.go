package broker

import (
	"bufio"
	"io"
	"net"
	"strings"
)

// maxHeader bounds the head of an HTTP request.
const maxHeader = 16 << 10

// http09Listener lets net/http take "GET /path" with no version and no headers
// (HTTP/0.9), which is what firmware for AT modems sends.
type http09Listener struct{ net.Listener }

func (l http09Listener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &http09Conn{Conn: conn}, nil
}

type http09Conn struct {
	net.Conn
	// completed is nil until the first line has been read.
	completed io.Reader
}

func (c *http09Conn) Read(p []byte) (int, error) {
	if c.completed == nil {
		rest := bufio.NewReader(c.Conn)
		// A line that is too long or cut short is passed on as it is.
		read, err := rest.ReadSlice('\n')
		line := string(read)
		if words := strings.Fields(line); err == nil && len(words) == 2 && words[0] == "GET" {
			line = "GET " + words[1] + " HTTP/1.0\r\n\r\n"
		}
		c.completed = io.MultiReader(strings.NewReader(line), rest)
	}
	return c.completed.Read(p)
}
