package jetstream

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"sluice/internal/storage/log"
	"sluice/internal/wire"
)

const (
	// FirstLetter is above the id of every dead letter in a node's own store, so
	// that an id names one letter, and a list can go on from the one to the other.
	FirstLetter = 1_000_000_000_000
	// duplicateWindow is how long JetStream recognizes a dead letter that is added
	// again after a crash. If no node takes over for longer, it is kept twice.
	duplicateWindow = time.Hour
	// inFlight is how many dead letters are added or removed at once.
	inFlight = 64
	// pageBytes ends a page of large dead letters early.
	pageBytes    = 8 << 20
	purgeStep    = 2000
	purgeTimeout = 30 * time.Second
)

// The last token of a letter's subject. Those with no chunks can be purged unread.
const (
	inline  = "inline"
	chunked = "chunked"
)

// letterSubject stands for all triggers if trigger is empty.
func (s *Store) letterSubject(trigger, form string) string {
	return s.subject("dead", cmp.Or(trigger, "*"), form)
}

// keep adds letters in order. Doing it again with the same nonce adds nothing.
func (s *Store) keep(ctx context.Context, nonce uint64, letters []log.Letter) error {
	var acks []jetstream.PubAckFuture
	for i := range letters {
		var h head
		if err := s.putBody(ctx, &h, s.subject("chunks", "dead"), appendLetter(nil, &letters[i])); err != nil {
			return err
		}
		subject := s.letterSubject(letters[i].Trigger, inline)
		if len(h.chunks) > 0 {
			subject = s.letterSubject(letters[i].Trigger, chunked)
		}
		ack, err := s.js.PublishAsync(subject, h.marshal(), jetstream.WithMsgID(fmt.Sprintf("%x-%d", nonce, i)))
		if err != nil {
			return err
		}
		acks = append(acks, ack)
		if len(acks) < inFlight && i < len(letters)-1 {
			continue
		}
		for _, ack := range acks {
			select {
			case <-ack.Ok():
			case err := <-ack.Err():
				return err
			}
		}
		acks = acks[:0]
	}
	return nil
}

// release removes the letters with these ids, and counts those that existed.
func (s *Store) release(ctx context.Context, common *common, ids []uint64) (int64, error) {
	var removed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(inFlight)
	for _, id := range ids {
		group.Go(func() error {
			stored, err := common.letters.GetMsg(ctx, id-FirstLetter)
			if errors.Is(err, jetstream.ErrMsgNotFound) {
				return nil
			} else if err != nil {
				return err
			}
			if err := common.letters.DeleteMsg(ctx, stored.Sequence); err != nil {
				return err
			}
			removed.Add(1)
			h, err := parseHead(stored.Data)
			for _, seq := range h.chunks {
				err = errors.Join(err, common.chunks.DeleteMsg(ctx, seq))
			}
			return err
		})
	}
	err := group.Wait()
	return removed.Load(), err
}

// Letters lists dead letters, oldest first.
func (s *Store) Letters(ctx context.Context, q log.Query) (letters []log.Letter, err error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return nil, err
	}
	if q.ID != 0 {
		q.After, q.Until = max(q.After, q.ID-1), q.ID
	}
	size := 0
	for stored, err := range scan(ctx, common.letters, s.letterSubject(q.Trigger, "*"), max(q.After, FirstLetter)-FirstLetter+1) {
		if err == nil && q.Until != 0 && FirstLetter+stored.Sequence > q.Until {
			break
		}
		h, err := headOf(stored, err)
		var body []byte
		if err == nil {
			body, err = getBody(ctx, common.chunks, h)
		}
		if err != nil {
			return nil, s.Explain(err)
		}
		r := wire.NewReader(body)
		l := readLetter(&r)
		l.ID = FirstLetter + stored.Sequence
		if (q.Service == "" || q.Service == l.Service) && l.Contains(q.Text) {
			letters, size = append(letters, l), size+len(body)
		}
		if size >= pageBytes || q.Limit > 0 && len(letters) == q.Limit {
			break
		}
	}
	return letters, nil
}

// scan gives a subject's messages from seq on. It asks for several at once, and
// for more the closer together they lie.
func scan(ctx context.Context, stream jetstream.Stream, subject string, seq uint64) iter.Seq2[*jetstream.RawStreamMsg, error] {
	return func(yield func(*jetstream.RawStreamMsg, error) bool) {
		for width := 1; ; {
			found, errs := make([]*jetstream.RawStreamMsg, width), make([]error, width)
			var asking sync.WaitGroup
			for i := range found {
				asking.Go(func() { found[i], errs[i] = stream.GetMsg(ctx, seq+uint64(i), jetstream.WithGetMsgSubject(subject)) })
			}
			asking.Wait()
			width = 0
			for i, stored := range found {
				if errs[i] == nil && stored.Sequence < seq {
					continue
				}
				if errors.Is(errs[i], jetstream.ErrMsgNotFound) || !yield(stored, errs[i]) || errs[i] != nil {
					return
				}
				seq, width = stored.Sequence+1, min(width+2, readAhead)
			}
		}
	}
}

// LastLetter is the highest id that a dead letter has had. It brings Tally up to date.
func (s *Store) LastLetter(ctx context.Context) (uint64, error) {
	common, err := s.prepare(ctx)
	if err != nil {
		return 0, err
	}
	last, err := s.count(ctx, common)
	return last, s.Explain(err)
}

// Purge removes the dead letters that q picks. Those made meanwhile stay.
func (s *Store) Purge(ctx context.Context, q log.Query) (total int64, err error) {
	common, err := s.prepare(ctx)
	if err == nil && q.Until == 0 {
		q.Until, err = s.LastLetter(ctx)
	}
	if err == nil && q.Until > FirstLetter && q == (log.Query{Trigger: q.Trigger, Until: q.Until, Limit: q.Limit}) {
		total, err = s.purgeInline(ctx, q)
	}
	for q.Limit = purgeStep; err == nil; {
		var letters []log.Letter
		if letters, err = s.Letters(ctx, q); len(letters) == 0 {
			_, failure := s.count(ctx, common)
			return total, errors.Join(err, s.Explain(failure))
		}
		ids := make([]uint64, len(letters))
		for i, l := range letters {
			ids[i], q.After = l.ID, l.ID
		}
		removed, failure := s.release(ctx, common, ids)
		total, err = total+removed, s.Explain(failure)
	}
	return total, err
}

// purgeInline is one request, made by hand because the client's drops the count.
func (s *Store) purgeInline(ctx context.Context, q log.Query) (int64, error) {
	request, err := json.Marshal(jetstream.StreamPurgeRequest{
		Subject: s.letterSubject(q.Trigger, inline), Sequence: q.Until - FirstLetter + 1,
	})
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, purgeTimeout)
	defer cancel()
	var answer struct {
		Purged int64               `json:"purged"`
		Error  *jetstream.APIError `json:"error"`
	}
	msg, err := s.conn.RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.PURGE."+s.streamName("dead"), request)
	if err == nil {
		err = json.Unmarshal(msg.Data, &answer)
	}
	if answer.Error != nil {
		err = answer.Error
	}
	return answer.Purged, s.Explain(err)
}

// Tally is at most a second old. JetStream counts messages by subject but not
// bytes, so each trigger's letters are taken to be of the average size.
func (s *Store) Tally(trigger string) log.Tally {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tallies[trigger]
}

// count renews the tallies, and gives the highest id.
func (s *Store) count(ctx context.Context, common *common) (last uint64, err error) {
	// The order of the answers must be that of the tallies.
	common.counting.Lock()
	defer common.counting.Unlock()
	info, err := common.counted.Info(ctx, jetstream.WithSubjectFilter(s.subject("dead", ">")))
	if err != nil {
		return 0, err
	}
	tallies := make(map[string]log.Tally, len(info.State.Subjects))
	for subject, n := range info.State.Subjects {
		trigger, _, _ := strings.Cut(strings.TrimPrefix(subject, s.subject("dead", "")), ".")
		count := tallies[trigger].Count + int64(n)
		tallies[trigger] = log.Tally{Count: count, Bytes: count * int64(info.State.Bytes/max(info.State.Msgs, 1))}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.tallies = tallies
	return FirstLetter + info.State.LastSeq, nil
}
