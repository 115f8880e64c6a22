package delivery

import (
	"context"

	"sluice/internal/input/event"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/storage/log"
)

// Announcer appends e to l and journals events for their triggers, all in one commit.
type Announcer func(ctx context.Context, events []message.Message, l log.Log, e log.Entry) error

// replyKey finds, in the context of a try, where its reply's event goes.
type replyKey struct{}

// Replied keeps the response to the call that ctx is a try
// of, whose event is then committed with the call's completion.
func (s *Service) Replied(ctx context.Context, call *message.Call, response []byte) {
	if kept, ok := ctx.Value(replyKey{}).(*message.Message); ok {
		name := event.Element{Kind: event.Services, Name: s.name}.Event(event.Replied)
		*kept = name.Message(&event.Reply{Call: call, Response: response, ContentType: service.ContentType(ctx)})
		kept.Inherit(call.Cause())
	}
}

// try hands calls to the service once. reply is the event of the first call's
// response, if it was delivered and a trigger listens.
func (r *round) try(waiting context.Context, calls []message.Call) (report message.Report, reply *message.Message) {
	if r.service.Announce == nil {
		return r.service.try(waiting, r.trying, calls), nil
	}
	reply = new(message.Message)
	report = r.service.try(waiting, context.WithValue(r.trying, replyKey{}, reply), calls)
	if report.Done == 0 || reply.Topic == "" {
		return report, nil
	}
	return report, reply
}

// keepReply adds an event, if any, to the next commit. The caller holds mu.
func (d *Delivery) keepReply(reply *message.Message) {
	if reply != nil && !d.Again {
		d.replies = append(d.replies, *reply)
		d.uncommittedBytes += len(reply.Payload)
	}
}

// announcing is a log whose appends also journal events.
type announcing struct {
	log.Log
	announce Announcer
	events   []message.Message
}

func (a announcing) Append(ctx context.Context, e log.Entry) error {
	return a.announce(ctx, a.events, a.Log, e)
}
