// Package log owns the service that shows each call as a line for people to read.
package log

import (
	"context"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"
	"unicode"
	"unicode/utf8"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
)

// Config is the `log` key of a service.
type Config struct {
	setting.Place
	Text  string       `yaml:"text" doc:"What to show in place of the topic and the value, a template."`
	Limit setting.Size `yaml:"limit" default:"4KiB" doc:"The most that is shown of one call."`

	text *expression.Template
}

// Check validates c and compiles its text.
func (c *Config) Check(k *setting.Checker) {
	c.text = service.Template(c.Text, c.At("text"), expression.Text, k)
	if c.Limit <= 0 {
		k.Errorf(c.At("limit"), "a limit of 0 shows nothing; write one such as 4KiB")
	}
}

// Templates lists the text.
func (c *Config) Templates() service.Templates {
	return service.Templates{{Name: "text", Value: c.text}}
}

// Placeholders lists the expressions in the templates.
func (c *Config) Placeholders() []*expression.Program { return service.Placeholders(c.Templates()) }

// Traits keeps a write to the screen small.
func (c *Config) Traits() service.Traits { return service.Traits{Batch: 1024} }

// Prepare implements service.Kind.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	return service.Describe(c.Templates(), call, nil)
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	return New(c, env.Name, env.Stdout), nil
}

// Service writes a line for each call: the time, the service, the topic and the value.
type Service struct {
	config *Config
	name   string

	mu          sync.Mutex
	out         io.Writer
	lines, text []byte
}

// New makes the service with this name. It gives out whole lines in each Write.
func New(c *Config, name string, out io.Writer) *Service {
	return &Service{config: c, name: name, out: out}
}

// Deliver shows calls.
func (s *Service) Deliver(_ context.Context, calls []message.Call) message.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	report := message.Report{Done: len(calls)}
	s.lines = s.lines[:0]
	for i := range calls {
		if err := s.addLine(&calls[i]); err != nil {
			report.Refused = append(report.Refused, message.Refusal{Index: i, Err: err})
		}
	}
	if _, err := s.out.Write(s.lines); err != nil {
		return message.Report{Err: fmt.Errorf("%w; keep Sluice's output open, or use a file service", err)}
	}
	return report
}

func (s *Service) addLine(call *message.Call) (err error) {
	text, limit := call.Value.Data, int(s.config.Limit)
	if s.config.Text != "" {
		if s.text, err = s.config.text.Fill(s.text[:0], call); err != nil {
			return err
		}
		text = s.text
	}
	line := time.Unix(0, call.Time).AppendFormat(s.lines, "2006-01-02 15:04:05.000 ")
	line = append(append(line, s.name...), ' ')
	if s.config.Text == "" && call.Message.Topic != "" {
		line = append(appendVisible(line, []byte(call.Message.Topic), limit), ' ')
	}
	s.lines = append(appendVisible(line, text, limit), '\n')
	return nil
}

// appendVisible adds up to limit bytes of text, with escapes for all that could
// start a line, steer a terminal or reorder what is shown.
func appendVisible(dst, text []byte, limit int) []byte {
	for at := 0; at < len(text); {
		r, size := utf8.DecodeRune(text[at:])
		switch {
		case at+size > limit:
			return fmt.Appendf(dst, "… (%d bytes)", len(text))
		case r == utf8.RuneError && size == 1:
			dst = fmt.Appendf(dst, `\x%02x`, text[at])
		case unicode.IsGraphic(r):
			dst = append(dst, text[at:at+size]...)
		default:
			quoted := strconv.QuoteRune(r)
			dst = append(dst, quoted[1:len(quoted)-1]...)
		}
		at += size
	}
	return dst
}

// Close leaves the writer open.
func (s *Service) Close() error { return nil }
