//go:build !linux

package broker

import (
	"errors"
	"sync"
)

// poller parks no client on this system, so each keeps its goroutine.
type poller struct{}

func (*poller) open() error                       { return nil }
func (*poller) run(*sync.Mutex)                   {}
func (*poller) watch(*countedConn, *client) error { return errors.ErrUnsupported }
func (*poller) forget(*client)                    {}
func (*poller) close()                            {}
