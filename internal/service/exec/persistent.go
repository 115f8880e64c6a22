package exec

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/value"
)

// exitWait is how long a persistent process has to exit once its input is closed.
const exitWait = 2 * time.Second

// persistent keeps one process, and starts another when that has ended.
type persistent struct {
	launcher

	mu      sync.Mutex
	process *process
}

// process is a running persistent program.
type process struct {
	stdin  io.WriteCloser
	stderr *lastBytes
	kill   context.CancelFunc
	// lines is closed at the end of the output, and readErr then says why.
	lines   chan []byte
	readErr error
	// exited is closed once the process is reaped, and exitErr then says how.
	exited  chan struct{}
	exitErr error
	stdout  *os.File
	workers sync.WaitGroup
}

func (s *persistent) Deliver(ctx context.Context, calls []message.Call) message.Report {
	s.mu.Lock()
	defer s.mu.Unlock()
	response, err := s.exchange(ctx, &calls[0])
	return s.report(ctx, &calls[0], response, err)
}

func (s *persistent) exchange(ctx context.Context, call *message.Call) ([]byte, error) {
	request, err := service.AppendJSON(nil, call.Value)
	if err != nil {
		return nil, err
	}
	if err := s.ready(ctx, call); err != nil {
		return nil, err
	}
	p := s.process
	// The process may answer before it has read all of a long line. If the
	// write fails, the end of the output says why.
	written := make(chan struct{})
	p.workers.Go(func() {
		_, _ = p.stdin.Write(append(request, '\n'))
		close(written)
	})
	var line []byte
	answered := false
	select {
	case line, answered = <-p.lines:
	case <-ctx.Done():
	}
	if !answered {
		s.stop(ctx)
		return nil, s.failure(ctx, p.silence(), p.stderr)
	}
	select {
	case <-written:
	case <-ctx.Done():
		s.stop(ctx)
		return nil, s.failure(ctx, ctx.Err(), p.stderr)
	}
	answer, err := value.ParseJSON(line)
	if err != nil {
		s.stop(ctx)
		return nil, s.failure(ctx, s.unexpectedLine("is not JSON", line), p.stderr)
	}
	if reason, _ := answer.Get("error"); !reason.IsNull() && !value.Equal(reason, value.Bool(false)) &&
		!value.Equal(reason, value.String("")) {
		return nil, s.failure(ctx, errors.New(s.config.secrets.Excerpt(reason.AppendText(nil))), p.stderr)
	}
	p.stderr.take() // it says nothing of a later call
	return line, nil
}

// ready makes sure of a process that is waiting for a call.
func (s *persistent) ready(ctx context.Context, call *message.Call) (err error) {
	if p := s.process; p != nil {
		select {
		case line, printed := <-p.lines:
			// Answers are matched to calls by their order alone.
			s.stop(ctx)
			if printed {
				return s.failure(ctx, s.unexpectedLine("answers no call", line), p.stderr)
			}
		case <-p.exited:
			s.stop(ctx)
		default:
			return nil
		}
	}
	s.process, err = s.launch(context.WithoutCancel(ctx), call)
	return err
}

func (s *persistent) unexpectedLine(what string, line []byte) error {
	return fmt.Errorf("printed %q, which %s; print one JSON line for each call, and all else to standard error",
		s.config.secrets.Excerpt(line), what)
}

// silence says why a process that was stopped gave no answer.
func (p *process) silence() error {
	switch {
	case errors.Is(p.readErr, bufio.ErrTooLong):
		return fmt.Errorf("printed a line above %d MiB; make it print less", service.MaxResponse>>20)
	case p.exitErr != nil:
		return p.exitErr
	}
	return errors.New("ended with no answer; make it print one JSON line for each call, and flush it")
}

func (s *persistent) launch(ctx context.Context, call *message.Call) (*process, error) {
	ctx, kill := context.WithCancel(ctx)
	p := &process{stderr: &lastBytes{limit: maxStderr}, kill: kill, lines: make(chan []byte), exited: make(chan struct{})}
	cmd, err := s.command(ctx, call, p.stderr)
	if err == nil {
		// Wait would close a StdoutPipe before its last lines were read.
		var theirs *os.File
		if p.stdout, theirs, err = os.Pipe(); err == nil {
			defer theirs.Close()
			cmd.Stdout = theirs
			if p.stdin, err = cmd.StdinPipe(); err == nil {
				err = start(cmd)
			}
		}
	}
	if err != nil {
		kill()
		_ = p.stdout.Close()
		return nil, err
	}
	p.workers.Go(func() {
		p.exitErr = wait(cmd)
		close(p.exited)
	})
	p.workers.Go(func() { p.read(ctx) })
	return p, nil
}

func (p *process) read(ctx context.Context) {
	defer close(p.lines)
	scanner := bufio.NewScanner(p.stdout)
	scanner.Buffer(nil, service.MaxResponse)
	for scanner.Scan() {
		select {
		case p.lines <- append([]byte(nil), scanner.Bytes()...):
		case <-ctx.Done():
			return
		}
	}
	p.readErr = scanner.Err()
}

// stop closes the input of the process, and kills it unless it exits in time.
func (s *persistent) stop(ctx context.Context) {
	p := s.process
	s.process = nil
	_ = p.stdin.Close()
	select {
	case <-p.exited:
	case <-ctx.Done():
	case <-time.After(exitWait):
	}
	p.kill()
	<-p.exited
	_ = p.stdout.Close()
	p.workers.Wait()
}

func (s *persistent) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.process != nil {
		s.stop(context.Background())
	}
	return nil
}
