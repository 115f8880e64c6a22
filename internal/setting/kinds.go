package setting

import "reflect"

// A table of kinds is a struct with one line for each kind: a field that points
// to the kind's config, tagged with its key and its doc. An element inlines the
// table, so that check, schema and the reference know the kinds as ordinary keys.

// KindNames lists the keys of the table T, in its order.
func KindNames[T any]() []string {
	var names []string
	for _, key := range Keys(reflect.TypeFor[T]()) {
		names = append(names, key.Name)
	}
	return names
}

// Kinds lists the kinds that the config has written in table, each as the
// interface K of its seam.
func Kinds[K, T any](table *T) Map[K] {
	var given Map[K]
	fields := reflect.ValueOf(table).Elem()
	for i := range fields.NumField() {
		if field := fields.Field(i); !field.IsNil() {
			given = append(given, Entry[K]{Name: fields.Type().Field(i).Tag.Get("yaml"), Value: field.Interface().(K)})
		}
	}
	return given
}

// NewKind makes an empty config of the kind with that key in the table T, if that is a K.
func NewKind[K, T any](name string) (kind K, ok bool) {
	for _, key := range Keys(reflect.TypeFor[T]()) {
		if key.Name == name {
			kind, ok = reflect.New(key.Type.Elem()).Interface().(K)
		}
	}
	return kind, ok
}
