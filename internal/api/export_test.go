package api

import "time"

// SessionLife is for tests of expiry.
const SessionLife = sessionLife

// PassTime makes every link and session older.
func (s *Server) PassTime(d time.Duration) {
	for _, ps := range []*passes{s.links, s.sessions} {
		ps.mu.Lock()
		for key, p := range ps.bySecret {
			p.expires = p.expires.Add(-d)
			ps.bySecret[key] = p
		}
		ps.mu.Unlock()
	}
}
