package opcua

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/gopcua/opcua/ua"

	"sluice/internal/phrase"
)

// The parts of a status code (Part 4, 7.34).
const (
	severityBad       = 0x80000000
	severityUncertain = 0x40000000
	codeMask          = 0xFFFF0000
	// overflowBits are set on a value beside which the server's queue has dropped others.
	overflowBits = 0x0480
)

func isBad(code ua.StatusCode) bool { return code&severityBad != 0 }

func statusIn(err error) (code ua.StatusCode, ok bool) {
	ok = errors.As(err, &code)
	return code & codeMask, ok
}

// statusName is such as BadNodeIDUnknown.
func statusName(code ua.StatusCode) string {
	if known, ok := ua.StatusCodes[code&codeMask]; ok {
		return strings.TrimPrefix(known.Name, "Status")
	}
	return fmt.Sprintf("0x%08X", uint32(code&codeMask))
}

func aboutCertificate(code ua.StatusCode) bool {
	return strings.HasPrefix(statusName(code), "BadCertificate")
}

// endsSession reports whether a request was turned down for want of a session.
func endsSession(code ua.StatusCode) bool {
	switch code {
	case ua.StatusBadSessionIDInvalid, ua.StatusBadSessionClosed, ua.StatusBadSessionNotActivated,
		ua.StatusBadSecureChannelIDInvalid, ua.StatusBadServerHalted, ua.StatusBadShutdown:
		return true
	}
	return false
}

// describeStatus words a status, with the remedy if there is a usual one.
func describeStatus(code ua.StatusCode) string {
	name := statusName(code)
	switch code & codeMask {
	case ua.StatusBadNodeIDUnknown, ua.StatusBadNodeIDInvalid:
		return "the server has no such node (" + name + "); `sluice browse` lists its variables"
	case ua.StatusBadAttributeIDInvalid:
		return "the node is not a variable (" + name + "); `sluice browse` lists the variables"
	case ua.StatusBadUserAccessDenied, ua.StatusBadNotReadable, ua.StatusBadNotWritable:
		return "the server does not allow it (" + name + "); check the node's access level and the user's rights on the server"
	case ua.StatusBadTooManyMonitoredItems, ua.StatusBadTooManySubscriptions:
		return "the server takes no more subscribed points (" + name + "); raise its limit, or poll this point with every"
	case ua.StatusBadTooManySessions:
		return "the server takes no more clients (" + name + "); raise its limit, or disconnect another"
	case ua.StatusBadEncodingLimitsExceeded:
		return "the value is too large or cannot be decoded (" + name + "); an array may have 65,535 items"
	}
	text := strings.TrimSuffix(ua.StatusCodes[code&codeMask].Text, ".")
	return strings.TrimSuffix("the server reports "+name+": "+text, ": ")
}

func timedOut(err error) bool {
	return errors.Is(err, ua.StatusBadTimeout) || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)
}

// hungUp reports whether the connection broke. gopcua gives a failed read as text.
func hungUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(err.Error(), "read header failed")
}

// explain words a failure of the link or of a whole request. One cause always gives the same text.
func (s *Server) explain(err error) error {
	code, isStatus := statusIn(err)
	switch {
	case timedOut(err):
		return fmt.Errorf("no answer within %v; check the server and the network, or raise timeout", s.Timeout)
	case isStatus:
		return errors.New(describeStatus(code))
	case hungUp(err):
		return errors.New("the server hung up; check its log, and that url has its OPC UA port")
	case strings.Contains(err.Error(), "uacp:"):
		return errors.New("the answer is not OPC UA; check that url has the server's OPC UA port")
	}
	peer := phrase.Peer{Noun: "server", Address: "url"}
	return errors.New(cmp.Or(peer.Unreachable(err), phrase.WithoutAddresses(err)))
}
