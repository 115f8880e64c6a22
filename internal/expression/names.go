package expression

// VariableNames lists the variables that an expression may have, wherever it stands.
func VariableNames() (names []string) {
	for _, v := range variables {
		names = append(names, v.name)
	}
	return names
}
