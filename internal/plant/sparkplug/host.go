package sparkplug

import (
	"context"
	"fmt"
	"time"

	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/message"
)

// hostWait is how long a node waits for its primary host at one broker of several.
const hostWait = 5 * time.Second

// host is what one broker has said of the primary host.
type host struct {
	payload.HostState
	// left means that it has gone offline after it was online.
	left bool
	// problem is why its last STATE message could not be read, if it could not.
	problem error
}

// hostError ends a session because the primary host is not online at its broker.
type hostError struct {
	config  *Config
	problem error
}

func (e *hostError) Error() string {
	if e.problem != nil {
		return fmt.Sprintf("waiting for the primary host %s: %v", e.config.PrimaryHost, e.problem)
	}
	return fmt.Sprintf("waiting for the primary host %s to say on %s that it is online; start it, or remove primary_host",
		e.config.PrimaryHost, e.config.hostTopic())
}

func (c *Config) hostTopic() string {
	return payload.Topic{Kind: payload.STATE, Host: c.PrimaryHost}.String()
}

// receiveState ignores a message that is older than the host's last birth, such as the will
// of an earlier session (operational-behavior-edge-node-termination-host-offline-timestamp).
func (n *Node) receiveState(m *message.Message) {
	if len(m.Payload) == 0 {
		return
	}
	state, err := payload.ParseHostState(m.Payload)
	n.mu.Lock()
	defer n.mu.Unlock()
	n.host.problem = err
	switch {
	case err != nil:
	case state.Timestamp >= n.host.Timestamp:
		n.host.left = n.host.left || n.host.Online && !state.Online
		n.host.HostState = state
	case state.Online && !n.host.Online:
		n.host.problem = fmt.Errorf("its birth has the timestamp %d, before the %d of its death; check its clock",
			state.Timestamp, n.host.Timestamp)
	}
}

// awaitHost returns once the node may be born (message-flow-edge-node-birth-publish-phid-wait).
func (n *Node) awaitHost(ctx context.Context) error {
	if n.config.PrimaryHost == "" {
		return nil
	}
	var moveOn <-chan time.Time
	if n.URLs > 1 { // operational-behavior-primary-application-state-with-multiple-servers-walk
		moveOn = time.After(hostWait)
	}
	for {
		n.mu.Lock()
		online, waiting := n.host.Online, &hostError{n.config, n.host.problem}
		n.host.left = false
		n.mu.Unlock()
		if online {
			return nil
		}
		n.goOffline(waiting)
		select {
		case <-n.wake:
		case <-moveOn:
			return waiting
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
