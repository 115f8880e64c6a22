package api

import (
	"encoding/base64"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"sluice/internal/message"
	"sluice/internal/mqtt"
)

// Message is an MQTT message as JSON.
type Message struct {
	Topic         string            `json:"topic"`
	Payload       string            `json:"payload" required:"false"`
	Base64        bool              `json:"base64,omitempty" doc:"The payload is in base64, as it must be if it is not UTF-8."`
	Size          int               `json:"size,omitempty" readOnly:"true" doc:"The true size of a payload of which only the first bytes are kept."`
	QoS           byte              `json:"qos" required:"false" maximum:"2"`
	Retained      bool              `json:"retained" required:"false"`
	Props         map[string]string `json:"props,omitempty" doc:"MQTT 5 user properties; the first of a repeated key."`
	ContentType   string            `json:"content_type,omitempty"`
	ResponseTopic string            `json:"response_topic,omitempty"`
	Correlation   []byte            `json:"correlation_data,omitempty"`
}

// MessageOf copies a message.
func MessageOf(m *message.Message) Message {
	props := mqtt.Properties(m.Props)
	correlation, _ := props.Bytes(mqtt.CorrelationData)
	out := Message{
		Topic: strings.Clone(m.Topic), Payload: string(m.Payload), Size: m.Size, QoS: m.QoS, Retained: m.Retained,
		Props:       map[string]string{},
		ContentType: props.Text(mqtt.ContentType), ResponseTopic: props.Text(mqtt.ResponseTopic), Correlation: slices.Clone(correlation),
	}
	if !utf8.Valid(m.Payload) {
		out.Payload, out.Base64 = base64.StdEncoding.EncodeToString(m.Payload), true
	}
	for key, text := range props.Users() {
		if _, repeated := out.Props[string(key)]; !repeated {
			out.Props[string(key)] = string(text)
		}
	}
	return out
}

// Bytes is the payload itself.
func (m *Message) Bytes() ([]byte, error) {
	if m.Base64 {
		return base64.StdEncoding.DecodeString(m.Payload)
	}
	return []byte(m.Payload), nil
}

// Publication checks the message and gives it the form in which it is sent.
func (m *Message) Publication() (message.Publication, error) {
	var props mqtt.Properties
	longest := max(len(m.ContentType), len(m.ResponseTopic), len(m.Correlation))
	for _, key := range slices.Sorted(maps.Keys(m.Props)) {
		props = props.AddUser(key, m.Props[key])
		longest = max(longest, len(key), len(m.Props[key]))
	}
	if longest > math.MaxUint16 {
		return message.Publication{}, errors.New("a property is longer than the 65,535 bytes that MQTT allows; shorten it")
	}
	if m.ContentType != "" {
		props = props.AddText(mqtt.ContentType, m.ContentType)
	}
	if m.ResponseTopic != "" {
		props = props.AddText(mqtt.ResponseTopic, m.ResponseTopic)
	}
	if len(m.Correlation) > 0 {
		props = props.AddBytes(mqtt.CorrelationData, m.Correlation)
	}
	payload, err := m.Bytes()
	err = errors.Join(err, mqtt.ValidTopic(m.Topic), props.Check(mqtt.PUBLISH))
	return message.Publication{Topic: m.Topic, Payload: payload, Props: props, QoS: m.QoS, Retain: m.Retained}, err
}

// Excerpt is the start of a payload.
type Excerpt struct {
	Payload string `json:"payload"`
	Base64  bool   `json:"base64,omitempty"`
	Size    int    `json:"size,omitempty" doc:"The size of the whole payload, if this is only a part."`
}

func excerptOf(m *message.Message, most int) Excerpt {
	start := m.Cut(most)
	shown := MessageOf(&start)
	return Excerpt{Payload: shown.Payload, Base64: shown.Base64, Size: shown.Size}
}
