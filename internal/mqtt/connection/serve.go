package connection

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/sleep"
	"sluice/internal/storage/log"
)

const (
	// commitGrace is how long commits may take once a link is to end, and
	// goodbyeGrace how much longer the will and DISCONNECT may.
	commitGrace  = 1500 * time.Millisecond
	goodbyeGrace = time.Second
	// leastSilence keeps a short keep-alive from mistaking a busy broker for none.
	leastSilence = 3 * time.Second
	// answerTimeout is how long a broker that answers pings may ignore a packet.
	answerTimeout = time.Minute
)

// errRejoin stops a session that is to start again at once, and so leaves no will.
var errRejoin = errors.New("the session's triggers have changed")

// serve runs a link until it or ctx ends, and says why it did. The end is
// expected if it is no reason to wait longer before the next link.
func (s *session) serve(ctx context.Context, l *link, brief bool) (expected bool, err error) {
	in := s.attach(l, brief)
	work, abandon := context.WithCancel(context.WithoutCancel(ctx))
	defer abandon()
	ending, beginEnd := context.WithCancel(ctx)
	defer beginEnd()

	var wg sync.WaitGroup
	wg.Go(func() { limitEnding(ending, work, abandon, l) })
	// The first commit goes before any message, which might wait for a full journal.
	stored := in.commit(work)
	read, finish, committed := make(chan struct{}), make(chan struct{}), make(chan struct{})
	wg.Go(func() {
		defer close(read)
		s.endLink(l, in.read())
	})
	wg.Go(func() {
		defer close(committed)
		if stored == nil {
			stored = in.commitAll(work, finish)
		}
		if stored != nil && work.Err() == nil {
			l.end(stored)
		}
	})
	wg.Go(func() { s.out.sendAll(work, l) })
	wg.Go(in.probeSharing)
	pings := make(chan struct{}, 1)
	wg.Go(func() { ping(l, pings) })
	s.onChange(true)

	why := s.watch(ctx, in, pings)
	beginEnd()
	s.mu.Lock()
	s.stopping, in.skipping = true, true
	s.mu.Unlock()
	sleep.Wake(in.drained)
	close(finish)
	<-committed
	if l.alive.Err() == nil && (ctx.Err() == nil || errors.Is(context.Cause(ctx), errRejoin) || s.leaveWill(l)) {
		l.disconnect()
	}
	l.end(why)
	<-read
	abandon()
	wg.Wait()
	if errors.Is(stored, log.ErrFenced) {
		why = stored
	}
	defer s.onChange(false)
	return s.detach(in, why, brief)
}

// limitEnding bounds the time that a link takes to end.
func limitEnding(ending, work context.Context, abandon func(), l *link) {
	select {
	case <-ending.Done():
	case <-l.alive.Done():
	}
	select {
	case <-work.Done():
	case <-time.After(commitGrace):
		abandon()
	}
	select {
	case <-l.alive.Done():
	case <-time.After(goodbyeGrace):
		l.end(errStopping)
	}
}

// endLink ends a link that could not be read, and tells the broker of a breach.
func (s *session) endLink(l *link, err error) {
	if breach, ok := errors.AsType[*mqtt.Error](err); ok && l.version == mqtt.V5 {
		timer := time.AfterFunc(readAfterFailure, func() { l.end(err) })
		defer timer.Stop()
		l.write((&mqtt.Disconnect{Reason: breach.Reason}).Append(nil, l.version))
	}
	l.end(err)
}

func (s *session) attach(l *link, brief bool) *inbound {
	s.mu.Lock()
	defer s.mu.Unlock()
	if seconds, ok := l.connack.Props.Uint(mqtt.SessionExpiry); ok && !s.clean &&
		time.Duration(seconds)*time.Second < s.config.SessionExpiry {
		s.warnOnce("the broker keeps a session for less than session_expiry", "expiry", time.Duration(seconds)*time.Second)
	}
	s.in, s.stopping, s.resume = newInbound(s, l), false, make(chan struct{}, 1)
	if !brief {
		s.in.announce()
	}
	s.out.attach(l)
	for _, m := range s.members {
		s.in.admit(m, false)
	}
	s.in.reconcile()
	return s.in
}

// announce logs the link. After several brief ones that waits until it is steady.
func (in *inbound) announce() {
	in.announced, in.s.logged = true, ""
	in.s.logger.Info("connected", "url", in.link.address.String(), "version", in.link.version.String())
}

func (s *session) detach(in *inbound, why error, brief bool) (expected bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	end := ending{brief: brief && !in.link.steady(), published: s.out.published}
	if len(in.asking) > 0 {
		end.asking = in.asking[slices.Min(slices.Collect(maps.Keys(in.asking)))].via
	}
	s.in, s.problem = nil, explainLoss(why, in.link.address, s.clientID, end)
	s.silence = in.silence
	in.reserved.release()
	if fault := s.out.detach(why, s.problem); fault != nil {
		s.problem, expected = errors.New(fault.Error()), true // To all others it is an outage.
	}
	s.report()
	return expected || errors.Is(why, errResume), s.problem
}

// leaveWill publishes what the will would have, and reports whether the broker
// has it. If not, hanging up without DISCONNECT makes the broker publish it.
func (s *session) leaveWill(l *link) bool {
	if s.will == nil {
		return true
	}
	will := *s.will
	// At QoS 2 an unfinished one would be stored, and go out after the next start.
	will.QoS, will.Props = min(will.QoS, 1), mqtt.Properties(nil).AddExcept(will.Props, mqtt.WillDelay)
	report := s.out.publish(l.alive, []message.Publication{will}, true)
	return report.Done == 1 && len(report.Refused) == 0
}

// ping has a goroutine of its own because a write can block.
func ping(l *link, due <-chan struct{}) {
	for {
		select {
		case <-due:
			l.write(mqtt.AppendPing(nil, mqtt.PINGREQ))
		case <-l.alive.Done():
			return
		}
	}
}

// watch keeps time for a link, and returns when it has ended or should. While
// the reader waits for a commit it hears nothing, which is not the broker's silence.
func (s *session) watch(ctx context.Context, in *inbound, pings chan struct{}) error {
	l := in.link
	interval := l.pingEvery()
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for silent := time.Duration(0); ; {
		select {
		case <-ctx.Done():
			return errStopping
		case <-l.alive.Done():
			return context.Cause(l.alive)
		case <-s.resume:
			return errResume
		case <-ticker.C:
		}
		sleep.Wake(pings)
		held := l.uploading.Swap(false) || in.stalled.Load()
		silent += interval
		if l.heard.Swap(false) || held {
			silent = 0
		}
		if silent >= max(2*interval, leastSilence) {
			in.silence = silent
			l.end(errSilent)
		} else if err := in.tick(interval, held || silent > 0); err != nil {
			l.end(err)
		}
	}
}

// tick does what is due now and then. While held, no answer can be expected.
func (in *inbound) tick(interval time.Duration, held bool) error {
	s := in.s
	s.mu.Lock()
	defer s.mu.Unlock()
	if !in.announced && in.link.steady() {
		in.announce()
	}
	in.retryRefused()
	in.forgetStaleIDs()
	s.out.expireHangUps()
	if held || s.full() {
		return nil
	}
	s.out.releaseUnanswered()
	for id, f := range s.out.window.All() {
		if !f.Value.sent && f.Value.lasts() {
			continue
		}
		f.Value.waited += interval
		if f.Value.waited < max(answerTimeout, 2*interval) {
			return nil
		}
		if r, ok := in.asking[id]; ok {
			return &unanswered{fmt.Sprintf("the subscription to %q", r.via)}
		}
		return &unanswered{"with " + f.Awaits.String()}
	}
	return nil
}
