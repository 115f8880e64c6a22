package opcua

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/gopcua/opcua/id"
	"github.com/gopcua/opcua/ua"

	"sluice/internal/sleep"
)

// session is an active session on one channel. It ends with that.
type session struct {
	*channel
	*login
	namespaces atomic.Pointer[[]string]
	// These are the most nodes that one request may have.
	readLimit, monitorLimit, browseLimit atomic.Int64
}

const (
	// largestBatch applies where a server states no lower limit.
	largestBatch = 1000
	// probeEvery is how often an idle or dead link is tried.
	probeEvery = 5 * time.Second
)

// errSessionOver is in the cause of a session that must not be resumed.
var errSessionOver = errors.New("the session is over")

// call sends a request in the session.
func call[R ua.Response](ctx context.Context, s *session, request ua.Request) (R, error) {
	return callWithin[R](ctx, s, s.channel.timeout, request)
}

func callWithin[R ua.Response](ctx context.Context, s *session, timeout time.Duration, request ua.Request) (R, error) {
	response, err := exchange[R](ctx, s.channel, s.token, timeout, request)
	if code, _ := statusIn(err); endsSession(code) {
		s.fail(err)
	}
	return response, err
}

func valueOfNode(number uint32) *ua.ReadValueID {
	return attribute(ua.NewNumericNodeID(0, number), ua.AttributeIDValue)
}

func attribute(node *ua.NodeID, which ua.AttributeID) *ua.ReadValueID {
	return &ua.ReadValueID{NodeID: node, AttributeID: which, DataEncoding: &ua.QualifiedName{}}
}

// learn reads the server's operation limits (Part 5, 6.3.11) and namespaces.
func (s *session) learn(ctx context.Context) error {
	s.readLimit.Store(1)
	limits, err := s.read(ctx, []*ua.ReadValueID{
		valueOfNode(id.Server_ServerCapabilities_OperationLimits_MaxNodesPerRead),
		valueOfNode(id.Server_ServerCapabilities_OperationLimits_MaxMonitoredItemsPerCall),
		valueOfNode(id.Server_ServerCapabilities_OperationLimits_MaxNodesPerBrowse),
	})
	if err != nil {
		return err
	}
	for i, limit := range []*atomic.Int64{&s.readLimit, &s.monitorLimit, &s.browseLimit} {
		limit.Store(largestBatch)
		if stated, _ := limits[i].Value.Value().(uint32); stated > 0 && stated < largestBatch {
			limit.Store(int64(stated))
		}
	}
	return s.probe(ctx)
}

// probe checks that the server is running, and ends the session if a namespace has a
// new index: every node id in use may then mean another node.
func (s *session) probe(ctx context.Context) error {
	values, err := s.read(ctx, []*ua.ReadValueID{valueOfNode(id.Server_NamespaceArray), valueOfNode(id.Server_ServerStatus_State)})
	if err != nil {
		return err
	}
	state, _ := values[1].Value.Value().(int32)
	if state := ua.ServerState(state); state != ua.ServerStateRunning && state != ua.ServerStateTest {
		return fmt.Errorf("the server is not running (%v); start it, or its controller's program", state)
	}
	now, _ := values[0].Value.Value().([]string)
	if len(now) == 0 {
		return fmt.Errorf("the server does not list its namespaces (%s); let the user read the Server object", statusName(values[0].Status))
	}
	if before := s.namespaces.Load(); before != nil && !slices.Equal(*before, now[:min(len(now), len(*before))]) {
		err = fmt.Errorf("the server's namespaces have changed, so %w", errSessionOver)
		s.abandon(err)
		return err
	}
	s.namespaces.Store(&now)
	return nil
}

// keepAlive probes until the session ends. That also keeps the session from timing out.
func (s *session) keepAlive() {
	for sleep.For(s.alive, max(min(probeEvery, s.login.timeout/3), 100*time.Millisecond)) {
		err := s.probe(s.alive)
		if err != nil {
			s.fail(err)
		}
	}
}

func (s *session) resolve(n node) (*ua.NodeID, error) { return n.resolve(*s.namespaces.Load()) }

func (s *session) signOut() { s.abandon(errClosed) }

// abandon frees the session's place on the server, if that answers soon, and hangs up.
func (s *session) abandon(cause error) {
	ctx, cancel := context.WithTimeout(s.alive, time.Second)
	defer cancel()
	request := &ua.CloseSessionRequest{DeleteSubscriptions: true}
	_, _ = exchange[*ua.CloseSessionResponse](ctx, s.channel, s.token, s.channel.timeout, request)
	s.fail(cause)
	<-s.closed
}

func milliseconds(ms float64) time.Duration { return time.Duration(ms * float64(time.Millisecond)) }
