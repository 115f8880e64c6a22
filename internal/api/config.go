package api

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/setting"
)

const byteOrderMark = "\ufeff"

// ConfigFile is one file of the config, as it is on disk.
type ConfigFile struct {
	File    string   `json:"file"`
	Files   []string `json:"files" doc:"All the files of the running config, the main one first, and those that it now includes."`
	Text    string   `json:"text" doc:"Each literal secret is replaced by a marker of its own, <hidden-N>."`
	Broken  bool     `json:"broken" doc:"Its YAML cannot be read, so markers stand for all that may be a secret."`
	Deleted bool     `json:"deleted,omitempty" doc:"It is no longer on disk. The text is what runs, and saving it makes the file again."`
}

// Draft is a new text for a config file.
type Draft struct {
	Text     string       `json:"text" doc:"A marker that is left in place keeps its secret."`
	Others   []OtherDraft `json:"others,omitempty" doc:"Drafts of other files, which are checked and saved with this one."`
	Reviewed string       `json:"reviewed,omitempty" doc:"The version of the review that was confirmed. A save needs it if a file with no draft differs from what runs."`
}

// OtherDraft is a new text for another file of the config.
type OtherDraft struct {
	File string `json:"file"`
	Text string `json:"text"`
	ETag string `json:"etag" doc:"That of the reading that was edited."`
}

// Change is the difference between a file as it runs and as it would run.
type Change struct {
	File   string `json:"file"`
	Diff   string `json:"diff" doc:"A unified diff."`
	OnDisk bool   `json:"on_disk,omitempty" doc:"Some of it is on disk already, and was not made by a draft."`
}

// Review is what a draft would do.
type Review struct {
	OK       bool              `json:"ok" doc:"It has no error and passes its tests."`
	Problems []setting.Problem `json:"problems" nullable:"false"`
	Tests    []scenario.Result `json:"tests" nullable:"false"`
	Diff     string            `json:"diff" doc:"A unified diff from the file on disk."`
	Changes  []Change          `json:"changes,omitempty" doc:"All that would go live, if the config is valid."`
	Version  string            `json:"version,omitempty" doc:"Stands for the content of all the files."`
}

type fileRequest struct {
	Trigger string `query:"trigger" doc:"In place of file: the one that has this trigger."`
	File    string `query:"file" doc:"One of the config's files. Default: the main one."`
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
	deleted             bool
}

func (s *Server) routeConfig(api huma.API) {
	huma.Register(api, operation("get-config", http.MethodGet, "/config", "Read a config file, with its secrets hidden"),
		func(_ context.Context, r *fileRequest) (*tagged[ConfigFile], error) {
			if t, ok := s.engine.Config().Triggers.Get(r.Trigger); ok {
				r.File = t.Pos().File
			}
			f, err := s.readConfig(r.File)
			if err != nil {
				return nil, err
			}
			return &tagged[ConfigFile]{f.etag, ConfigFile{f.path, s.configFiles(), f.text, f.broken, f.deleted}}, nil
		})
	huma.Register(api, operation("check-saved-config", http.MethodGet, "/config/check",
		"Check the config as it is on disk, and run its tests"),
		func(_ context.Context, r *fileRequest) (*body[Review], error) {
			if _, err := s.readConfig(r.File); err != nil {
				return nil, err
			}
			review := s.review(nil)
			return respond(review, nil)
		})
	check := operation("check-config", http.MethodPost, "/config/check", "Check a draft, run its tests and show its difference")
	save := operation("save-config", http.MethodPut, "/config", "Save a draft that passes its check and tests, and reload")
	check.MaxBodyBytes, save.MaxBodyBytes = 2*setting.MaxFileSize, 2*setting.MaxFileSize
	huma.Register(api, check, func(_ context.Context, r *draftRequest) (*body[Review], error) {
		edits, err := s.edits(r.File, r.IfMatch, r.Body)
		if err != nil {
			return nil, err
		}
		review := s.review(edits)
		return respond(review, nil)
	})
	huma.Register(api, save, func(ctx context.Context, r *draftRequest) (*tagged[Review], error) {
		return s.saveConfig(context.WithoutCancel(ctx), r)
	})
	compare := operation("diff-draft", http.MethodPost, "/config/diff", "Compare the running config with a draft, on recorded messages")
	compare.MaxBodyBytes = check.MaxBodyBytes
	huma.Register(api, compare, s.diffDraft)
	s.routeCompose(api)
}

// configFiles lists the files that may be read and edited. One that does not run yet must be
// named as YAML, since a wide glob may also match a file of secrets.
func (s *Server) configFiles() []string {
	files := slices.Clone(s.engine.Config().Files)
	for _, file := range config.Included(files[0], s.host.ConfigOptions()) {
		if !slices.Contains(files, file) && file != filepath.Clean(files[0]) && slices.Contains([]string{".yaml", ".yml"}, filepath.Ext(file)) {
			files = append(files, file)
		}
	}
	return files
}

func (s *Server) readConfig(name string) (*onDisk, error) {
	files := s.engine.Config().Files
	f := &onDisk{path: cmp.Or(name, files[0])}
	if !slices.Contains(files, f.path) && !slices.Contains(s.configFiles(), f.path) {
		return nil, huma.Error404NotFound(fmt.Sprintf("%q is not a file of the running config", name))
	}
	content, inMemory := s.host.ConfigOptions().Drafts[f.path]
	var err error
	if !inMemory {
		content, err = os.ReadFile(f.path)
	}
	f.etag, f.deleted = s.etag(content), errors.Is(err, fs.ErrNotExist)
	if f.deleted {
		content, f.etag = s.engine.Config().Sources[f.path], `"deleted"`
	} else if err != nil {
		return nil, huma.Error409Conflict(fmt.Sprintf("%v; Sluice must be allowed to read the file", err))
	}
	f.content = string(content)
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
	if f.deleted {
		return replaceFile(f.path, content, nil)
	}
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
