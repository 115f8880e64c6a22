package scenario

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode/utf8"

	"sluice/internal/phrase"
	"sluice/internal/service"
	"sluice/internal/trigger"
	"sluice/internal/value"
)

// Trace is what the stages made of a message, in order.
type Trace struct {
	Lines []Line `json:"steps"`
	// More counts the lines that were left out because the trace was full.
	More int `json:"more,omitempty"`
}

// Line is one step of a Trace. That of a service has the stage "service", and the
// service's name as its step.
type Line struct {
	Trigger string `json:"trigger"`
	trigger.Step
	Filled []service.Filled `json:"filled,omitempty"`
	// After is the time since the message arrived, if any has passed.
	After string `json:"after,omitempty"`
}

func (t *running) record(s trigger.Step) { t.add(Line{Step: s}) }

func (t *running) add(l Line) {
	w := t.world
	if len(w.trace.Lines) >= w.maxLines {
		w.trace.More++
		return
	}
	l.Trigger = t.name
	l.Filled = slices.DeleteFunc(slices.Clone(l.Filled), func(f service.Filled) bool { return f.Text == service.Elided })
	if w.now > w.traced {
		l.After = time.Duration(w.now - w.traced).String()
	}
	w.trace.Lines = append(w.trace.Lines, l)
}

// write renders the trace as a table. It names the triggers if there are several.
func (t *Trace) write(w io.Writer, indent string) {
	several := slices.ContainsFunc(t.Lines, func(l Line) bool { return l.Trigger != t.Lines[0].Trigger })
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	after := ""
	for _, l := range t.Lines {
		if l.After != after {
			after = l.After
			fmt.Fprintf(table, "%s…\t%s later\n", indent, after)
		}
		label := strings.TrimSpace(l.Stage + " " + l.Name)
		if several {
			label = l.Trigger + ": " + label
		}
		fmt.Fprintf(table, "%s%s\t%s\n", indent, label, l.text())
		for _, f := range l.Filled {
			fmt.Fprintf(table, "%s  %s\t%s\n", indent, f.Key, phrase.Printable(f.Text))
		}
	}
	if t.More > 0 {
		fmt.Fprintf(table, "%s…\t%d more steps\n", indent, t.More)
	}
	_ = table.Flush() // like the Fprintf calls around it
}

func (l *Line) text() string {
	var parts []string
	if l.Value != nil {
		parts = append(parts, show(*l.Value))
	}
	if l.Pinned {
		parts = append(parts, "(pinned)")
	}
	if l.Remark != "" {
		parts = append(parts, "("+phrase.Printable(l.Remark)+")")
	}
	if l.Error != "" {
		parts = append(parts, "dead letter: "+phrase.Printable(l.Error))
	}
	return strings.Join(parts, "  ")
}

// show is v as JSON, except that bytes and binary text are readable.
func show(v value.Value) string {
	switch {
	case v.Kind() == value.KindBytes:
		return "bytes " + strconv.Quote(v.Str())
	case !utf8.ValidString(v.Str()):
		return strconv.Quote(v.Str())
	}
	return v.String()
}
