package buffer

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice/internal/expression"
	"sluice/internal/schedule"
	"sluice/internal/setting"
	"sluice/internal/trigger/keyed"
	"sluice/internal/trigger/stage"
	"sluice/internal/value"
)

// Config is a `buffer` stage.
type Config struct {
	setting.Place
	Size      int           `yaml:"size" min:"1" doc:"Close the buffer at this many messages."`
	Wait      time.Duration `yaml:"wait" doc:"Close the buffer this long after its first message."`
	Every     time.Duration `yaml:"every" doc:"Collect in windows of this length, aligned to the clock."`
	Cron      string        `yaml:"cron" doc:"Collect in windows that are cut at these times, as in \"0 6,14,22 * * *\"."`
	Zone      string        `yaml:"zone" default:"UTC" doc:"The time zone whose clock aligns the windows, such as Europe/Berlin."`
	Grace     time.Duration `yaml:"grace" doc:"Keep a window open this long after its end, for messages that are late or out of order."`
	Amend     time.Duration `yaml:"amend" doc:"How far before a key's latest message its windows can still be amended. Default: its last 16 windows, and at least hold."`
	By        *setting.Node `yaml:"by" doc:"An expression; there is one buffer for each of its values. Default: one in all."`
	Of        *setting.Node `yaml:"of" doc:"What is collected: an expression, or a mapping for a result per field. Default: value."`
	Forward   Forward       `yaml:"forward" default:"all" doc:"What a closed buffer gives. A list gives an object, and a mapping says it for each field of the mapping in of."`
	Hold      time.Duration `yaml:"hold" default:"1d" doc:"For durations and weighted, the longest that a value lasts."`
	Wrap      *setting.Node `yaml:"wrap" doc:"For increase, the number at which the counter wraps to 0, such as 65536."`
	Delimiter string        `yaml:"delimiter" doc:"Join what all gives with this text, or with hex bytes as in 0x0D0A."`
	OnEdit    string        `yaml:"on_edit" default:"forward" choice:"forward,discard" doc:"What becomes of the open buffers that an edit ends."`
	Early     *Early        `yaml:"early" doc:"Send a message that matches at once, as a buffer of one."`

	by, of *expression.Program
	// fields are the programs of a mapping `of`, or else just `of`, which may be nil.
	fields []*expression.Program
	cuts   cuts
	shape  shape
	// delay is how long earlier stages may hold a message back.
	delay int64
}

// Forward is a word, a list of words, or a mapping from fields to either.
type Forward struct{ node *setting.Node }

// Decode implements setting.Decoder.
func (f *Forward) Decode(n *setting.Node, _ *setting.Checker) { f.node = n }

// Words implements setting.Worded.
func (*Forward) Words() []string { return forwardNames() }

// Check implements stage.Config.
func (c *Config) Check(k *setting.Checker, at *stage.Place) stage.Traits {
	c.shape = shape{discard: c.OnEdit == "discard", timed: at.Timed || at.Reduced, hold: int64(c.Hold)}
	c.delay = int64(at.Delay)
	c.checkClosing(k)
	c.by, c.of = at.Compile(k, c.By, expression.Anything), at.Compile(k, c.Of, expression.Anything)
	kinds := c.checkFields(k, at)
	c.checkSequential(k)
	c.checkDelimiter(k)
	traits := stage.Traits{
		Programs: []*expression.Program{c.by, c.of}, Once: true, Holds: true,
		Windows: c.shape.windowed && at.Timed, SharesTopics: !at.SplitsTopics(c.by),
		Identity: c.identity(at), EndsOnAnyEdit: !c.shape.windowed || c.Has("on_edit"),
	}
	if c.Early != nil {
		c.Early.check(k, c, at, kinds)
		traits.Programs = append(traits.Programs, c.Early.when)
		if c.Early.Nth > 1 {
			traits.WhenTrying = fmt.Sprintf("early.when is checked on one message in %d; it is checked here to show its steps", c.Early.Nth)
		}
	}
	if c.shape.windowed && c.shape.timed {
		// A result comes this long after its window's end, and later windows must wait for it.
		at.Delay += c.Grace + time.Duration(stage.Lull)
	}
	at.Reshape(expression.BufferVars)
	at.Reduced, at.ByTopic = true, !traits.SharesTopics
	return traits
}

// identity covers what gives a window's content its meaning. Counters and lasting values go
// on across an edit of the earlier stages, of wrap and of hold, since starting afresh would
// lose what happened between two readings.
func (c *Config) identity(at *stage.Place) string {
	identity := fmt.Sprint(c.shape.timed, c.Every, c.Cron, c.Zone)
	for _, key := range []string{"size", "wait", "by", "of", "forward", "delimiter", "early"} {
		identity += " " + c.Node().Get(key).Fingerprint()
	}
	if c.shape.wanted&sequential == 0 {
		identity += at.Upstream
	}
	return identity
}

func (c *Config) checkClosing(k *setting.Checker) {
	c.shape.windowed = c.Has("every") || c.Has("cron")
	if !c.Has("size") && !c.Has("wait") && !c.shape.windowed {
		k.Errorf(c.Pos(), "this buffer would never close; give it size, wait, every or cron")
	}
	keyed.CheckLength(k, c.Place, "wait", c.Wait, time.Millisecond)
	keyed.CheckLength(k, c.Place, "every", c.Every, time.Millisecond)
	keyed.CheckLength(k, c.Place, "grace", c.Grace, 0)
	keyed.CheckLength(k, c.Place, "amend", c.Amend, 0)
	for _, key := range []string{"grace", "zone", "amend"} {
		if c.Has(key) && !c.shape.windowed {
			k.Errorf(c.At(key), "%s belongs to windows on the clock; add every or cron, or remove %[1]s", key)
		}
	}
	if c.Grace > 0 && c.shape.windowed && !c.shape.timed {
		k.Warnf(c.At("grace"), "without the trigger's `time` no message is late, so grace only delays the results; set time, or remove grace")
	}
	if c.Has("amend") && c.shape.windowed && !c.shape.timed {
		k.Errorf(c.At("amend"), "without the trigger's `time` no message is late, so nothing is amended; set time, or remove amend")
	}
	c.checkCuts(k)
}

func (c *Config) checkCuts(k *setting.Checker) {
	switch {
	case c.Has("every") && c.Has("cron"):
		k.Errorf(c.At("cron"), "windows are cut by every or by cron; remove one")
	case c.Has("cron"):
		c.cuts.calendar = &schedule.Config{Cron: c.Cron, Zone: c.Zone}
		c.cuts.calendar.Check(k, c.Place)
	default:
		zone, err := value.LoadZone(c.Zone)
		if err != nil {
			k.Errorf(c.At("zone"), "%v", err)
		}
		c.cuts = cuts{every: int64(c.Every), zone: zone}
	}
}

// checkFields gives the kind of each field, where that is known.
func (c *Config) checkFields(k *setting.Checker, at *stage.Place) []value.Kind {
	c.fields = []*expression.Program{c.of}
	names := []string{""}
	if c.of != nil && len(c.of.Fields()) > 0 {
		c.fields, names, c.shape.named = nil, nil, true
		for _, f := range c.of.Fields() {
			c.fields, names = append(c.fields, f.Program), append(names, f.Name)
		}
	}
	written := c.Forward.node
	if written.Kind == setting.Mapping && (c.of != nil || c.Of == nil) {
		for _, f := range written.Fields {
			if !slices.Contains(names, f.Name) {
				k.Errorf(f.Pos, "of has no field %s; write a mapping such as of: {%[1]s: value.%[1]s}", f.Name)
			}
		}
	}
	kinds := make([]value.Kind, len(c.fields))
	for i, p := range c.fields {
		r := c.checkForward(k, names[i])
		c.shape.fields, c.shape.wanted = append(c.shape.fields, r), c.shape.wanted|r.wanted
		if p != nil {
			kinds[i], _ = p.Kind()
		} else if c.Of == nil {
			kinds[i] = at.Value
		}
		if f, refused := r.refuses(kinds[i]); refused {
			k.Errorf(c.At("forward"), "there is no %s of %s; set the trigger's decode to number or json, or collect number(…) with `of`",
				f, kinds[i])
		}
	}
	if c.shape.wanted.has(all) && c.Size > maxListed {
		k.Errorf(c.At("size"), "a buffer that forwards all holds at most %d messages; lower size", maxListed)
	}
	return kinds
}

func (c *Config) checkForward(k *setting.Checker, field string) reduction {
	r, written := reduction{name: field}, c.Forward.node
	if written.Kind == setting.Mapping {
		written = written.Get(field)
	}
	if written == nil {
		if field != "" {
			k.Errorf(c.At("forward"), "forward does not say what the field %s gives; add it", field)
		}
		return r
	}
	words := []*setting.Node{written}
	if written.Kind == setting.List {
		words, r.listed = written.Items, true
	}
	if len(words) == 0 || written.Kind == setting.Null {
		k.Errorf(c.At("forward"), "forward is empty; name what the buffer gives, such as average")
		return r
	}
	for _, word := range words {
		switch at := slices.Index(forwardNames(), strings.ToLower(word.Text)); {
		case at < 0 && strings.Contains(word.Text, ","):
			k.Errorf(word.Pos, "forward takes a list, and a comma alone does not make one; write [a, b]")
		case at < 0:
			k.Errorf(word.Pos, "forward cannot be %q; %s", word.Written(), setting.Suggest(word.Text, forwardNames(), ""))
		case r.wanted.has(forward(at)):
			k.Errorf(c.At("forward"), "forward names %s twice; remove one", forward(at))
		default:
			r.add(forward(at))
		}
	}
	return r
}

func (c *Config) checkSequential(k *setting.Checker) {
	wanted := c.shape.wanted
	keyed.CheckLength(k, c.Place, "hold", c.Hold, time.Millisecond)
	if c.Has("hold") && wanted&lasting == 0 {
		k.Errorf(c.At("hold"), "hold belongs to durations and weighted; forward one of them, or remove hold")
	}
	if c.Wrap != nil {
		c.shape.wrap = expression.Literal(c.Wrap).Whole()
		if !wanted.has(increase) {
			k.Errorf(c.At("wrap"), "wrap belongs to increase; forward that, or remove wrap")
		} else if c.shape.wrap.Float() <= 0 {
			k.Errorf(c.At("wrap"), "wrap must be a number above 0, such as 65536 for a counter of 16 bits")
		}
	}
	if wanted&sequential == 0 {
		return
	}
	const these = "increase, durations and weighted"
	if !c.shape.windowed {
		k.Errorf(c.At("forward"), "%s need windows on the clock; give the buffer every or cron", these)
	}
	if wanted.has(all) {
		k.Errorf(c.At("forward"), "%s amend a window's result, which all cannot; give all a buffer of its own", these)
	}
	for _, key := range []string{"size", "wait", "early"} {
		if c.Has(key) && c.shape.windowed {
			k.Errorf(c.At(key), "%s need whole windows, and %s would split them; remove it", these, key)
		}
	}
}

func (c *Config) checkDelimiter(k *setting.Checker) {
	if !c.Has("delimiter") {
		return
	}
	if !c.shape.wanted.has(all) {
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
