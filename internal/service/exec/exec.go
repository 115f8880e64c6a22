// Package exec owns the service that hands calls to a program: a process for
// each call, or one that persists.
package exec

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
)

// outputWait is how long the children of a process that has ended may keep its
// output open.
const outputWait = time.Second

// New makes the service. reply may be nil.
func New(c *Config, reply service.Reply) service.Service {
	// A variable that a message lacks must not show through from Sluice's own.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "MSG_CALL_") || strings.HasPrefix(v, "SLUICE_TOKEN=")
	})
	l := launcher{config: c, env: slices.Concat(env, c.env), reply: reply}
	if c.Persistent {
		return &persistent{launcher: l}
	}
	return &oneShot{l}
}

// launcher is what both ways of running share.
type launcher struct {
	config *Config
	env    []string
	reply  service.Reply
}

// command prepares the process for call, whose group is killed when ctx ends.
func (l *launcher) command(ctx context.Context, call *message.Call, stderr *lastBytes) (*exec.Cmd, error) {
	arguments := make([]string, len(l.config.arguments))
	for i, t := range l.config.arguments {
		text, err := t.Fill(nil, call)
		if err != nil {
			return nil, err
		}
		arguments[i] = string(text)
	}
	cmd := exec.CommandContext(ctx, l.config.program, arguments...)
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = l.config.dir, l.env, stderr, outputWait
	cmd.Cancel = func() error { return killGroup(cmd.Process) }
	ownGroup(cmd)
	return cmd, nil
}

// start sorts the failure to start: the call is to blame only for its arguments.
func start(cmd *exec.Cmd) error {
	err := cmd.Start()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, syscall.E2BIG), errors.Is(err, syscall.EINVAL):
		return message.Rejection(fmt.Errorf("%w; an argument or a property is too long or holds a NUL, so pass it on standard input", err))
	case errors.Is(err, exec.ErrNotFound):
		return fmt.Errorf("%w; install it, or write ./ before a program that is beside the config", err)
	case errors.Is(err, fs.ErrNotExist):
		return fmt.Errorf("%w; check command and dir, and that a script's #! line names a program that exists and has no Windows line end", err)
	case errors.Is(err, fs.ErrPermission):
		return fmt.Errorf("%w; make it executable for Sluice's user (chmod +x)", err)
	case errors.Is(err, syscall.ENOEXEC):
		return fmt.Errorf("%w; start a script with a line such as #!/bin/sh", err)
	}
	return err
}

// wait reaps a process. Unless it succeeded and left nothing that holds its
// output, what remains of its group is ended too.
func wait(cmd *exec.Cmd) error {
	err := cmd.Wait()
	if err != nil {
		endGroup(cmd.Process)
	}
	if cmd.ProcessState != nil && cmd.ProcessState.Success() {
		return nil
	}
	return err
}

// failure explains what went wrong with a process that had started.
func (l *launcher) failure(ctx context.Context, what error, stderr *lastBytes) error {
	if errors.Is(ctx.Err(), context.Canceled) {
		return ctx.Err() // Sluice is stopping, which is not the call's fault
	}
	if ctx.Err() != nil {
		what = errors.New("did not finish in time and was killed; mend it, or raise timeout")
	}
	if said := l.config.secrets.Excerpt(stderr.take()); said != "" {
		what = fmt.Errorf("%w; its standard error: %s", what, said)
	}
	return message.Fault(fmt.Errorf("%s: %w", l.config.Command[0], what))
}

// report hands the response of a call that succeeded to the reply.
func (l *launcher) report(ctx context.Context, call *message.Call, response []byte, err error) message.Report {
	if err == nil && l.reply != nil {
		err = l.reply(ctx, call, response)
	}
	if err != nil {
		return message.Report{Err: err}
	}
	return message.Report{Done: 1}
}

// oneShot runs a process for each call.
type oneShot struct{ launcher }

func (s *oneShot) Deliver(ctx context.Context, calls []message.Call) message.Report {
	response, err := s.run(ctx, &calls[0])
	return s.report(ctx, &calls[0], response, err)
}

func (s *oneShot) run(ctx context.Context, call *message.Call) ([]byte, error) {
	stdout, stderr := &lastBytes{limit: service.MaxResponse}, &lastBytes{limit: maxStderr}
	cmd, err := s.command(ctx, call, stderr)
	if err != nil {
		return nil, err
	}
	payload, err := s.config.Payload(call)
	if err != nil {
		return nil, err
	}
	cmd.Stdin = bytes.NewReader(payload)
	if s.reply != nil {
		cmd.Stdout = stdout
	}
	cmd.Env = slices.Concat(cmd.Env, expression.CallVariables(&call.Message),
		[]string{"SLUICE_ID=" + call.ID.String(), "SLUICE_TOPIC=" + call.Message.Topic})
	if err := start(cmd); err != nil {
		return nil, err
	}
	if err := wait(cmd); err != nil {
		return nil, s.failure(ctx, err, stderr)
	}
	if stdout.overflowed() {
		return nil, message.Rejection(fmt.Errorf(
			"%s succeeded, but its output is above %d MiB, the most for a reply; make it print less", s.config.Command[0], service.MaxResponse>>20))
	}
	return stdout.take(), nil
}

func (s *oneShot) Close() error { return nil }
