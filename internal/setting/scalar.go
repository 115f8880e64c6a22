package setting

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"strings"
	"time"
)

func (k *Checker) decodeScalar(n *Node, v reflect.Value, key Key) {
	switch {
	case n.broken:
		return
	case n.loneAnchor && !n.Quoted && v.Type() == reflect.TypeFor[Secret]():
		k.refuse(n, "YAML reads a leading & as an anchor"+quoteIt)
		return
	case n.Kind == Null && n.Text == "":
		k.refuse(n, "%s has no value; give it one, in quotes if it starts with #, or remove it", key.Name)
		return
	case n.Kind == Null:
		return
	case n.Kind != Scalar:
		k.refuse(n, "%s takes a single value, not %s; if that is meant as text, put it in quotes", key.Name, n.Kind)
		return
	}
	got := reflect.New(v.Type()).Elem()
	err := parseScalar(n.Text, got, key.Choices)
	if err == nil {
		err = checkRange(got, key)
	}
	if err != nil {
		k.refuse(n, "%s cannot be %q; %v", key.Name, n.Written(), err)
		return
	}
	if v.Kind() == reflect.String && len(key.Choices) == 0 {
		k.CheckText(n)
		k.PlainText(n, key.Name)
		if oneLineKey.MatchString(key.Name) {
			k.checkOneLine(n.Text)
		}
	}
	if v.Type() == reflect.TypeFor[Secret]() {
		k.secrets = append(k.secrets, n.Text)
	}
	v.Set(got)
}

// parseScalar sets v from text. Its error is the remedy.
func parseScalar(text string, v reflect.Value, choices []string) (err error) {
	if len(choices) > 0 {
		if text, err = choose(text, choices); err != nil {
			return err
		}
	}
	switch target := v.Addr().Interface().(type) {
	case *time.Duration:
		*target, err = ParseDuration(text)
	case *Size:
		*target, err = ParseSize(text)
	case *Rate:
		*target, err = ParseRate(text)
	default:
		switch v.Kind() {
		case reflect.String:
			v.SetString(text)
		case reflect.Bool:
			err = parseBool(text, v)
		default:
			err = parseNumber(strings.TrimSpace(text), v)
		}
	}
	return err
}

func choose(text string, choices []string) (string, error) {
	for _, choice := range choices {
		if strings.EqualFold(choice, strings.TrimSpace(text)) {
			return choice, nil
		}
	}
	return "", errors.New(Suggest(text, choices, ""))
}

func parseBool(text string, v reflect.Value) error {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "yes", "on", "1":
		v.SetBool(true)
	case "false", "no", "off", "0":
		v.SetBool(false)
	default:
		return errors.New("use true or false")
	}
	return nil
}

func parseNumber(text string, v reflect.Value) error {
	// A leading zero does not make a number octal: register 0100 is 100.
	base := 10
	if strings.HasPrefix(strings.ToLower(text), "0x") || strings.Contains(text, "_") && text[0] != '0' {
		base = 0
	}
	switch {
	case v.CanInt():
		n, err := strconv.ParseInt(text, base, v.Type().Bits())
		if errors.Is(err, strconv.ErrRange) {
			return errors.New("write a smaller number")
		} else if err != nil {
			return errors.New("write a whole number")
		}
		v.SetInt(n)
	case v.CanUint():
		n, err := strconv.ParseUint(text, base, v.Type().Bits())
		if err != nil {
			return fmt.Errorf("write a whole number from 0 to %d", uint64(math.MaxUint64)>>(64-v.Type().Bits()))
		}
		v.SetUint(n)
	case v.CanFloat():
		n, err := strconv.ParseFloat(text, v.Type().Bits())
		if err != nil || math.IsNaN(n) || math.IsInf(n, 0) {
			return errors.New("write a number, such as 2 or 0.5")
		}
		v.SetFloat(n)
	default:
		panic(fmt.Sprintf("setting: a config struct cannot hold a %s", v.Type()))
	}
	return nil
}

func checkRange(v reflect.Value, key Key) error {
	low := key.Min != "" && magnitude(v) < bound(key.Min, v.Type())
	high := key.Max != "" && magnitude(v) > bound(key.Max, v.Type())
	switch {
	case !low && !high:
		return nil
	case key.Min != "" && key.Max != "":
		return fmt.Errorf("use %s to %s", key.Min, key.Max)
	case low:
		return fmt.Errorf("use at least %s", key.Min)
	}
	return fmt.Errorf("use at most %s", key.Max)
}

func bound(tag string, t reflect.Type) float64 {
	v := reflect.New(t).Elem()
	if err := parseScalar(tag, v, nil); err != nil {
		panic(fmt.Sprintf("setting: min or max tag %q is no %s", tag, t))
	}
	return magnitude(v)
}

func magnitude(v reflect.Value) float64 { return v.Convert(reflect.TypeFor[float64]()).Float() }
