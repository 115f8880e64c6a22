package broker

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"time"

	"sluice/internal/message"
	"sluice/internal/wire"
)

// Publishers wait for a full queue only while its subscriber is connected and reading.
// Any other subscriber loses its oldest unsent messages. They are deleted in the
// commit that stores the new ones.

const (
	// maxSlack is the most by which a queue is cut below its limit, so that not
	// every commit has to cut it.
	maxSlack = 4 << 20
	// maxDiskDrop is the most that one check of a full disk drops.
	maxDiskDrop    = 32 << 20
	diskCheckEvery = 500 * time.Millisecond
)

// overflow is what a session keeps to decide on dropping messages.
type overflow struct {
	// progressed is when the subscriber last took anything, or had nothing queued.
	progressed time.Time
	// acknowledged is window.oldest as of then.
	acknowledged uint64
	// added is the bytes queued since the last drop.
	added int64
	// dropped counts the messages lost since the queue was last empty.
	dropped uint64
}

// noteProgress counts acknowledgements as a sign that the subscriber is reading.
func (s *session) noteProgress() {
	if s.acknowledged != s.window.oldest {
		s.acknowledged, s.progressed = s.window.oldest, time.Now()
	}
	if s.stored == 0 {
		s.dropped = 0
	}
}

// wrote counts a write as a sign that the subscriber is reading. One that has stalled
// and owes acknowledgements has to send those first.
func (b *Broker) wrote(s *session) {
	if s.stored > 0 && (s.window.inFlight == 0 || !b.unresponsive(s)) {
		s.progressed = time.Now()
	}
}

func (b *Broker) unresponsive(s *session) bool {
	return s.owner == nil || time.Since(s.progressed) > b.config().Limits.StallTime
}

func (b *Broker) mayDrop(s *session) bool {
	return b.config().Limits.QueueFull == dropOldest && b.unresponsive(s)
}

func (b *Broker) queueFull(s *session) bool { return s.waiting() >= int64(b.config().Limits.Queue) }

func (b *Broker) holdsPublishers(s *session) bool { return b.queueFull(s) && !b.mayDrop(s) }

// checkOverflow is called as r, which adds size bytes to the queue of s, is sealed.
func (cm *committer) checkOverflow(r *round, s *session, size int64) {
	b := cm.broker
	limit := int64(b.config().Limits.Queue)
	slack := min(limit/16, maxSlack)
	s.added += size
	if s.stored > limit && s.added >= slack && b.mayDrop(s) {
		r.drop(s, limit-slack)
	}
}

// checkDisk has the next round shorten a queue if the disk is full, and the queues
// have a quarter or more of what is stored.
func (cm *committer) checkDisk() {
	b := cm.broker
	if queued := cm.queued.Load(); queued > 0 && cm.stored != nil && b.full() != nil && 4*queued >= cm.stored() {
		b.mu.Lock()
		defer b.mu.Unlock()
		b.rounds.commitNow().diskCheck = true
	}
}

// freeDisk cuts an eighth off the longest queue that nobody reads.
func (cm *committer) freeDisk(r *round) {
	b := cm.broker
	var longest *session
	for _, s := range b.sessions.byID {
		if s.stored > 0 && (longest == nil || s.stored > longest.stored) && b.mayDrop(s) {
			longest = s
		}
	}
	// A queue that is a small part of all is not what has filled the disk.
	if longest != nil && longest.stored*int64(2*len(b.sessions.byID)) >= cm.queued.Load() {
		r.drop(longest, longest.stored-min(longest.stored/8, maxDiskDrop))
	}
}

// drop deletes the oldest messages of one queue. It spares those that are in memory
// or have been sent, since packet ids follow from their places in the queue.
type drop struct {
	session *session
	// done, loaded and stored are the queue's, and sent counts the QoS 1 and 2
	// messages after batch done that have packet ids.
	done, loaded, sent uint64
	stored, target     int64

	// The commit sets what was deleted.
	messages uint64
	bytes    int64
}

// drop has the round shorten the queue of s to about target bytes.
func (r *round) drop(s *session, target int64) {
	if s.loading > 0 || s.dropping || s.ended {
		return
	}
	d := &drop{session: s, done: s.done, loaded: s.loaded, stored: s.stored, target: target}
	if s.persistent() {
		d.sent = s.window.oldest + uint64(len(s.window.awaiting)) - s.base
	}
	s.dropping, s.added = true, 0
	r.drops = append(r.drops, d)
}

func (d *drop) write(s *statements) {
	if s.err != nil {
		return
	}
	d.messages, d.bytes = 0, 0
	var (
		row         part
		first, last uint64
		numbered    uint64
		excess      = d.stored - d.target
		unsent      = d.stored
		key         = d.session.key
	)
	// The newest unsent messages stay, up to half of the target, however much was sent.
	allowance := func() int64 { return min(excess, unsent-d.target/2) - d.bytes }
	rows, err := s.tx.Query(`SELECT batch, size, picks FROM broker_queue WHERE session = ? AND batch > ? ORDER BY batch`,
		key, int64(d.done))
	err = scan(rows, err, func() error {
		all, withID := countPicks(row.picks)
		switch {
		case row.batch <= d.loaded || numbered < d.sent:
			numbered, unsent = numbered+withID, unsent-row.size
		case row.size > allowance():
			return errEnough
		default:
			first, last = cmp.Or(first, row.batch), row.batch
			d.messages, d.bytes = d.messages+all, d.bytes+row.size
		}
		return nil
	}, &row.batch, &row.size, &row.picks)
	if !errors.Is(err, errEnough) {
		s.err = err
	} else if row.size > d.target/16 {
		d.shorten(s, &row, allowance())
	}
	s.remove(`DELETE FROM broker_queue WHERE session = ? AND batch BETWEEN ? AND ? RETURNING batch, length(picks)`,
		key, int64(first), int64(last))
}

var errEnough = errors.New("no more rows are needed")

// shorten deletes up to allowance bytes of messages from the start of a stored part,
// which is larger than that.
func (d *drop) shorten(s *statements, p *part, allowance int64) {
	var data []byte
	s.err = s.tx.QueryRow(`SELECT data FROM broker_batches WHERE id = ?`, int64(p.batch)).Scan(&data)
	for picks, offset, cut := p.picks, 0, int64(0); s.err == nil && len(picks) > 0; d.messages++ {
		picked, rest := readPick(picks)
		offset += picked.distance
		size := timedSize(data[min(offset, len(data)):])
		if cut+size > allowance || len(rest) == 0 {
			// The distance of the first pick that stays counts from the blob's start.
			_, width := binary.Uvarint(picks)
			picks = append(wire.AppendUint(nil, uint64(offset)), picks[width:]...)
			s.exec(`UPDATE broker_queue SET size = size - ?, picks = ? WHERE session = ? AND batch = ?`,
				cut, picks, d.session.key, int64(p.batch))
			s.grown += int64(len(picks) - len(p.picks))
			d.bytes += cut
			return
		}
		picks, cut = rest, cut+size
	}
}

// timedSize is the size of the first message in a blob's data.
func timedSize(data []byte) int64 {
	r := wire.NewReader(data)
	r.Int()
	new(message.Message).Read(&r)
	return int64(len(data) - r.Len())
}

// countPicks counts a part's messages, and those of them that take a packet id.
func countPicks(picks []byte) (all, withID uint64) {
	for ; len(picks) > 0; all++ {
		var picked pick
		picked, picks = readPick(picks)
		if picked.flags&pickQoS > 0 {
			withID++
		}
	}
	return all, withID
}

// finishDrop is called once d is committed.
func (cm *committer) finishDrop(d *drop) {
	b := cm.broker
	s := d.session
	if s.dropped == 0 && d.messages > 0 {
		b.warn("a subscriber that is away or stalled is losing its oldest messages", "client", s.label)
	}
	s.dropping, s.stored, s.dropped = false, s.stored-d.bytes, s.dropped+d.messages
	b.counts.Dropped += d.messages
	if s.persistent() && !s.ended && d.messages > 0 {
		b.rounds.saveSoon(s)
	}
	if s.owner != nil {
		s.owner.wake()
	}
}

// lossProblem describes a subscriber that has lost messages and is still not reading.
func (b *Broker) lossProblem(s *session) string {
	if s.dropped == 0 || !b.unresponsive(s) {
		return ""
	}
	state := "is away"
	if s.owner != nil {
		state = "is not reading"
	}
	return fmt.Sprintf("client %s %s with a full queue, and %d messages for it were dropped; bring it back, "+
		"end its session with `sluice session end %d`, or raise broker.limits.queue", s.label, state, s.dropped, s.key)
}
