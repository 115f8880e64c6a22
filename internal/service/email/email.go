// Package email owns the service that sends each call as an e-mail, over SMTP.
package email

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	gomail "github.com/wneessen/go-mail"

	"sluice/internal/message"
)

// maxPartial bounds the calls whose recipients are remembered.
const maxPartial = 1024

// Service sends an e-mail for each call.
type Service struct {
	config *Config

	mu sync.Mutex
	// served has the recipients who already have a call that others are still waiting for, by the call's id.
	served map[string][]string
}

// New makes the service.
func New(c *Config) *Service { return &Service{config: c, served: map[string][]string{}} }

// Deliver sends the first call.
func (s *Service) Deliver(ctx context.Context, calls []message.Call) message.Report {
	m, err := s.config.compose(&calls[0])
	if err == nil {
		err = s.send(ctx, m, calls[0].ID.String())
	}
	if err != nil {
		return message.Report{Err: fmt.Errorf("SMTP %s: %w", s.config.address(), err)}
	}
	return message.Report{Done: 1}
}

// send gives m to the recipients who do not have it yet. One whom the server refuses does not keep it from the others.
func (s *Service) send(ctx context.Context, m *gomail.Msg, id string) (err error) {
	s.mu.Lock()
	served := s.served[id]
	s.mu.Unlock()
	defer func() { s.remember(id, served, err) }()

	session, err := s.config.dial(ctx)
	if err != nil {
		return err
	}
	defer session.close()
	if err := session.Mail(path(m.GetFrom()[0])); err != nil {
		return session.explain(err, sender)
	}
	var accepted []string
	// refusal is a temporary one if there is any, so that the call is tried again.
	var refusal error
	for _, to := range m.GetTo() {
		if slices.Contains(served, to.Address) || slices.Contains(accepted, to.Address) {
			continue
		}
		if err := session.Rcpt(path(to)); err == nil {
			accepted = append(accepted, to.Address)
		} else if refusal == nil || message.Sort(refusal).Severity == message.IsRejection {
			refusal = session.explain(fmt.Errorf("%s: %w", to.Address, err), recipient)
		}
	}
	if len(accepted) > 0 {
		if err := session.transmit(m); err != nil {
			return session.explain(err, content)
		}
		served = append(served, accepted...)
	}
	if refusal == nil || len(served) == 0 {
		return refusal
	}
	// Later e-mails must reach the others too, so this one may not wait for ever.
	return &message.Failure{
		Severity: max(message.Sort(refusal).Severity, message.IsFault),
		Err:      errors.New(refusal.Error() + " (the other recipients have the e-mail)"),
	}
}

// remember keeps who has a call, for as long as that may be tried again.
func (s *Service) remember(id string, served []string, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.served, id)
	if err != nil && len(served) > 0 && message.Sort(err).Severity != message.IsRejection {
		if len(s.served) >= maxPartial { // with calls that delivery has given up
			clear(s.served)
		}
		s.served[id] = served
	}
}

// Close has nothing to do, since each e-mail has its own connection.
func (*Service) Close() error { return nil }
