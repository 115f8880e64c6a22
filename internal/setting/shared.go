package setting

import "reflect"

// Share makes a part of the config, such as its scripts, known to the checks of all
// other parts. A checker holds one value of each type.
func Share[T any](k *Checker, part T) { k.shared[reflect.TypeFor[T]()] = part }

// Shared gives the value of type T that Share was given, or else the zero value.
func Shared[T any](k *Checker) T {
	part, _ := k.shared[reflect.TypeFor[T]()].(T)
	return part
}
