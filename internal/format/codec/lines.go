package codec

import (
	"iter"

	"sluice/internal/value"
)

// Lines gives what a format of lines writes a line for: each item of a list, or
// any other value itself.
func Lines(v value.Value) iter.Seq[value.Value] {
	return func(yield func(value.Value) bool) {
		if v.Kind() != value.KindList {
			yield(v)
		}
		for _, item := range v.Items() {
			if !yield(item) {
				return
			}
		}
	}
}
