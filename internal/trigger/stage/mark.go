package stage

import (
	"crypto/sha256"
	"slices"
	"strings"
)

// A mark names a stage in what is stored, so that it is found again after an edit has
// renumbered the stages of its kind. It is the stage's name, a zero byte, the number of stages
// of its kind, a digest of its config, and one of each of its Traits.Signs. In format 1 it is only the name.
const writtenBytes, signBytes = 4, 2

// NewMark makes the mark of a stage. written is a fingerprint of its config.
func NewMark(name string, ofKind int, written string, signs []string) string {
	sum := sha256.Sum256([]byte(written))
	mark := append(append([]byte(name), 0, byte(ofKind)), sum[:writtenBytes]...)
	for _, sign := range signs {
		sum = sha256.Sum256([]byte(sign))
		mark = append(mark, sum[:signBytes]...)
	}
	return string(mark)
}

// MarkedName is the name that a stage had when its mark was made.
func MarkedName(mark string) string {
	name, _, _ := strings.Cut(mark, "\x00")
	return name
}

// Likeness says how surely two marks are of the same stage.
type Likeness int

// Each is surer than the one before.
const (
	OtherKind Likeness = iota
	SameKind
	// SamePlace is the same name among as many stages of the kind.
	SamePlace
	SameSign
	SameConfig
)

// Liken compares the mark that a stage had with that of a present one.
func Liken(was, is string) Likeness {
	wasName, old, _ := strings.Cut(was, "\x00")
	isName, present, _ := strings.Cut(is, "\x00")
	wasKind, _, _ := strings.Cut(wasName, " ")
	isKind, _, _ := strings.Cut(isName, " ")
	const signsAt = 1 + writtenBytes
	marked := len(old) >= signsAt && len(present) >= signsAt
	switch {
	case wasKind != isKind:
		return OtherKind
	case marked && old[1:signsAt] == present[1:signsAt]:
		return SameConfig
	case marked && shareASign([]byte(old[signsAt:]), []byte(present[signsAt:])):
		return SameSign
	case wasName == isName && (!marked || old[0] == present[0]):
		return SamePlace
	}
	return SameKind
}

func shareASign(these, those []byte) bool {
	for this := range slices.Chunk(these, signBytes) {
		for that := range slices.Chunk(those, signBytes) {
			if slices.Equal(this, that) {
				return true
			}
		}
	}
	return false
}

// find gives the stage that a mark was made for, or nil if an edit has removed it.
// Of stages that are equally alike, it takes the one with the same name.
func (c *Chain) find(mark string) (found *Env) {
	best := SameKind
	for _, e := range c.Stages() {
		if like := Liken(mark, e.Mark); like > best || like == best && found != nil && e.Name == MarkedName(mark) {
			found, best = e, like
		}
	}
	return found
}
