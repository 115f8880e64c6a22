package api

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/rogpeppe/go-internal/diff"

	"sluice/internal/config"
	"sluice/internal/scenario"
	"sluice/internal/setting"
	"sluice/internal/storage/history"
)

// edit is a draft with the file that it was made from.
type edit struct {
	*onDisk
	draft string
	// result is the content that the file would have, and lines gives the draft's line for each of its lines.
	result []byte
	lines  []int
}

// edits reads the files that drafts were made from. The named one comes first.
func (s *Server) edits(file, etag string, d Draft) (edits []*edit, err error) {
	if !s.engine.Config().Console.Edit {
		return nil, huma.Error403Forbidden("editing is off, since a config can start programs; set console.edit: true and restart to allow it")
	}
	if s.host.ConfigOptions().Drafts != nil {
		return nil, huma.Error403Forbidden("the program around Sluice gave it this config from memory; change it in that program")
	}
	for _, one := range append([]OtherDraft{{file, d.Text, etag}}, d.Others...) {
		f, err := s.readConfig(one.File)
		switch {
		case err != nil:
			return nil, err
		case strings.TrimPrefix(one.ETag, "W/") != f.etag: // a proxy that compresses makes an ETag weak
			return nil, huma.Error412PreconditionFailed(f.path + " has changed since it was read; read it again, and bring your edit up to date")
		case slices.ContainsFunc(edits, func(e *edit) bool { return e.path == f.path }):
			return nil, huma.Error422UnprocessableEntity(f.path + " has two drafts; send one")
		}
		edits = append(edits, &edit{onDisk: f, draft: plainLines(one.Text)})
	}
	return edits, nil
}

// load checks the config with the edits in place. It gives either the config and its warnings, or what is wrong.
func (s *Server) load(edits []*edit) (cfg *config.Config, problems []setting.Problem) {
	main, o := s.engine.Config().Files[0], s.host.ConfigOptions()
	drafts := map[string][]byte{}
	maps.Copy(drafts, o.Drafts)
	o.Drafts = drafts
	var unrestored []setting.Problem
	for _, e := range edits {
		text, lines, err := e.restore(e.path, e.draft)
		if err != nil {
			text, unrestored = e.draft, append(unrestored, problemsIn(err, e.path)...)
		}
		e.result, e.lines = e.inItsForm(text), lines
		drafts[e.path] = e.result
	}
	cfg, err := config.Load(main, o)
	if err != nil {
		problems = problemsIn(err, main)
	} else if p := s.engine.NeedsRestart(cfg); p != nil {
		cfg, problems = nil, append(problems, *p)
	} else {
		problems = append([]setting.Problem{}, cfg.Warnings...)
	}
	for _, e := range edits {
		for i := range problems {
			p := &problems[i]
			p.Message = e.conceal(p.Message)
			if p.Pos.File == e.path && p.Pos.Line < len(e.lines) {
				p.Pos.Line = e.lines[p.Pos.Line]
			}
		}
	}
	if len(unrestored) == 0 {
		return cfg, problems
	}
	// A marker is often out of place only because of another mistake, so that comes first. What is said
	// of a marker in place of its secret is left out.
	problems = slices.DeleteFunc(problems, func(p setting.Problem) bool {
		return slices.Contains(unrestored, p) || slices.ContainsFunc(edits, func(e *edit) bool { return e.lines == nil && e.markerAt(p.Pos) })
	})
	return nil, append(problems, unrestored...)
}

// markerAt reports whether a marker starts at a position in the draft.
func (e *edit) markerAt(pos setting.Pos) bool {
	lines := strings.Split(e.draft, "\n")
	if pos.File != e.path || pos.Line < 1 || pos.Line > len(lines) {
		return false
	}
	line := []rune(lines[pos.Line-1])
	return strings.HasPrefix(string(line[min(max(pos.Col-1, 0), len(line)):]), "<hidden-")
}

func problemsIn(err error, file string) []setting.Problem {
	if problems, ok := errors.AsType[setting.Problems](err); ok {
		return problems
	}
	return []setting.Problem{{Pos: setting.Pos{File: file}, Message: err.Error()}}
}

// review checks and tests the config with the edits in place.
func (s *Server) review(edits []*edit) Review {
	cfg, problems := s.load(edits)
	r := Review{Problems: problems, Tests: []scenario.Result{}}
	if len(edits) > 0 {
		r.Diff = string(diff.Diff("on disk", []byte(edits[0].text), "draft", []byte(edits[0].draft)))
	}
	if cfg == nil {
		return r
	}
	report := scenario.Run(cfg)
	s.variablesOf(cfg, cfg.Triggers.Names()...).inReport(report)
	r.OK, r.Tests, r.Changes, r.Version = report.Failed() == 0, append(r.Tests, report...), s.changes(cfg, edits), s.versionOf(cfg)
	return r
}

// changes compares the files of cfg with those that run.
func (s *Server) changes(cfg *config.Config, edits []*edit) (changes []Change) {
	running := s.engine.Config()
	gone := slices.DeleteFunc(slices.Clone(running.Files), func(file string) bool { return slices.Contains(cfg.Files, file) })
	for _, file := range slices.Concat(cfg.Files, gone) {
		before, after := running.Sources[file], cfg.Sources[file]
		if bytes.Equal(before, after) {
			continue
		}
		i := slices.IndexFunc(edits, func(e *edit) bool { return e.path == file })
		change := Change{File: file, OnDisk: i < 0 || edits[i].content != string(before)}
		was, wasErr := s.markers.mask(file, plainLines(string(before)))
		is, isErr := s.markers.mask(file, plainLines(string(after)))
		if wasErr == nil && isErr == nil { // else the file is named, but cannot be shown
			change.Diff = string(diff.Diff("running", []byte(was.text), "new", []byte(is.text)))
		}
		changes = append(changes, change)
	}
	return changes
}

func (s *Server) versionOf(cfg *config.Config) string {
	var all []byte
	for _, file := range cfg.Files {
		all = fmt.Appendf(all, "%q %s\n", file, s.etag(cfg.Sources[file]))
	}
	return strings.Trim(s.etag(all), `"`)
}

func (s *Server) diffDraft(ctx context.Context, r *draftRequest) (*body[[]Diff], error) {
	edits, err := s.edits(r.File, r.IfMatch, r.Body)
	if err != nil {
		return nil, err
	}
	cfg, problems := s.load(edits)
	if cfg == nil {
		return nil, huma.Error422UnprocessableEntity("the draft has mistakes", (&Review{Problems: problems}).details()...)
	}
	return respond(s.diff(ctx, cfg, "", history.Span{Until: math.MaxInt64}))
}

func (s *Server) saveConfig(ctx context.Context, r *draftRequest) (*tagged[Review], error) {
	s.saving.Lock()
	defer s.saving.Unlock()
	edits, err := s.edits(r.File, r.IfMatch, r.Body)
	if err != nil {
		return nil, err
	}
	review := s.review(edits)
	if !review.OK {
		return nil, huma.Error422UnprocessableEntity("the draft was not saved", review.details()...)
	}
	if err := review.confirmed(r.Body.Reviewed, edits); err != nil {
		return nil, err
	}
	// The tests took time, in which an editor may have saved.
	if _, err := s.edits(r.File, r.IfMatch, r.Body); err != nil {
		return nil, err
	}
	if cfg, _ := s.load(edits); cfg == nil || s.versionOf(cfg) != review.Version {
		return nil, huma.Error409Conflict(changedSinceReview)
	}
	for i, e := range edits {
		if err := e.write(e.result); err != nil {
			const text = "the draft was not saved: %v; Sluice must be allowed to replace the file in its folder"
			return nil, huma.Error409Conflict(fmt.Sprintf(text, errors.Join(err, undo(edits[:i]))))
		}
	}
	// The review has run the draft's tests, and the old config must come back whatever its tests say.
	running := s.engine.Config()
	if _, err := s.host.Reload(ctx, true); err != nil {
		undone := undo(edits)
		// Changes that others have left on disk must not go live by this.
		if cfg, _ := s.load(nil); cfg != nil && s.versionOf(cfg) == s.versionOf(running) {
			_, undone = s.host.Reload(ctx, true)
		}
		return nil, huma.Error409Conflict(fmt.Sprintf("the draft was not saved: %v", errors.Join(err, undone)))
	}
	for _, e := range edits {
		s.logger.Info("the config was edited in the console", "file", e.path)
	}
	return &tagged[Review]{s.etag(edits[0].result), review}, nil
}

const changedSinceReview = "the draft was not saved, since a file of the config has changed after the review; review it again"

// confirmed refuses a save that would put something live which its sender has not seen.
func (r *Review) confirmed(version string, edits []*edit) error {
	if version == r.Version {
		return nil
	}
	if version != "" {
		return huma.Error409Conflict(changedSinceReview)
	}
	for _, c := range r.Changes {
		if !slices.ContainsFunc(edits, func(e *edit) bool { return e.path == c.File }) {
			return huma.Error409Conflict("the draft was not saved, since a change to " + c.File +
				" would go live with it; check the draft, and send that review's version as reviewed")
		}
	}
	return nil
}

// undo puts the files back as they were.
func undo(edits []*edit) (err error) {
	for _, e := range edits {
		if e.deleted {
			err = errors.Join(err, os.Remove(e.path))
		} else {
			err = errors.Join(err, e.write([]byte(e.content)))
		}
	}
	return err
}
