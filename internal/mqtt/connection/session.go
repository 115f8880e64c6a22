package connection

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
	"sluice/internal/storage/journal"
	"sluice/internal/storage/log"
)

const (
	firstPause   = 50 * time.Millisecond
	longestPause = 10 * time.Second
	// steady is how long a link must last to count as a success. It is above any
	// pause, so that two clients with one id back off from each other.
	steady = 3 * longestPause
	// briefLinks is how many short links in a row suggest a clash of ids.
	briefLinks = 3
)

// session is one client id at the broker, over as many links as it takes.
type session struct {
	dialer
	logger *slog.Logger
	pool   *memory.Pool
	// several is set if triggers share the session, even while there is just one.
	several  bool
	onChange func(up bool)
	// contested is that of Options.
	contested bool
	// flag belongs to run.
	flag sessionFlag
	// resume asks for a new link, on which the broker sends again.
	resume chan struct{}
	// halt ends run and waits for it. It is nil while the session is not running.
	halt func(cause error)

	mu      sync.Mutex
	members []*member
	out     outbound
	// in is nil between links, and problem then says why.
	in       *inbound
	problem  error
	stopping bool
	// silence is how long the last link had been dead when it was given up.
	silence time.Duration
	// leaving holds the subscriptions of triggers that have left.
	leaving []string
	counts  Counts
	// changed is closed and replaced whenever the state is reported.
	changed chan struct{}
	logged  string
	warned  map[string]bool
}

// run keeps the session connected until ctx ends.
func (s *session) run(ctx context.Context) {
	pauses := sleep.Backoff{First: firstPause, Longest: longestPause}
	for brief := 0; ; {
		l, err := s.connect(ctx)
		if err == nil {
			var expected bool
			expected, err = s.serve(ctx, l, brief+1 >= briefLinks)
			brief++
			if expected || l.steady() {
				brief = 0
			}
			if brief <= 1 { // One short link after an outage is no pattern yet.
				pauses.Reset()
			}
		} else {
			brief = 0
		}
		if ctx.Err() != nil {
			s.setProblem(errStopping, false)
			return
		}
		s.setProblem(err, true)
		if errors.Is(err, log.ErrFenced) { // Connecting again would evict the new owner.
			return
		}
		if !sleep.For(ctx, pauses.Next()) {
			s.setProblem(errStopping, false)
			return
		}
	}
}

func (s *session) connect(ctx context.Context) (*link, error) {
	if err := s.out.load(ctx); err != nil {
		return nil, err
	}
	if err := s.inherit(ctx); err != nil {
		return nil, err
	}
	s.prepare = s.beforeConnect
	return s.dialAndTestFlag(ctx)
}

// inherit leaves each member's journal the only one that remembers its session.
// QoS 2 ids that stayed behind would swallow new messages if it went back there.
func (s *session) inherit(ctx context.Context) error {
	s.mu.Lock()
	subs := make([]journal.Subscription, len(s.members))
	for i, m := range s.members {
		subs[i] = m.sub
	}
	s.mu.Unlock()
	for _, sub := range subs {
		for _, earlier := range sub.Earlier {
			stored := earlier.Session()
			if len(stored) == 0 {
				continue
			}
			if len(sub.Journal.Session()) == 0 {
				if err := sub.Journal.Append(ctx, &message.Batch{Session: stored}); err != nil {
					return err
				}
			}
			if err := earlier.Append(ctx, &message.Batch{}); err != nil {
				return err
			}
		}
	}
	return nil
}

// beforeConnect takes the members back to what is committed.
//
// A broker that has lost the session says so in one CONNACK only. If a crash or
// the network loses that, the next says that the session is there. So the QoS 2
// ids are stored as doubtful, until the first commit after a CONNACK that did
// arrive. If the broker refuses the CONNECT nothing was missed, and undo lifts the doubt.
func (s *session) beforeConnect(ctx context.Context) (undo func() error, err error) {
	s.mu.Lock()
	members := slices.Clone(s.members)
	for _, m := range members {
		m.sessionRecord = recall(m.to.Session())
	}
	s.out.dirty = s.out.dirty || s.contested
	s.mu.Unlock()
	before := map[*member][]byte{}
	for _, m := range members {
		next := m.to.Session()
		if stored := recall(next); stored.taken.doubtAll() {
			before[m], next = next, stored.append(nil)
		} else if !s.contested {
			continue
		}
		if err := m.to.Append(ctx, &message.Batch{Session: next}); err != nil {
			return nil, err
		}
	}
	if s.contested {
		err = s.out.commit(ctx)
	}
	return func() error {
		for m, session := range before {
			if err := m.to.Append(ctx, &message.Batch{Session: session}); err != nil {
				return err
			}
		}
		return nil
	}, err
}

func (s *session) setProblem(err error, worthLogging bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if worthLogging && err.Error() != s.logged {
		s.logged = err.Error()
		s.logger.Warn("not connected", "error", err)
	}
	s.problem = err
	s.report()
}

func (s *session) warnOnce(text string, args ...any) {
	if !s.warned[text] {
		s.warned[text] = true
		s.logger.Warn(text, args...)
	}
}

// full reports whether a journal is full.
func (s *session) full() bool {
	return slices.ContainsFunc(s.members, func(m *member) bool { return m.to.Full() != nil })
}

// report tells the journals, and whoever waits, how things stand.
func (s *session) report() {
	for _, m := range s.members {
		source := journal.Source{SessionsLost: m.lost}
		if s.in == nil {
			source.Error, source.Silence = s.problem.Error(), s.silence
		} else {
			s.describe(m, &source)
		}
		m.to.SetSource(source)
	}
	close(s.changed)
	s.changed = make(chan struct{})
}

func (s *session) describe(m *member, source *journal.Source) {
	for _, r := range m.routes {
		switch {
		case r.live && (!source.Listening || r.granted < source.GrantedQoS):
			source.Listening, source.GrantedQoS = true, min(r.granted, m.sub.QoS)
		case !r.live && r.refusal == "":
			source.Error = "waiting for the broker to confirm the subscription"
		}
	}
	source.Notice = s.noticeFor(m, source)
	if i := slices.IndexFunc(m.sub.Filters, shared); i >= 0 && s.in.noSharing {
		source.Error = fmt.Sprintf(refusalUnshared, m.sub.Filters[i])
		s.warnOnce(source.Error, "trigger", m.sub.Label())
	}
	if refusal := m.refusals(); refusal != "" {
		source.Error = refusal
		if refusal != m.complaint {
			s.logger.Warn("not subscribed", "trigger", m.sub.Label(), "error", refusal)
		}
		m.complaint = refusal
	}
	if source.Listening && source.GrantedQoS < m.sub.QoS {
		s.warnOnce("the broker granted a lower QoS than trigger "+m.sub.Label()+" asks for", "granted_qos", source.GrantedQoS)
	}
}

// noticeFor says how the broker falls short of what a member asks for, or is empty.
func (s *session) noticeFor(m *member, source *journal.Source) string {
	l, share := s.in.link, slices.IndexFunc(m.sub.Filters, shared)
	switch {
	case share >= 0 && l.version < mqtt.V5 && !m.heard && !s.in.noSharing:
		return fmt.Sprintf(noticeUnshared, m.sub.Filters[share])
	case source.Listening && source.GrantedQoS == 0 && m.sub.QoS > 0:
		return noticeNoGrant
	case source.Listening && source.GrantedQoS < m.sub.QoS:
		return noticeLowerGrant
	case l.flagless && l.version != mqtt.V31:
		return noticeUnreported
	}
	return m.notice
}

// refusals says which of the member's filters the broker refused, and why.
func (m *member) refusals() (all string) {
	for _, r := range m.routes {
		if r.refusal != "" && all != "" {
			all += ". Also: "
		}
		all += r.refusal
	}
	return all
}

// await waits until done, which is called under the mutex, is true or fails.
func (s *session) await(ctx context.Context, done func() (bool, error)) error {
	for {
		s.mu.Lock()
		ok, err := done()
		changed := s.changed
		s.mu.Unlock()
		if ok || err != nil {
			return err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// failure is why the last try at a link failed, or nil if it is up or under way.
func (s *session) failure() error {
	if s.in != nil || errors.Is(s.problem, errStarting) {
		return nil
	}
	return s.problem
}

// start runs the session until halt.
func (s *session) start(ctx context.Context) {
	if s.halt != nil {
		return
	}
	s.setProblem(errStarting, false)
	ctx, cancel := context.WithCancelCause(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		s.run(ctx)
	}()
	s.halt = func(cause error) {
		cancel(cause)
		<-ended
	}
}

func (s *session) stop(cause error) {
	if s.halt != nil {
		s.halt(cause)
		s.halt = nil
	}
}

// setMembers adds and edits members, on the live link if there is one. None may
// leave while the session runs.
func (s *session) setMembers(subs []journal.Subscription) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.members
	s.members = make([]*member, len(subs))
	for i, sub := range subs {
		if at := slices.IndexFunc(before, func(m *member) bool { return m.sub.Journal == sub.Journal }); at >= 0 {
			s.members[i] = before[at]
			s.members[i].sub = sub
			before = slices.Delete(before, at, at+1)
			continue
		}
		s.members[i] = &member{sub: sub, to: sub.Journal, sessionRecord: recall(sub.Journal.Session())}
		if s.in != nil {
			s.in.admit(s.members[i], true)
		}
	}
	for _, m := range before {
		s.leave(&m.sessionRecord)
		m.to.SetSource(journal.Source{SessionsLost: m.lost})
	}
	s.refresh()
}

// leave has the session end the subscriptions of a trigger that is gone.
func (s *session) leave(m *sessionRecord) {
	if m.clientID == s.clientID {
		for _, via := range m.subscriptions() {
			s.leaving = include(s.leaving, via)
		}
	}
}

func (s *session) refresh() {
	if s.in != nil {
		s.in.reconcile()
	} else {
		s.report()
	}
}

// keeps reports whether every member is among subs.
func (s *session) keeps(subs []journal.Subscription) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !slices.ContainsFunc(s.members, func(m *member) bool {
		return !slices.ContainsFunc(subs, func(sub journal.Subscription) bool { return sub.Journal == m.sub.Journal })
	})
}
