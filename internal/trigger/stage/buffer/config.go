package buffer

import (
	"encoding/hex"
	"slices"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/value"
)

// Config is a trigger's `buffer`.
type Config struct {
	setting.Place
	Size      int           `yaml:"size" min:"1" doc:"Close the buffer at this many messages."`
	Wait      time.Duration `yaml:"wait" doc:"Close the buffer this long after its first message."`
	Every     time.Duration `yaml:"every" doc:"Collect in windows of this length, aligned to the clock."`
	Grace     time.Duration `yaml:"grace" doc:"Keep a window open this long after its end, for latecomers."`
	Zone      string        `yaml:"zone" default:"UTC" doc:"The time zone whose clock aligns the windows, such as Europe/Berlin."`
	By        *setting.Node `yaml:"by" doc:"An expression; there is one buffer for each of its values. Default: one in all."`
	Of        *setting.Node `yaml:"of" doc:"What is collected: an expression, or a mapping for a result per field. Default: value."`
	Forward   []string      `yaml:"forward" default:"all" choice:"all,first,last,minimum,maximum,average,sum,count" doc:"What a closed buffer gives; a list gives an object."`
	Delimiter string        `yaml:"delimiter" doc:"Join what all gives with this text, or with hex bytes as in 0x0D0A."`
	OnEdit    string        `yaml:"on_edit" default:"forward" choice:"forward,discard" doc:"What becomes of open buffers when the trigger's stages are edited."`
	Early     *Early        `yaml:"early" doc:"Send a message that matches at once, as a buffer of one."`

	by, of *expression.Program
	// fields are the programs of a mapping `of`, or else just `of`, which may be nil.
	fields []*expression.Program
	zone   *time.Location
	shape  Shape
}

// Check compiles the expressions and refuses what cannot work. timed means that
// the trigger has `time`.
func (c *Config) Check(k *setting.Checker, o expression.Options, timed bool) {
	c.checkClosing(k, timed)
	c.by = expression.Compile(c.By, o, k)
	c.of = expression.Compile(c.Of, o, k)
	c.shape = Shape{Discard: c.OnEdit == "discard"}
	c.fields = []*expression.Program{c.of}
	if c.of != nil && len(c.of.Fields()) > 0 {
		c.fields = nil
		for _, f := range c.of.Fields() {
			c.fields, c.shape.fields = append(c.fields, f.Program), append(c.shape.fields, f.Name)
		}
	}
	c.checkForward(k)
	c.checkDelimiter(k)
	kinds := make([]value.Kind, len(c.fields))
	for i, p := range c.fields {
		if p != nil {
			kinds[i], _ = p.Kind()
		} else if c.Of == nil {
			kinds[i] = o.Value
		}
		c.checkKind(k, kinds[i])
	}
	if c.Early != nil {
		c.Early.check(k, c, o, kinds)
	}
}

// Key is the compiled `by`, or nil.
func (c *Config) Key() *expression.Program { return c.by }

// Shape is what must be known to close the buffers that c opens.
func (c *Config) Shape() Shape { return c.shape }

// Programs lists the compiled expressions. Those that are not set are nil.
func (c *Config) Programs() []*expression.Program {
	if c.Early != nil {
		return []*expression.Program{c.by, c.of, c.Early.when}
	}
	return []*expression.Program{c.by, c.of}
}

func (c *Config) checkClosing(k *setting.Checker, timed bool) {
	if !c.Has("size") && !c.Has("wait") && !c.Has("every") {
		k.Errorf(c.Pos(), "this buffer would never close; give it size, wait or every")
	}
	keyed.CheckLength(k, c.Place, "wait", c.Wait, time.Millisecond)
	keyed.CheckLength(k, c.Place, "every", c.Every, time.Millisecond)
	keyed.CheckLength(k, c.Place, "grace", c.Grace, 0)
	for _, key := range []string{"grace", "zone"} {
		if c.Has(key) && !c.Has("every") {
			k.Errorf(c.At(key), "%s belongs to windows on the clock; add every, or remove %[1]s", key)
		}
	}
	if c.Grace > 0 && c.Every > 0 && !timed {
		k.Warnf(c.At("grace"), "without the trigger's `time` no message is late, so grace only delays the results; set time, or remove grace")
	}
	var err error
	if c.zone, err = value.LoadZone(c.Zone); err != nil {
		k.Errorf(c.At("zone"), "%v", err)
	}
}

func (c *Config) checkForward(k *setting.Checker) {
	if len(c.Forward) == 0 {
		k.Errorf(c.At("forward"), "forward is empty; name what the buffer gives, such as average")
	}
	c.shape.named = c.Has("forward") && c.Node().Get("forward").Kind == setting.List
	for _, name := range c.Forward {
		at := slices.Index(forwardNames(), name)
		if at < 0 {
			continue // reported when it was decoded
		}
		if c.shape.has(forward(at)) {
			k.Errorf(c.At("forward"), "forward names %s twice; remove one", name)
		}
		c.shape.add(forward(at))
	}
	if c.shape.has(all) && c.Size > MaxListed {
		k.Errorf(c.At("size"), "a buffer that forwards all holds at most %d messages; lower size", MaxListed)
	}
}

func (c *Config) checkDelimiter(k *setting.Checker) {
	if !c.Has("delimiter") {
		return
	}
	if !c.shape.has(all) {
		k.Errorf(c.At("delimiter"), "a delimiter joins what `forward: all` gives; forward all, or remove delimiter")
	}
	c.shape.joined, c.shape.delimiter = true, c.Delimiter
	if digits, ok := strings.CutPrefix(strings.ToLower(c.Delimiter), "0x"); ok {
		raw, err := hex.DecodeString(digits)
		if err != nil || len(raw) == 0 {
			k.Errorf(c.At("delimiter"), "%q starts with 0x but is not hex; write two digits for each byte, as in \"0x0D0A\"", c.Delimiter)
		}
		c.shape.delimiter = string(raw)
	} else if slices.Contains([]string{`\n`, `\r\n`, `\t`}, c.Delimiter) {
		k.Errorf(c.At("delimiter"), "this delimiter is a backslash and a letter; for the control character use double quotes, as in \"%s\", and for these very characters 0x%X", c.Delimiter, c.Delimiter)
	}
}

func (c *Config) checkKind(k *setting.Checker, kind value.Kind) {
	if f, refused := c.shape.refuses(kind); refused {
		k.Errorf(c.At("forward"), "there is no %s of %s; set the trigger's decode to number or json, or collect number(…) with `of`", f, kind)
	}
}
