package broker

import (
	"crypto/rand"
	"math"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

const (
	// maxControl is the largest packet but for a PUBLISH's payload.
	maxControl = 256 << 10
	// maxAliases is the most topic aliases in each direction.
	maxAliases = 64
	// takeoverTime is how long a connection that is being taken over has to finish
	// what it had already sent, such as a DISCONNECT.
	takeoverTime = 25 * time.Millisecond
)

// connect reads and answers CONNECT.
func (c *client) connect() error {
	b := c.broker
	if err := c.conn.SetDeadline(time.Now().Add(b.config().Limits.ConnectTime)); err != nil {
		return err
	}
	frame, err := c.reader.Next()
	if err != nil {
		return err
	}
	if frame.Type != mqtt.CONNECT {
		return mqtt.Breach("the first packet is not CONNECT; check that the client's scheme matches the listener's")
	}
	var connect mqtt.Connect
	if err := connect.Decode(frame); err != nil {
		return c.refuse(&connect, c.explain(err))
	}
	who, refused := b.identify(&c.link, &connect)
	if refused == nil {
		refused = b.checkConnect(&connect, who)
	}
	if refused != nil {
		return c.refuse(&connect, refused)
	}
	if err := c.conn.SetDeadline(time.Time{}); err != nil {
		return err
	}
	if refused := c.accept(&connect, who); refused != nil {
		return c.refuse(&connect, refused)
	}
	c.reader.Version, c.reader.PayloadLimit, c.reader.Cut = connect.Version, b.maxMessage, true
	if who.proof == byKey && b.maxMessage > maxBoardPayload {
		c.reader.PayloadLimit, c.reader.Cut = maxBoardPayload, false
	}
	return nil
}

// refuse answers with the code alone: the text may say more than an unknown client
// should learn, and is for the log.
func (c *client) refuse(connect *mqtt.Connect, cause *mqtt.Error) error {
	label := c.broker.labelFor(connect.ClientID, identity{})
	c.broker.mu.Lock()
	defer c.broker.mu.Unlock()
	c.label = label
	// Before MQTT 5 there is no code for a broken packet (MQTT-3.1.4-1).
	broken := cause.Reason == mqtt.MalformedPacket || cause.Reason == mqtt.ProtocolError || cause.Reason == mqtt.BadTopic
	if connect.Version == mqtt.V5 || connect.Version != 0 && !broken {
		c.out = (&mqtt.Connack{Reason: cause.Reason}).Append(c.out, connect.Version)
	}
	return cause
}

func (b *Broker) checkConnect(connect *mqtt.Connect, who identity) *mqtt.Error {
	switch {
	case connect.Props.Has(mqtt.AuthMethod):
		return refusal(mqtt.BadAuthMethod, "it asks for enhanced authentication; sign in with a password or a certificate")
	case who.proof == byKey:
		// A board's leaving is an event of its devices; its will has nowhere to go.
		connect.Will = nil
	case connect.ClientID == "" && connect.Version != mqtt.V5 && !connect.Clean: // 3.1.1: MQTT-3.1.3-8
		return refusal(mqtt.BadClientID, "it wants a session kept, and gave no client id")
	default:
		return b.checkWill(connect.Will, who.rules)
	}
	return nil
}

func (b *Broker) checkWill(will *message.Publication, rules *User) *mqtt.Error {
	switch {
	case will == nil:
	case len(will.Payload) > b.maxMessage:
		return b.tooLarge(len(will.Payload))
	case !rules.mayPublish(will.Topic) || b.devices.Reserves(will.Topic):
		return refusal(mqtt.NotAuthorized, "it may not publish to its will's topic %s", b.shown(will.Topic))
	}
	return nil
}

// labelFor is what logs call a client. A board's client id may be its key.
func (b *Broker) labelFor(id string, who identity) string {
	if who.proof == byKey {
		return "(a board of " + who.user + ")"
	}
	return quoted(b.devices.Hide(id))
}

// accept gives an admitted client its session, and queues CONNACK.
func (c *client) accept(connect *mqtt.Connect, who identity) *mqtt.Error {
	b, id := c.broker, connect.ClientID
	var connack mqtt.Connack
	if id == "" {
		id = "sluice-" + rand.Text()[:16]
		connack.Props = connack.Props.AddText(mqtt.AssignedClientID, id)
	}
	label := b.labelFor(id, who)
	if who.proof == byKey {
		id = ""
	}

	b.mu.Lock()
	defer b.mu.Unlock()
	c.label, c.who = label, who
	if old := b.sessions.holder(id); old != nil {
		c.unlocked(func() {
			select {
			case <-old.left:
			case <-time.After(takeoverTime):
			}
		})
	}
	s, refused := c.claimSession(id, connect.Clean)
	if refused != nil {
		return refused
	}
	connack.SessionPresent = s != nil
	if s == nil {
		s = b.sessions.add(id, who.user, label)
	}
	c.session, c.resumed, s.will = s, connack.SessionPresent, connect.Will
	b.sessions.attach(s, c)
	c.negotiate(connect, &connack)
	s.keepsCopies = !s.persistent()
	if who.proof == byKey {
		c.board = &board{Board: b.devices.Connect(who.user, Peer{c}), unacknowledged: map[uint16]*Direct{}}
	}
	if who.proof == byKey && connect.Password == "" && c.identified == nil {
		c.awaitKey()
	} else {
		c.prove()
	}
	if s.recorded || s.persistent() {
		b.rounds.save(s)
		c.await()
	} else if s.kept() {
		b.rounds.saveSoon(s)
	}
	replies := c.replies()
	*replies = connack.Append(*replies, c.version)
	c.connackQueued = len(c.deferred) == 0
	c.end()
	return nil
}

// holder gives the client that is connected under id, if any.
func (ss *sessions) holder(id string) *client {
	if s := ss.byID[id]; s != nil {
		c, _ := s.owner.(*client)
		return c
	}
	return nil
}

// claimSession takes id from whoever has it, and gives the session to resume,
// if there is one.
func (c *client) claimSession(id string, clean bool) (*session, *mqtt.Error) {
	b := c.broker
	s, config := b.sessions.byID[id], b.config()
	switch {
	case c.closing:
		return nil, refusal(mqtt.ServerUnavailable, "its listener has closed")
	case !c.who.renew(config, id):
		return nil, refusal(mqtt.NotAuthorized, "broker.users no longer admits it")
	case s == nil && id != "" && len(b.sessions.byID) >= config.Limits.Sessions:
		return nil, refusal(mqtt.QuotaExceeded, "the broker has %d sessions; raise broker.limits.sessions, or set session_expiry",
			len(b.sessions.byID))
	case s != nil && s.user != c.who.user:
		return nil, refusal(mqtt.BadClientID, "its client id has a session of user %s; give it another", s.user)
	}
	if s != nil {
		if old := b.sessions.holder(id); old != nil {
			old.close(refusal(mqtt.SessionTakenOver, "another connection has taken its client id; if this goes on, two clients share it"))
		}
		if clean && !s.ended {
			b.sessions.end(s)
		}
		// The old session's will, and its end, come before anything of the new one.
		c.await()
	}
	if s == nil || s.ended {
		return nil, nil
	}
	return s, nil
}

// negotiate settles the terms of the connection, and puts the broker's in CONNACK.
func (c *client) negotiate(connect *mqtt.Connect, connack *mqtt.Connack) {
	limits, asked, s := &c.broker.config().Limits, connect.Props, c.session
	c.version = connect.Version
	c.keepalive = seconds(uint32(connect.KeepAlive))
	c.quota = min(limits.InFlight, int(asked.UintOr(mqtt.ReceiveMaximum, mqtt.MaxID)))
	c.maxPacket = int(min(asked.UintOr(mqtt.MaximumPacketSize, math.MaxInt32), mqtt.MaxLength))
	c.outAliasesLeft = min(asked.UintOr(mqtt.TopicAliasMaximum, 0), maxAliases)
	c.noReasonStrings = asked.UintOr(mqtt.RequestProblemInfo, 1) == 0

	wanted := asked.UintOr(mqtt.SessionExpiry, 0)
	if c.version != mqtt.V5 && !connect.Clean {
		wanted = forever
	}
	s.expiry = wanted
	if s.id == "" {
		s.expiry = 0
	}
	if c.version != mqtt.V5 {
		return
	}
	props := connack.Props.AddUint(mqtt.ReceiveMaximum, uint32(limits.InFlight)).AddUint(mqtt.TopicAliasMaximum, maxAliases)
	props = props.AddUint(mqtt.MaximumPacketSize, uint32(min(c.broker.maxMessage+maxControl, mqtt.MaxLength)))
	if most := limits.Keepalive.Truncate(time.Second); most > 0 && c.identified == nil && (c.keepalive == 0 || c.keepalive > most) {
		c.keepalive = most
		props = props.AddUint(mqtt.ServerKeepAlive, uint32(most/time.Second))
	}
	if most := limits.SessionExpiry; most > 0 && most < seconds(s.expiry) {
		s.expiry = uint32(most / time.Second)
	}
	if s.expiry != wanted {
		props = props.AddUint(mqtt.SessionExpiry, s.expiry)
	}
	connack.Props = props
}
