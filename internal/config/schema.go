package config

import (
	"encoding/json"
	"reflect"
	"strconv"
	"time"

	"sluice/internal/setting"
)

// schema is the part of JSON Schema, draft 7, that a config needs.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Enum        []json.RawMessage  `json:"enum,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Default     json.RawMessage    `json:"default,omitempty"`
	Minimum     json.Number        `json:"minimum,omitempty"`
	Maximum     json.Number        `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	Patterned   map[string]*schema `json:"patternProperties,omitempty"`
	Additional  *bool              `json:"additionalProperties,omitempty"`
	Required    []string           `json:"required,omitempty"`
	AnyOf       []*schema          `json:"anyOf,omitempty"`
}

// Schema returns the JSON Schema of a config file, for editors.
func Schema() ([]byte, error) {
	s := structSchema(reflect.TypeFor[Config]())
	s.Dialect, s.Title = "http://json-schema.org/draft-07/schema#", "Sluice config"
	s.Patterned = map[string]*schema{"^x-": {Description: "A place for anchors; Sluice passes over it."}}
	return json.MarshalIndent(s, "", "  ")
}

func structSchema(t reflect.Type) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Additional: new(false)}
	for _, key := range setting.Keys(t) {
		property := valueSchema(key.Type, key)
		property.Description = key.Doc
		if key.Default != "" && key.Default[0] != '[' {
			property.Default = literal(key.Default)
		}
		s.Properties[key.Name] = property
		if key.Required {
			s.Required = append(s.Required, key.Name)
		}
	}
	return s
}

func valueSchema(t reflect.Type, key setting.Key) *schema {
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	element, named := setting.MapValue(t)
	switch custom := decodesItself(t); {
	case custom && t.Kind() == reflect.Struct && len(setting.Keys(t)) > 0:
		if short, ok := reflect.New(t).Interface().(setting.Worded); ok {
			key.Choices = short.Words()
		}
		return &schema{AnyOf: []*schema{structSchema(t), scalarSchema(reflect.TypeFor[string](), key)}}
	case len(wordsOf(t)) > 0:
		key.Choices = wordsOf(t)
		words := valueSchema(reflect.TypeFor[[]string](), key)
		return &schema{AnyOf: append(words.AnyOf, &schema{Type: []string{"object"}, Patterned: map[string]*schema{"": words}})}
	case custom || t == reflect.TypeFor[setting.Node]():
		return &schema{}
	case named:
		return &schema{Type: []string{"object", "null"}, Patterned: map[string]*schema{"": valueSchema(element, key)}}
	case t.Kind() == reflect.Struct:
		return structSchema(t)
	case t.Kind() == reflect.Slice:
		item := valueSchema(t.Elem(), key)
		return &schema{AnyOf: []*schema{{Type: []string{"array", "null"}, Items: item}, item}}
	}
	return scalarSchema(t, key)
}

// wordsOf gives the words of a type that takes one of them, a list, or a mapping to either.
func wordsOf(t reflect.Type) []string {
	if worded, ok := reflect.New(t).Interface().(setting.Worded); ok {
		return worded.Words()
	}
	return nil
}

func decodesItself(t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[setting.Decoder]())
}

func scalarSchema(t reflect.Type, key setting.Key) *schema {
	s := &schema{}
	switch zero := reflect.Zero(t); {
	case len(key.Choices) > 0:
		for _, choice := range key.Choices {
			quoted := json.RawMessage(strconv.Quote(choice))
			s.Enum = append(s.Enum, quoted)
			if string(literal(choice)) != string(quoted) {
				s.Enum = append(s.Enum, literal(choice))
			}
		}
	case t.Kind() == reflect.String:
		return &schema{Type: []string{"string", "number", "boolean"}}
	case t == reflect.TypeFor[time.Duration](), t == reflect.TypeFor[setting.Size](), t == reflect.TypeFor[setting.Rate]():
		return &schema{Type: []string{"string", "integer"}}
	case t.Kind() == reflect.Bool:
		s.Type = []string{"boolean"}
	case zero.CanFloat():
		s.Type, s.Minimum, s.Maximum = []string{"number"}, json.Number(key.Min), json.Number(key.Max)
	default:
		s.Type, s.Minimum, s.Maximum = []string{"integer"}, json.Number(key.Min), json.Number(key.Max)
	}
	return &schema{AnyOf: []*schema{s, {Type: []string{"string"}, Pattern: `\$\{`}}}
}

// literal is the JSON for text as an editor's YAML parser would read it.
func literal(text string) json.RawMessage {
	if json.Valid([]byte(text)) {
		return json.RawMessage(text)
	}
	return json.RawMessage(strconv.Quote(text))
}
