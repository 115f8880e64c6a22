package webhook

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"sluice/internal/memory"
	"sluice/internal/message"
	"sluice/internal/mqtt"
	"sluice/internal/setting"
)

const (
	// tokenLife is how long a token from a file is used before the file is read again.
	tokenLife = time.Second
	// smallBody is what is read of a body of unknown length before memory is reserved.
	smallBody = 32 << 10
)

// hook is one trigger's webhook.
type hook struct {
	trigger string
	config  *Config

	mu     sync.Mutex
	digest [sha256.Size]byte
	readAt time.Time
}

// admits compares digests, so that the time taken tells nothing of the token.
func (h *hook) admits(token string) (bool, error) {
	given := sha256.Sum256([]byte(token))
	h.mu.Lock()
	defer h.mu.Unlock()
	matches := func() bool { return subtle.ConstantTimeCompare(given[:], h.digest[:]) == 1 }
	if time.Since(h.readAt) < tokenLife && matches() {
		return true, nil
	}
	want, err := h.config.Token.Read()
	if err != nil {
		return false, err
	}
	h.digest, h.readAt = sha256.Sum256([]byte(want)), time.Now()
	return matches(), nil
}

// ServeHTTP answers 202 only once the body is on disk.
func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	routes := s.routes.Load()
	h := routes.hooks[r.URL.Path]
	switch {
	case h == nil:
		refuse(w, http.StatusNotFound, "no trigger has a webhook at this path")
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, "a webhook takes only POST")
	case s.authorize(w, r, h):
		s.take(w, r, h, routes.limit)
	}
}

func (s *Server) authorize(w http.ResponseWriter, r *http.Request, h *hook) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	admitted, err := h.admits(strings.TrimSpace(token))
	switch {
	case err != nil:
		s.complaints.Do(func() { s.options.Logger.Warn("a webhook cannot read its token", "trigger", h.trigger, "error", err) })
		unavailable(w, "the webhook cannot read its token; see Sluice's log")
	case !admitted || !strings.EqualFold(scheme, "Bearer"):
		w.Header().Set("WWW-Authenticate", "Bearer")
		refuse(w, http.StatusUnauthorized, "the token is wrong or missing; send the header Authorization: Bearer TOKEN")
	default:
		return true
	}
	return false
}

func (s *Server) take(w http.ResponseWriter, r *http.Request, h *hook, limit int64) {
	body, reservation, err := s.readBody(w, r, limit)
	defer reservation.Release()
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		refuse(w, http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is above limits.message, which is %v", setting.Size(limit)))
		return
	}
	if err != nil {
		refuse(w, http.StatusBadRequest, "the body did not arrive whole; send it again")
		return
	}
	m := message.Message{Topic: h.config.Path, Payload: body, Props: properties(r.Header), QoS: 1}
	if err := s.options.Post(r.Context(), h.trigger, &m); err != nil {
		unavailable(w, err.Error())
		return
	}
	w.WriteHeader(http.StatusAccepted)
}

// readBody waits for the memory that a large body takes.
func (s *Server) readBody(w http.ResponseWriter, r *http.Request, limit int64) (body []byte, held memory.Reservation, err error) {
	size, from := r.ContentLength, http.MaxBytesReader(w, r.Body, limit)
	if size > limit {
		return nil, held, &http.MaxBytesError{Limit: limit}
	}
	if size < 0 {
		body, err = io.ReadAll(io.LimitReader(from, smallBody))
		if err != nil || len(body) < smallBody {
			return body, held, err
		}
		size = limit
	}
	// The journal's batch holds a second copy.
	held, err = s.options.Memory.Reserve(r.Context(), 2*size)
	if err != nil {
		return nil, held, err
	}
	if r.ContentLength < 0 {
		body, err = io.ReadAll(io.MultiReader(bytes.NewReader(body), from))
		return body, held, err
	}
	body = make([]byte, size)
	_, err = io.ReadFull(from, body)
	return body, held, err
}

// properties makes a user property of each header, with its name in lower case.
func properties(header http.Header) mqtt.Properties {
	names, props := make([]string, 0, 16), make(mqtt.Properties, 0, 256)
	for name := range header {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names {
		key := strings.ToLower(name)
		if isCredential(key) {
			continue
		}
		text := strings.ToValidUTF8(strings.Join(header[name], ", "), "\uFFFD")
		if len(text) > mqtt.MaxString {
			continue
		}
		props = props.AddUser(key, text)
		if key == "content-type" {
			props = props.AddText(mqtt.ContentType, text)
		}
	}
	return props
}

// isCredential reports whether a header with this lower-case name may hold a secret.
func isCredential(name string) bool {
	if strings.Contains(name, "idempotency") {
		return false
	}
	return strings.HasSuffix(name, "key") || slices.ContainsFunc(
		[]string{"auth", "cookie", "token", "secret", "passw", "credential", "jwt", "session"},
		func(word string) bool { return strings.Contains(name, word) })
}

func unavailable(w http.ResponseWriter, why string) {
	w.Header().Set("Retry-After", "1")
	http.Error(w, why, http.StatusServiceUnavailable)
}

// refuse also closes the connection, so that a stranger holds none open.
func refuse(w http.ResponseWriter, status int, why string) {
	w.Header().Set("Connection", "close")
	http.Error(w, why, status)
}
