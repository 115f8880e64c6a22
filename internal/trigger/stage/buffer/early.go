package buffer

import (
	"bytes"
	"fmt"
	"regexp"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// Early says which messages do not wait in a buffer.
type Early struct {
	setting.Place
	Any    []Condition   `yaml:"any" doc:"Conditions on what is collected; one match is enough."`
	When   *setting.Node `yaml:"when" doc:"An expression or a chain; a message for which it is true matches."`
	Nth    int           `yaml:"nth" default:"1" min:"1" doc:"Check when only on every Nth message of a buffer."`
	Others string        `yaml:"others" default:"forward" choice:"forward,discard" doc:"What becomes of the messages already collected."`

	when *expression.Program
}

// Condition is an item of `any`. If it has several keys, all must hold.
type Condition struct {
	setting.Place
	Equals      *setting.Node `yaml:"equals" doc:"Matches this value."`
	NotEquals   *setting.Node `yaml:"not_equals" doc:"Matches any other value, but not null."`
	Less        *setting.Node `yaml:"less" doc:"Matches what is below this."`
	AtMost      *setting.Node `yaml:"at_most" doc:"Matches this and what is below it."`
	Greater     *setting.Node `yaml:"greater" doc:"Matches what is above this."`
	AtLeast     *setting.Node `yaml:"at_least" doc:"Matches this and what is above it."`
	Contains    string        `yaml:"contains" doc:"Matches text that holds this."`
	NotContains string        `yaml:"not_contains" doc:"Matches text that does not hold this."`
	StartsWith  string        `yaml:"starts_with" doc:"Matches text that starts with this."`
	EndsWith    string        `yaml:"ends_with" doc:"Matches text that ends with this."`
	Matches     string        `yaml:"matches" doc:"Matches text in which this regular expression is found."`

	comparisons []comparison
	searches    []func(text []byte) bool
}

type comparison func(value.Value) (bool, error)

func (e *Early) check(k *setting.Checker, buffer *Config, at *stage.Place, kinds []value.Kind) {
	e.when = at.Compile(k, e.When, expression.Condition)
	if buffer.Size == 1 {
		k.Errorf(e.Pos(), "with size: 1 every message goes out at once, so early does nothing; raise size, or remove early")
	}
	if len(e.Any) == 0 && e.When == nil {
		k.Errorf(e.Pos(), "early matches nothing; give it any or when")
	}
	if e.Has("nth") && e.When == nil {
		k.Errorf(e.At("nth"), "nth says how often `when` is checked; add when, or remove nth")
	}
	if buffer.Size > 0 && e.Nth > buffer.Size {
		k.Errorf(e.At("nth"), "the buffer closes at %d messages, so when would never be checked; lower nth", buffer.Size)
	}
	for i := range e.Any {
		e.Any[i].check(k, len(kinds) == 1 && kinds[0].IsText())
	}
}

// matches says whether the message in scope goes out at once. It would be the
// nth of its buffer, and collected has one value for each field.
func (e *Early) matches(scope *expression.Scope, collected []value.Value, nth int, scratch *[]byte) (bool, error) {
	for i := range e.Any {
		for _, v := range collected {
			match, err := e.Any[i].matches(v, scratch)
			// Among several fields, a condition is meant for those that it fits.
			if err != nil && len(collected) == 1 {
				return false, fmt.Errorf("early.any: %w", err)
			}
			if match {
				return true, nil
			}
		}
	}
	if e.when == nil || nth%e.Nth != 0 {
		return false, nil
	}
	match, err := e.when.Test(scope)
	if err != nil {
		return false, fmt.Errorf("early.when: %w", err)
	}
	return match, nil
}

func (c *Condition) check(k *setting.Checker, ofText bool) {
	c.comparisons, c.searches = nil, nil
	k.CheckText(c.Equals)
	k.CheckText(c.NotEquals)
	c.equality(c.Equals, true)
	c.equality(c.NotEquals, false)
	c.order(k, c.Less, ofText, func(order int) bool { return order < 0 })
	c.order(k, c.AtMost, ofText, func(order int) bool { return order <= 0 })
	c.order(k, c.Greater, ofText, func(order int) bool { return order > 0 })
	c.order(k, c.AtLeast, ofText, func(order int) bool { return order >= 0 })
	c.search(k, "contains", c.Contains, bytes.Contains)
	c.search(k, "not_contains", c.NotContains, func(text, part []byte) bool { return !bytes.Contains(text, part) })
	c.search(k, "starts_with", c.StartsWith, bytes.HasPrefix)
	c.search(k, "ends_with", c.EndsWith, bytes.HasSuffix)
	pattern, err := regexp.Compile(c.Matches)
	if err != nil {
		k.Errorf(c.At("matches"), "%v; see https://golang.org/s/re2syntax", err)
	}
	c.search(k, "matches", c.Matches, func(text, _ []byte) bool { return pattern.Match(text) })
	if len(c.comparisons)+len(c.searches) == 0 {
		k.Errorf(c.Pos(), "this condition is empty; write one such as {greater: 90}")
	}
}

func (c *Condition) equality(node *setting.Node, want bool) {
	if node == nil {
		return
	}
	operand := expression.Literal(node)
	c.comparisons = append(c.comparisons, func(v value.Value) (bool, error) {
		switch {
		case v.IsNull():
			return want && operand.IsNull(), nil
		case v.Kind().IsText() && node.Kind == setting.Scalar:
			// `equals: 0` and `equals: true` also match a payload that is that text.
			return (v.Str() == node.Text) == want, nil
		}
		return value.Equal(v, operand) == want, nil
	})
}

func (c *Condition) order(k *setting.Checker, node *setting.Node, ofText bool, holds func(int) bool) {
	if node == nil {
		return
	}
	operand := expression.Literal(node)
	switch {
	case operand.IsNumber() && ofText:
		k.Errorf(node.Pos, "the buffer collects text, which cannot be compared with a number; set the trigger's decode to number, or collect number(…) with `of`")
	case !operand.IsNumber() && !operand.Kind().IsText():
		k.Errorf(node.Pos, "nothing is above or below %s; write a number", operand.Kind())
	}
	c.comparisons = append(c.comparisons, func(v value.Value) (bool, error) {
		if v.IsNull() {
			return false, nil
		}
		order, err := value.Compare(v, operand)
		return err == nil && holds(order), err
	})
}

func (c *Condition) search(k *setting.Checker, key, operand string, found func(text, part []byte) bool) {
	if !c.Has(key) {
		return
	}
	if operand == "" {
		k.Errorf(c.At(key), "%s is empty; write the text to look for", key)
	}
	part := []byte(operand)
	c.searches = append(c.searches, func(text []byte) bool { return found(text, part) })
}

func (c *Condition) matches(v value.Value, scratch *[]byte) (bool, error) {
	for _, compare := range c.comparisons {
		if match, err := compare(v); !match {
			return false, err
		}
	}
	if len(c.searches) == 0 {
		return true, nil
	}
	*scratch, _ = v.AppendDatum((*scratch)[:0])
	for _, search := range c.searches {
		if v.IsNull() || !search(*scratch) {
			return false, nil
		}
	}
	return true, nil
}
