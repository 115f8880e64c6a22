package trigger

import (
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
	"sluice/internal/trigger/stage/buffer"
	"sluice/internal/trigger/stage/dedupe"
	"sluice/internal/trigger/stage/watch"
	"sluice/internal/wire"
)

// wholeState1 starts a whole state of format 1.
const wholeState1 = 1

// restore1 reads the rest of a state of format 1, which had one place each for a dedupe,
// a buffer and a watch. The next AppendState replaces it with one of the present format,
// in one commit, so a crash leaves the one or the other.
func (l *Logic) restore1(r *wire.Reader, kind byte) error {
	l.chain.Now.Resumed = l.chain.Now.Listening - stage.Lull
	if kind == wholeState1 {
		l.readHeading1(r)
	} else if !l.stored.stale {
		return wire.ErrDamaged
	}
	for _, p := range l.stored.parts {
		if w, ok := p.state.(*watch.Stage); ok {
			w.Read1(r)
		} else if p.state != nil {
			p.state.Read(r, false)
		}
	}
	return r.Err()
}

func (l *Logic) readHeading1(r *wire.Reader) {
	var labels []label
	for _, name := range []string{"dedupe", "buffer", "watch"} {
		identity := r.String()
		if identity == "" {
			continue
		}
		was := label{mark: name, identity: digest(identity)}
		for _, p := range l.parts {
			if name == "buffer" && stage.MarkedName(p.mark) == name && identity == l.config.bufferIdentity1() {
				was.identity = p.identity
			}
		}
		labels = append(labels, was)
	}
	l.assign(labels, nil)
	l.stored.current, l.stored.stale = false, true
	// The parts have no lengths, so one that nothing takes must be read all the same.
	for i := range l.stored.parts {
		switch p := &l.stored.parts[i]; {
		case p.kind() == "buffer":
			p.state.(*buffer.Stage).ReadShape1(r)
		case p.state != nil:
		case p.kind() == "dedupe":
			p.state = new(dedupe.Config).New(l.chain.Removed(p.mark, nil, nil)).(stage.Stateful)
		default:
			p.state = new(watch.Config).New(l.chain.Removed(p.mark, nil, nil)).(stage.Stateful)
		}
	}
}

// bufferIdentity1 is what format 1 stored to tell whether any stage was edited.
func (c *Config) bufferIdentity1() string {
	identity := c.DecodingFingerprint() + c.Decimal
	for _, kind := range []string{"each", "time", "where", "dedupe", "buffer", "watch", "map"} {
		var written *setting.Node
		for _, s := range c.stages {
			if s.Name == kind {
				written = s.written
			}
		}
		identity += " " + written.Fingerprint()
	}
	return identity
}
