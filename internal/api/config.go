package api

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/rogpeppe/go-internal/diff"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/setting"
)

const byteOrderMark = "\ufeff"

// ConfigFile is one file of the config, as it is on disk.
type ConfigFile struct {
	File   string   `json:"file"`
	Files  []string `json:"files" doc:"All the files of the running config, the main one first."`
	Text   string   `json:"text" doc:"Each literal secret is replaced by a marker of its own, <hidden-N>."`
	Broken bool     `json:"broken" doc:"Its YAML cannot be read, so markers stand for all that may be a secret."`
}

// Draft is a new text for a config file.
type Draft struct {
	Text string `json:"text" doc:"A marker that is left in place keeps its secret."`
}

// Review is what a draft would do.
type Review struct {
	OK       bool              `json:"ok" doc:"It has no error and passes its tests."`
	Problems []setting.Problem `json:"problems" nullable:"false"`
	Tests    []scenario.Result `json:"tests" nullable:"false"`
	Diff     string            `json:"diff" doc:"A unified diff from the file on disk."`
}

type fileRequest struct {
	File string `query:"file" doc:"One of the config's files. Default: the main one."`
}

type draftRequest struct {
	File    string `query:"file" doc:"One of the config's files. Default: the main one."`
	IfMatch string `header:"If-Match" required:"true" doc:"The ETag of the reading that was edited."`
	Body    Draft
}

type tagged[T any] struct {
	ETag string `header:"ETag"`
	Body T
}

// onDisk is a config file as it was read.
type onDisk struct {
	masked
	path, content, etag string
}

func (s *Server) routeConfig(api huma.API) {
	huma.Register(api, operation("get-config", http.MethodGet, "/config", "Read a config file, with its secrets hidden"),
		func(_ context.Context, r *fileRequest) (*tagged[ConfigFile], error) {
			f, err := s.readConfig(r.File)
			if err != nil {
				return nil, err
			}
			return &tagged[ConfigFile]{f.etag, ConfigFile{f.path, s.engine.Config().Files, f.text, f.broken}}, nil
		})
	huma.Register(api, operation("check-saved-config", http.MethodGet, "/config/check", "Check the config as it is on disk, and run its tests"),
		func(_ context.Context, r *fileRequest) (*body[Review], error) {
			f, err := s.readConfig(r.File)
			if err != nil {
				return nil, err
			}
			review, _ := s.review(f, f.text)
			return respond(review, nil)
		})
	check := operation("check-config", http.MethodPost, "/config/check", "Check a draft, run its tests and show its difference")
	save := operation("save-config", http.MethodPut, "/config", "Save a draft that passes its check and tests, and reload")
	check.MaxBodyBytes, save.MaxBodyBytes = 2*setting.MaxFileSize, 2*setting.MaxFileSize
	huma.Register(api, check, func(_ context.Context, r *draftRequest) (*body[Review], error) {
		f, err := s.edited(r)
		if err != nil {
			return nil, err
		}
		review, _ := s.review(f, r.Body.Text)
		return respond(review, nil)
	})
	huma.Register(api, save, func(ctx context.Context, r *draftRequest) (*tagged[Review], error) {
		return s.saveConfig(context.WithoutCancel(ctx), r)
	})
}

func (s *Server) readConfig(name string) (*onDisk, error) {
	files := s.engine.Config().Files
	f := &onDisk{path: cmp.Or(name, files[0])}
	if !slices.Contains(files, f.path) {
		return nil, huma.Error404NotFound(fmt.Sprintf("%q is not a file of the running config", name))
	}
	content, inMemory := s.host.ConfigOptions().Drafts[f.path]
	var err error
	if !inMemory {
		content, err = os.ReadFile(f.path)
	}
	if err != nil {
		return nil, refusal(err)
	}
	f.content, f.etag = string(content), s.etag(content)
	f.masked, err = s.markers.mask(f.path, plainLines(f.content))
	if err != nil {
		return nil, huma.Error409Conflict(fmt.Sprintf("%s cannot be shown: %v", f.path, err))
	}
	return f, nil
}

// etag is keyed, or it would let a reader test guesses at the hidden secrets.
func (s *Server) etag(content []byte) string {
	mac := hmac.New(sha256.New, []byte(s.token))
	mac.Write(content)
	return fmt.Sprintf(`"%x"`, mac.Sum(nil)[:16])
}

// edited reads the file that a draft was made from.
func (s *Server) edited(r *draftRequest) (*onDisk, error) {
	if !s.engine.Config().Console.Edit {
		return nil, huma.Error403Forbidden("editing is off, since a config can start programs; set console.edit: true and restart to allow it")
	}
	if s.host.ConfigOptions().Drafts != nil {
		return nil, huma.Error403Forbidden("the program around Sluice gave it this config from memory; change it in that program")
	}
	f, err := s.readConfig(r.File)
	// A proxy that compresses makes an ETag weak.
	if err == nil && strings.TrimPrefix(r.IfMatch, "W/") != f.etag {
		return nil, huma.Error412PreconditionFailed("the file has changed since it was read; copy your edit, read the file again, and redo it there")
	}
	return f, err
}

// review also gives the content that the file would have.
func (s *Server) review(f *onDisk, draft string) (r Review, content []byte) {
	draft = plainLines(draft)
	r = Review{Problems: []setting.Problem{}, Tests: []scenario.Result{}, Diff: string(diff.Diff("on disk", []byte(f.text), "draft", []byte(draft)))}
	text, lines, err := f.restore(f.path, draft)
	var cfg *config.Config
	if err == nil {
		content = f.inItsForm(text)
		o := s.host.ConfigOptions()
		drafts := map[string][]byte{}
		maps.Copy(drafts, o.Drafts)
		drafts[f.path], o.Drafts = content, drafts
		cfg, err = config.Load(s.engine.Config().Files[0], o)
	}
	if problems, ok := errors.AsType[setting.Problems](err); ok {
		r.Problems = append(r.Problems, problems...)
	} else if err != nil {
		r.Problems = append(r.Problems, setting.Problem{Pos: setting.Pos{File: f.path}, Message: err.Error()})
	} else {
		report := scenario.Run(cfg)
		r.OK, r.Problems, r.Tests = report.Failed() == 0, append(r.Problems, cfg.Warnings...), append(r.Tests, report...)
		s.variablesOf(cfg, cfg.Triggers.Names()...).inReport(report)
	}
	for i := range r.Problems {
		r.Problems[i].Message = f.conceal(r.Problems[i].Message)
		if pos := &r.Problems[i].Pos; pos.File == f.path && pos.Line < len(lines) {
			pos.Line = lines[pos.Line]
		}
	}
	return r, content
}

func (s *Server) saveConfig(ctx context.Context, r *draftRequest) (*tagged[Review], error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	f, err := s.edited(r)
	if err != nil {
		return nil, err
	}
	review, content := s.review(f, r.Body.Text)
	if !review.OK {
		return nil, huma.Error422UnprocessableEntity("the draft was not saved", review.details()...)
	}
	// The tests took time, in which an editor may have saved.
	if _, err := s.edited(r); err != nil {
		return nil, err
	}
	if err := f.write(content); err != nil {
		return nil, huma.Error409Conflict(fmt.Sprintf("the draft was not saved: %v; Sluice must be allowed to replace the file in its folder", err))
	}
	// The review has run the draft's tests, and the old config must come back whatever its tests say.
	if _, err := s.host.Reload(ctx, true); err != nil {
		undone := f.write([]byte(f.content))
		if undone == nil {
			_, undone = s.host.Reload(ctx, true)
		}
		return nil, huma.Error409Conflict(fmt.Sprintf("the draft was not saved: %v", errors.Join(err, undone)))
	}
	s.logger.Info("the config was edited in the console", "file", f.path)
	return &tagged[Review]{s.etag(content), review}, nil
}

func (r *Review) details() (details []error) {
	for _, p := range r.Problems {
		details = append(details, &huma.ErrorDetail{Location: p.Pos.String(), Message: p.Message})
	}
	for _, t := range r.Tests {
		if !t.Passed {
			details = append(details, &huma.ErrorDetail{Location: t.Failure.At, Message: t.Name + ": " + t.Failure.Message})
		}
	}
	return details
}

// write replaces the file that the path leads to, so that a link stays one.
func (f *onDisk) write(content []byte) error {
	target, err := filepath.EvalSymlinks(f.path)
	if err != nil {
		return err
	}
	info, err := os.Stat(target)
	if err != nil {
		return err
	}
	if info.Mode().Perm()&0o222 == 0 {
		return fmt.Errorf("%s is read-only", target)
	}
	return replaceFile(target, content, info)
}

// plainLines gives text the form that a browser's text field would.
func plainLines(text string) string {
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(strings.TrimPrefix(text, byteOrderMark))
}

// inItsForm gives text the line ends and the byte order mark of the file.
func (f *onDisk) inItsForm(text string) []byte {
	if strings.Contains(f.content, "\r\n") {
		text = strings.ReplaceAll(text, "\n", "\r\n")
	}
	if strings.HasPrefix(f.content, byteOrderMark) {
		text = byteOrderMark + text
	}
	return []byte(text)
}
