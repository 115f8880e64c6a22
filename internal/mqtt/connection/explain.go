package connection

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/coder/websocket"

	"sluice/internal/mqtt"
	"sluice/internal/phrase"
)

var (
	errSilent   = errors.New("the broker stopped answering pings; check the network between Sluice and the broker")
	errStopping = errors.New("the connection is stopping")
	errStarting = errors.New("not connected yet")
	errDisabled = errors.New("the connection is disabled; set enabled: true on it")
	// errResume ends a link so that the broker sends again what was passed over.
	errResume = errors.New("reconnecting, now that the backlog is no longer full")
)

// explained is an error in the user's words, which keeps its cause.
type explained struct {
	text  string
	cause error
}

func (e *explained) Error() string { return e.text }
func (e *explained) Unwrap() error { return e.cause }

// refusal is a reason code that the broker sent, with what it added.
type refusal struct {
	reason mqtt.Reason
	detail string
}

func newRefusal(reason mqtt.Reason, props mqtt.Properties) *refusal {
	r := &refusal{reason: reason}
	if text := props.Text(mqtt.ReasonString); text != "" {
		r.detail = fmt.Sprintf(", %.200q", text)
	}
	if server := props.Text(mqtt.ServerReference); server != "" {
		r.detail += fmt.Sprintf(", pointing to %.200q", server)
	}
	return r
}

func (r *refusal) Error() string { return r.reason.String() + r.detail }

// noConnack means that the transport opened, but MQTT was not spoken on it.
type noConnack struct{ error }

func (e *noConnack) Unwrap() error { return e.error }

// unanswered is a packet that the broker ignored, while it answered pings.
type unanswered struct{ what string }

func (e *unanswered) Error() string {
	return "the broker did not answer " + e.what + "; some ignore QoS 2, or a topic that they do not allow"
}

// hungUp reports whether the far end closed or reset the link without a reason.
func hungUp(err error) bool {
	e, ok := errors.AsType[*net.OpError](err)
	return ok && (e.Op == "read" || e.Op == "write") && !e.Timeout() ||
		errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || websocket.CloseStatus(err) != -1
}

func is[E error](err error) bool {
	_, ok := errors.AsType[E](err)
	return ok
}

func explainConnect(err error, a address, hello *mqtt.Connect) string {
	if r, ok := errors.AsType[*refusal](err); ok {
		return fmt.Sprintf("the broker refused: %v; %s", r, connectRemedy(r.reason, hello))
	}
	if said := (phrase.Peer{Noun: "broker", Address: "url", TLS: "tls"}).Unreachable(err); said != "" {
		return said
	}
	switch {
	case is[*noConnack](err) && errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("no answer to CONNECT in %v; check that this is the broker's port for %s://", connectTimeout, a.scheme)
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Sprintf("no answer in %v; check the host, the port and any firewall", connectTimeout)
	case is[*mqtt.Error](err):
		return fmt.Sprintf("the answer is not MQTT (%v); check that this is the broker's port for %s://", err, a.scheme)
	case hungUp(err) && !is[*noConnack](err):
		return "it hung up before MQTT began; check that this is the broker's port for " + a.scheme + "://"
	case hungUp(err):
		return "it hung up without a word; check that this is the broker's port for " + a.scheme +
			"://, and that it accepts this client id and these credentials"
	}
	return phrase.WithoutAddresses(err)
}

func connectRemedy(reason mqtt.Reason, hello *mqtt.Connect) string {
	switch reason {
	case mqtt.BadCredentials, mqtt.NotAuthorized, mqtt.BadAuthMethod:
		if !hello.HasUsername && !hello.HasPassword {
			return "set username and password on the connection"
		}
		return fmt.Sprintf("check the username and password, and that the broker admits client id %q", hello.ClientID)
	case mqtt.BadClientID:
		return fmt.Sprintf("it does not take %q: set a shorter client_id, or single_session: true if it allows just one", hello.ClientID)
	case mqtt.UnsupportedVersion:
		return fmt.Sprintf("it does not speak MQTT %v: set version to one that it does", hello.Version)
	case mqtt.RetainNotSupported, mqtt.QoSNotSupported, mqtt.BadTopic, mqtt.BadPayloadFormat, mqtt.PacketTooLarge:
		return "change the will in the connection's lifetime"
	}
	return brokerRemedy(reason)
}

func brokerRemedy(reason mqtt.Reason) string {
	switch reason {
	case mqtt.UseAnotherServer, mqtt.ServerMoved:
		return "change the url"
	case mqtt.NotAuthorized, mqtt.Banned:
		return "check the broker's access rules for this user and client id"
	case mqtt.ServerUnavailable, mqtt.ServerBusy, mqtt.ServerShuttingDown, mqtt.MaximumConnectTime:
		return "Sluice keeps trying"
	case mqtt.QuotaExceeded, mqtt.RateTooHigh, mqtt.ConnectionRateExceeded:
		return "raise the broker's quota, or set a rate on the services that publish"
	case mqtt.WildcardsNotSupported, mqtt.SharedNotSupported, mqtt.BadFilter:
		return "change the filter"
	case mqtt.RetainNotSupported:
		return "set retain: false"
	}
	return "see the broker's log and access rules"
}

// ending is how things stood when a link ended.
type ending struct {
	// asking names a filter that the broker had yet to confirm.
	asking string
	// brief is set once several links in a row have ended early, and published if
	// this one carried a publication.
	brief, published bool
}

// explainLoss words the end of a link.
func explainLoss(err error, a address, clientID string, end ending) error {
	clash := fmt.Sprintf("another client may be using the client id %q; give each its own client_id", clientID)
	text := phrase.WithoutAddresses(err)
	r, refused := errors.AsType[*refusal](err)
	switch {
	case refused && r.reason == mqtt.SessionTakenOver:
		text = fmt.Sprintf("%v: %s", r, clash)
	case refused:
		text = fmt.Sprintf("the broker hung up: %v; %s", r, brokerRemedy(r.reason))
	case hungUp(err) && end.asking != "":
		text = fmt.Sprintf("the broker hung up when asked for %q; check that it allows this filter and QoS, or else %s", end.asking, clash)
	case hungUp(err) && end.brief && end.published:
		text = "the broker keeps hanging up after a message is published; see in its log whether it allows the topic, size and QoS, or else " + clash
	case hungUp(err) && end.brief:
		text = "the broker keeps hanging up soon after each connect: " + clash
	case hungUp(err):
		text = "the broker hung up; Sluice is reconnecting"
	case is[*mqtt.Error](err):
		text += "; the broker is at fault, and another version may work"
	}
	return &explained{fmt.Sprintf("lost %v: %s", a, text), err}
}
