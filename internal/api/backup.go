package api

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"

	"github.com/danielgtaylor/huma/v2"
)

// backupDir, in the data directory, holds a copy while it is being sent.
const (
	backupDir  = ".backup"
	backupType = "application/vnd.sqlite3"
)

const backupRoute = "/backup"

type backupRequest struct {
	History bool `query:"history" doc:"Includes the history of messages."`
}

func (s *Server) routeBackup(api huma.API) {
	op := operation("backup", http.MethodGet, backupRoute, "Download a consistent copy of the store")
	op.Responses = map[string]*huma.Response{"200": {Description: "An SQLite database", Content: map[string]*huma.MediaType{backupType: {}}}}
	huma.Register(api, op, func(ctx context.Context, r *backupRequest) (*huma.StreamResponse, error) {
		if !s.backingUp.TryLock() {
			return nil, huma.Error409Conflict("another backup is under way; try again when it is done")
		}
		dir := filepath.Join(s.engine.Config().DataDir, backupDir)
		finish := func() {
			_ = os.RemoveAll(dir) // the next backup tries again
			s.backingUp.Unlock()
		}
		f, size, err := s.copyStore(ctx, dir, r.History)
		if err != nil {
			finish()
			return nil, refusal(err)
		}
		return &huma.StreamResponse{Body: func(c huma.Context) {
			defer finish()
			defer f.Close()
			c.SetHeader("Content-Type", backupType)
			c.SetHeader("Content-Length", strconv.FormatInt(size, 10))
			_, _ = io.Copy(c.BodyWriter(), f) // after a failure, the client sees that the body is short
		}}, nil
	})
}

// copyStore first clears what a crash during a backup may have left.
func (s *Server) copyStore(ctx context.Context, dir string, history bool) (*os.File, int64, error) {
	path := filepath.Join(dir, "sluice.db")
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return nil, 0, err
	}
	if err := s.engine.Backup(ctx, path, history); err != nil {
		return nil, 0, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, 0, err
	}
	f, err := os.Open(path)
	return f, info.Size(), err
}
