package api

import (
	"crypto/rand"
	"crypto/sha256"
	"slices"
	"sync"
	"time"
)

const (
	sessionLife = 7 * 24 * time.Hour
	// LinkLife is how long a sign-in link may wait for its one use.
	LinkLife = 15 * time.Minute
	// passesEach bounds the sessions of one user, and the admin's unused links.
	passesEach = 20
)

// pass is what a session's cookie or a link's code stands for.
type pass struct {
	Caller
	// passwordSet is that of the user at sign-in. A new password ends the session.
	passwordSet time.Time
	expires     time.Time
	// csrf must come with each change that a session asks for.
	csrf string
}

// digest is what passes are stored by, so that the time of a look-up reveals nothing about a secret.
type digest = [sha256.Size]byte

// passes are secrets that have been handed out. They end with the process.
type passes struct {
	mu       sync.Mutex
	bySecret map[digest]pass
	// byCaller has each caller's last secrets, oldest first.
	byCaller map[Caller][]digest
}

func newPasses() *passes {
	return &passes{bySecret: map[digest]pass{}, byCaller: map[Caller][]digest{}}
}

// issue gives a new secret for p, and ends its caller's oldest if there are too many.
func (ps *passes) issue(p pass) string {
	secret := rand.Text()
	key := sha256.Sum256([]byte(secret))
	ps.mu.Lock()
	defer ps.mu.Unlock()
	own := slices.DeleteFunc(ps.byCaller[p.Caller], func(d digest) bool { _, live := ps.bySecret[d]; return !live })
	if len(own) == passesEach {
		delete(ps.bySecret, own[0])
		own = own[1:]
	}
	ps.bySecret[key], ps.byCaller[p.Caller] = p, append(own, key)
	return secret
}

func (ps *passes) find(secret string) (pass, bool) {
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, ok := ps.bySecret[sha256.Sum256([]byte(secret))]
	return p, ok && time.Now().Before(p.expires)
}

// take is find, and also ends the pass, so that it works only once.
func (ps *passes) take(secret string) (pass, bool) {
	key := sha256.Sum256([]byte(secret))
	ps.mu.Lock()
	defer ps.mu.Unlock()
	p, ok := ps.bySecret[key]
	delete(ps.bySecret, key)
	return p, ok && time.Now().Before(p.expires)
}
