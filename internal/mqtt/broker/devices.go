package broker

import (
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/sqlite"
)

// Devices serves the clients that sign in as boards, and has topics of its own,
// which no other client may use.
type Devices interface {
	// These five take no lock, since the broker may call them under its own.

	// User reports whether a board may sign in with this name, and gives the bcrypt
	// hash of the password that it may send.
	User(name string) (hash string, ok bool)
	// KeyUser gives the user of a key that an MQTT-SN sender has as its client id.
	KeyUser(key string) (user string, ok bool)
	// Reserves reports whether a topic or a filter belongs to devices.
	Reserves(topic string) bool
	// Hide gives text without keys, and HideTopic a topic without what may be one.
	Hide(text string) string
	HideTopic(topic string) string

	// Connect is called under the broker's lock, and must not use peer yet.
	Connect(user string, peer Peer) Board
	// Publish is Board.Publish for a reserved topic that Sluice itself publishes to.
	Publish(m *message.Message) (Effect, *mqtt.Error)
}

// Board handles the packets of one board's connection, in place of the broker's
// routing. One goroutine calls it, without the broker's lock. Any answer but the
// reason NotAuthorized counts as proof that the board knows a key.
type Board interface {
	// Publish turns m into what triggers get, and gives what else is to be done. It
	// does none of that yet, since m may be a duplicate, or never be committed.
	Publish(m *message.Message) (Effect, *mqtt.Error)
	// Subscribe gives a function that the broker calls once SUBACK is queued.
	Subscribe(filter string, qos byte) (start func(), _ *mqtt.Error)
	Unsubscribe(filter string) (found bool)
	// Close is the last call.
	Close()
}

// Effect is what Devices does about a message. Either all of its functions but Before
// are set, or none is.
type Effect struct {
	// Device is set if the message may fire events of that device.
	Device string
	// Unseen keeps the message from triggers.
	Unseen bool
	// Before is called once, in the order of arrival, when the message is next to
	// be committed. The commit waits for it, so it must not call Publish.
	Before func()
	// Store runs in the transaction that journals the message, before that is
	// acknowledged. It may run more than once, and an error holds up every commit
	// of the broker until it passes, so it must fail only when the disk does.
	Store func(*sqlite.Tx) error
	// Done is called after that commit, in the order of arrival. The next commit
	// waits for it, so it must not call Publish.
	Done func()
}

// Events is what effects cause for the triggers that run on events.
type Events interface {
	// Full says why a device's readings must wait, or is nil. It is called under
	// the broker's lock, so it must be cheap.
	Full(device string) error
	// Seal gives the records of what Before has caused since the last call. They
	// are for journals in the broker's store.
	Seal() []journal.Sealed
}

// intercept lets Devices or a Board rewrite p, which then reaches no client.
func (p *publication) intercept(publish func(*message.Message) (Effect, *mqtt.Error)) {
	effect, refused := publish(&p.Message)
	p.Retained, p.hidden, p.unseen, p.refusal = false, true, effect.Unseen, refused
	if effect.Store != nil {
		p.effect = &effect
	}
}

// shown is a topic as logs and errors may show it.
func (b *Broker) shown(topic string) string { return quoted(b.devices.HideTopic(topic)) }

func errReserved() *mqtt.Error {
	return refusal(mqtt.NotAuthorized, "the topic is a device's; a board signs in with its user's name and an empty password")
}
