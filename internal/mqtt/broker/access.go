package broker

import (
	"crypto/sha256"
	"crypto/subtle"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/crypto/bcrypt"

	"sluice/internal/mqtt"
	"sluice/internal/setting"
)

const (
	hashLength = 60
	// failureSpan is the minute of limits.failed_sign_ins.
	failureSpan = time.Minute
	// maxFailures is the most addresses and users whose failures are remembered.
	maxFailures = 1 << 16
	// maxFilter is the longest filter, in bytes.
	maxFilter = 4096
)

func isHash(password string) bool {
	return len(password) > 4 && slices.Contains([]string{"$2a$", "$2b$", "$2y$"}, password[:4])
}

// proof is what a client signed in with.
type proof int

const (
	byNothing proof = iota
	byPassword
	byCertificate
	byClientID
	// byKey is a board, which shows a key in every topic that it uses.
	byKey
)

// identity is who a client is.
type identity struct {
	user  string
	proof proof
	// rules is nil for an anonymous client and for a board.
	rules *User
}

// renew brings i up to date with c, and reports whether c still admits it.
func (i *identity) renew(c *Config, clientID string) bool {
	u, old := c.users[i.user], i.rules
	switch {
	case i.proof == byKey:
		return true
	case i.proof == byNothing:
		return len(c.users) == 0
	case u == nil:
		return false
	}
	i.rules = u
	return i.proof == byPassword && u.Password == old.Password ||
		i.proof == byCertificate && u.Certificate ||
		i.proof == byClientID && c.clientIDs[clientID] == i.user
}

// unrestricted reports whether u, which may be nil, may use every topic.
func (u *User) unrestricted() bool { return u == nil || !u.restricted }

func (u *User) mayPublish(topic string) bool {
	return u.unrestricted() || slices.ContainsFunc(u.Publish, func(rule string) bool { return mqtt.Match(rule, topic) })
}

func (u *User) maySubscribe(filter string) bool {
	return u.unrestricted() || within(u.Subscribe, filter)
}

// hides reports whether a topic, or all that a filter matches, is private.
func (c *Config) hides(filter string) bool { return len(c.Private) > 0 && within(c.Private, filter) }

func within(rules []string, filter string) bool {
	_, filter = mqtt.SplitShare(filter)
	return slices.ContainsFunc(rules, func(rule string) bool { return mqtt.Covers(rule, filter) })
}

func errPrivate() *mqtt.Error {
	return refusal(mqtt.UnspecifiedError, "the filter is under broker.private, which only triggers may read")
}

func checkFilter(filter string) *mqtt.Error {
	if len(filter) > maxFilter || tooDeep(filter) {
		return refusal(mqtt.BadFilter, "a filter may have at most %d levels and %d bytes", maxLevels, maxFilter)
	}
	if err := mqtt.ValidFilter(filter); err != nil {
		return refusal(mqtt.BadFilter, "%v", err)
	}
	return nil
}

// identify decides who sent a CONNECT. It may be slow, and takes no lock.
func (b *Broker) identify(l *link, connect *mqtt.Connect) (identity, *mqtt.Error) {
	config, name := b.config(), connect.Username
	if l.identified != nil {
		return *l.identified, nil
	}
	if certified := l.commonName(); connect.Password == "" && (name == "" || name == certified) {
		if u := config.users[certified]; u != nil && u.Certificate {
			return identity{user: certified, proof: byCertificate, rules: u}, nil
		}
	}
	hash, ownsDevices := b.devices.User(name)
	switch {
	case name == "":
		return identity{}, l.checkAnonymous(config)
	case connect.Password == "" && ownsDevices:
		return identity{user: name, proof: byKey}, nil
	}
	who := identity{user: name, proof: byPassword, rules: config.users[name]}
	var want setting.Secret
	switch {
	case who.rules != nil:
		password, err := who.rules.Password.Read()
		if err != nil {
			return who, refusal(mqtt.NotAuthorized, "its password cannot be checked: %v", err)
		}
		if isOtherHash(password) {
			return who, refusal(mqtt.NotAuthorized, "its password_file holds a hash that Sluice does not read; use a bcrypt one")
		}
		want = setting.Secret(password)
	case ownsDevices:
		// Some firmware sends its user's password, which gives it nothing more.
		who.proof, want = byKey, setting.Secret(hash)
	default:
		// What was typed for a name may be a password or a key, and is not kept.
		name = ""
	}
	return who, b.passwords.check(attempt{l.host, name}, config.Limits.FailedSignIns, want, connect.Password)
}

func (l *link) checkAnonymous(c *Config) *mqtt.Error {
	switch {
	case len(c.users) > 0:
		return refusal(mqtt.NotAuthorized, "it gave no user name; sign in as one of broker.users")
	case !l.listener.loopback:
		return refusal(mqtt.NotAuthorized, "it gave no user name, and the listener is not on loopback; add it to broker.users")
	case l.crossOrigin:
		return refusal(mqtt.NotAuthorized, "it gave no user name, and is a web page from another origin; add it to broker.users")
	}
	return nil
}

// passwords checks passwords, and counts the wrong ones.
type passwords struct {
	// hashing lets one bcrypt comparison run at a time, so that sign-ins cannot
	// take the processors from messages.
	hashing sync.Mutex

	mu sync.Mutex
	// proven has a digest of the password that matched each bcrypt hash, so that
	// a fleet which reconnects at once costs one comparison.
	proven   map[setting.Secret][sha256.Size]byte
	failures map[attempt]failures
	swept    time.Time
}

type attempt struct{ host, user string }

type failures struct {
	count int
	since time.Time
}

func (p *passwords) check(who attempt, limit int, want setting.Secret, password string) *mqtt.Error {
	digest := sha256.Sum256([]byte(password))
	decided, err := p.judge(who, limit, want, digest, !isHash(want.Reveal()))
	if decided {
		return err
	}
	p.hashing.Lock()
	defer p.hashing.Unlock()
	// Those who waited their turn may have been proven or shut out meanwhile.
	if decided, err = p.judge(who, limit, want, digest, false); decided {
		return err
	}
	if bcrypt.CompareHashAndPassword([]byte(want.Reveal()), []byte(password)) == nil {
		p.mu.Lock()
		p.proven[want] = digest
		p.mu.Unlock()
	}
	_, err = p.judge(who, limit, want, digest, true)
	return err
}

// judge decides on a password by its digest. Unless final, one that does not
// match is left undecided.
func (p *passwords) judge(who attempt, limit int, want setting.Secret, digest [sha256.Size]byte, final bool) (decided bool, _ *mqtt.Error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f := p.failures[who]
	if time.Since(f.since) > failureSpan {
		f = failures{since: time.Now()}
	}
	if f.count >= limit {
		return true, refusal(mqtt.Banned, "%d sign-ins from its address have failed; it may try again within a minute (broker.limits.failed_sign_ins)", f.count)
	}
	right := p.proven[want]
	if !isHash(want.Reveal()) {
		right = sha256.Sum256([]byte(want.Reveal()))
	}
	if subtle.ConstantTimeCompare(right[:], digest[:]) == 1 && want != "" {
		return true, nil
	}
	if !final {
		return false, nil
	}
	if time.Since(p.swept) > failureSpan {
		p.swept = time.Now()
		maps.DeleteFunc(p.failures, func(_ attempt, f failures) bool { return time.Since(f.since) > failureSpan })
	}
	f.count++
	if f.count > 1 || len(p.failures) < maxFailures {
		p.failures[who] = f
	}
	if who.user == "" {
		return true, refusal(mqtt.BadCredentials, "its user name is not in broker.users, nor one that `sluice user list` shows")
	}
	return true, refusal(mqtt.BadCredentials, "its password is not that of user %s", who.user)
}

// enforce applies the present users to those who were admitted under earlier ones.
func (b *Broker) enforce() {
	config := b.config()
	for c := range b.clients {
		if c.session != nil && !c.who.renew(config, c.session.id) {
			c.session.will = nil
			c.close(refusal(mqtt.NotAuthorized, "broker.users no longer admits it"))
		}
	}
	for _, s := range b.sessions.byID {
		u := config.users[s.user]
		if s.will != nil && !u.mayPublish(s.will.Topic) {
			s.will, s.edited = nil, true
		}
		if u == nil && (s.user != "" || len(config.users) > 0) {
			b.log.Warn("a session was ended with its queue, because broker.users no longer admits its client", "client", s.label)
			s.will = nil
			b.sessions.end(s)
			continue
		}
		for filter := range s.subscriptions {
			if !u.maySubscribe(filter) {
				b.warn("a subscription was ended, because its user's rules no longer allow it", "client", s.label, "filter", b.shown(filter))
				b.router.unsubscribe(s, filter)
			}
		}
		if s.edited && s.kept() {
			b.rounds.save(s)
		}
		if s.owner == nil {
			b.sessions.expire(s)
		}
	}
}
