package broker

import (
	"cmp"
	"errors"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// poller waits for bytes on the sockets of parked clients, with one epoll.
type poller struct {
	file *os.File
	fd   int
	// parked is by socket, and guarded by the broker's lock.
	parked map[int32]*client
}

func (p *poller) open() error {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return os.NewSyscallError("epoll_create1", err)
	}
	// Go waits for a non-blocking file in its own poller, and not on a thread.
	err = unix.SetNonblock(fd, true)
	p.file, p.fd, p.parked = os.NewFile(uintptr(fd), "epoll"), fd, map[int32]*client{}
	return err
}

// run unparks clients, under mu, until close is called.
func (p *poller) run(mu *sync.Mutex) {
	raw, err := p.file.SyscallConn()
	if err != nil {
		return // It is closed already.
	}
	var events [128]unix.EpollEvent
	_ = raw.Read(func(fd uintptr) (done bool) {
		// Go reports only new events, so all that are ready must be taken.
		for n := len(events); n == len(events) || n < 0; {
			n, err = unix.EpollWait(int(fd), events[:], 0)
			if err != nil && !errors.Is(err, unix.EINTR) {
				return true
			}
			mu.Lock()
			for _, event := range events[:max(n, 0)] {
				if c := p.parked[event.Fd]; c != nil {
					c.unpark()
				}
			}
			mu.Unlock()
		}
		return false
	})
}

// watch asks for one event when conn can be read, or has ended.
func (p *poller) watch(conn *countedConn, c *client) (failure error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return err
	}
	err = raw.Control(func(fd uintptr) {
		operation := unix.EPOLL_CTL_ADD
		if c.fd != 0 {
			operation = unix.EPOLL_CTL_MOD
		}
		event := unix.EpollEvent{Events: unix.EPOLLIN | unix.EPOLLONESHOT, Fd: int32(fd)}
		failure = unix.EpollCtl(p.fd, operation, int(fd), &event)
		if failure == nil {
			c.fd, p.parked[event.Fd] = event.Fd, c
		}
	})
	return cmp.Or(err, failure)
}

func (p *poller) forget(c *client) { delete(p.parked, c.fd) }

// close must not be called under the broker's lock, since it waits for run.
func (p *poller) close() { _ = p.file.Close() }
