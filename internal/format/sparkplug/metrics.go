package sparkplug

import (
	"cmp"
	"fmt"
	"time"

	"sluice/internal/format/codec"
	"sluice/internal/format/sparkplug/payload"
	"sluice/internal/value"
)

// quality is a metric's, from best to worst.
type quality uint8

const (
	good quality = iota
	stale
	bad
)

func (q quality) String() string { return [...]string{"good", "stale", "bad"}[q] }

// unresolved is the error for a metric that only a birth can explain.
type unresolved struct{ what string }

func (u *unresolved) Error() string { return u.what }

// reader makes the value of one message. The message's metrics collect in Items.
type reader struct {
	codec.Builder
	// time is the message's.
	time value.Value
}

func arrivalTime(arrival int64) value.Value {
	return value.UnixNano(arrival - arrival%int64(time.Millisecond))
}

func (r *reader) begin(p *payload.Payload, arrival int64) (err error) {
	r.Reset()
	if p.Timestamp == 0 {
		r.time = arrivalTime(arrival)
		return nil
	}
	r.time, err = payload.Time(p.Timestamp)
	return err
}

// head opens the message's object, with the metrics that have been read.
func (r *reader) head(t *payload.Topic) {
	r.Field("group", textOrNull(t.Group))
	r.Field("node", textOrNull(t.Node))
	r.Field("device", textOrNull(t.Device))
	r.Field("kind", value.String(string(t.Kind)))
	r.Field("time", r.time)
	r.Field("metrics", r.List(0))
}

func textOrNull(text string) value.Value {
	if text == "" {
		return value.Null()
	}
	return value.String(text)
}

// message gives the whole value, once the metrics have been read.
func (r *reader) message(t *payload.Topic, p *payload.Payload) (value.Value, error) {
	r.head(t)
	if p.UUID != "" {
		uuid, err := payload.UTF8(p.UUID)
		if err != nil {
			return uuid, err
		}
		r.Field("uuid", uuid)
	}
	if len(p.Body) > 0 {
		r.Field("body", value.Bytes(p.Body))
	}
	return r.Object(0), nil
}

// metrics reads a payload's metrics by a birth, which may be nil.
func (r *reader) metrics(metrics payload.Metrics, b *birth) error {
	for metrics.Next() {
		err := r.metric(&metrics.Metric, b)
		if err != nil {
			return err
		}
	}
	return metrics.Err()
}

func (r *reader) metric(m *payload.Metric, b *birth) error {
	var got reading
	err := r.read(&got, m, b, 0)
	at := r.time
	if err == nil && m.Timestamp != 0 {
		at, err = payload.Time(m.Timestamp)
	}
	if err != nil {
		return got.explain(err)
	}
	mark := len(r.Fields)
	if m.Historical {
		r.Field("historical", value.Bool(true))
	}
	if m.Transient {
		r.Field("transient", value.Bool(true))
	}
	if got.properties.Len() > 0 {
		r.Field("properties", got.properties)
	}
	if len(m.Metadata) > 0 {
		err = r.metadata(m.Metadata)
	}
	if err == nil && m.Slot == payload.TemplateSlot {
		err = r.templateFields(m.Data)
	}
	if err != nil {
		return got.explain(err)
	}
	r.addMetric(&got, at, mark)
	return nil
}

// addMetric adds an item with the fields that every metric has, and then those from mark on.
func (r *reader) addMetric(got *reading, at value.Value, mark int) {
	metric, fields := r.Record(5, mark)
	fields[0].Name, fields[0].Value = "name", value.String(got.name)
	fields[1].Name, fields[1].Value = "value", got.value
	fields[2].Name, fields[2].Value = "type", value.String(got.dataType.String())
	fields[3].Name, fields[3].Value = "time", at
	fields[4].Name, fields[4].Value = "quality", value.String(got.quality.String())
	r.Items = append(r.Items, metric)
}

// reading is a metric, or a member of a template, with its name and type resolved.
type reading struct {
	name              string
	dataType          payload.Type
	value, properties value.Value
	quality           quality
}

func (got *reading) explain(err error) error {
	if got.name == "" {
		return err
	}
	return fmt.Errorf("metric %s: %w", value.Excerpt(got.name), err)
}

func (r *reader) read(got *reading, m *payload.Metric, b *birth, depth int) (err error) {
	var members *birth
	d := b.find(m)
	switch {
	case depth > maxDepth:
		return errTooDeep
	case r.Full():
		return value.TooMany("message")
	case m.Name != "":
		_, err = payload.UTF8(m.Name)
		got.name, got.dataType = m.Name, m.Type
	case d != nil:
		got.name, got.dataType = d.name, m.Type
	case m.HasAlias:
		return &unresolved{fmt.Sprintf("the name of alias %d is unknown", m.Alias)}
	default:
		return &unresolved{"a metric has no name"}
	}
	if d != nil {
		got.dataType, members = cmp.Or(got.dataType, d.dataType), d.members
	}
	if got.dataType == payload.Unknown {
		got.dataType = m.Slot.Type()
	}
	if err == nil && len(m.Properties) > 0 {
		got.properties, err = r.properties(m.Properties, depth)
		got.quality = qualityOf(got.properties)
	}
	switch {
	case err != nil || m.Null || m.Slot == payload.NoSlot:
	case got.dataType == payload.Unknown:
		err = &unresolved{"its type is unknown"}
	case got.dataType == payload.DataSet && m.Slot == payload.DataSetSlot:
		got.value, err = r.dataSet(m.Data)
	case got.dataType == payload.Template && m.Slot == payload.TemplateSlot:
		err = r.template(got, m.Data, members, depth)
	default:
		got.value, err = m.Value(got.dataType, &r.Builder)
	}
	return err
}

// qualityOf reads the Quality property. Beside the specification's three codes, senders
// pass on those of OPC, of which 192 to 255 are good.
func qualityOf(properties value.Value) quality {
	code, _ := properties.Get(payload.QualityKey)
	switch n := code.Int(); {
	case !code.IsNumber() || n >= payload.QualityGood && n <= 255:
		return good
	case n == payload.QualityStale:
		return stale
	}
	return bad
}
