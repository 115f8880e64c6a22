package exec

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	shells   = regexp.MustCompile(`^(ba|da|a|k|z)?sh$`)
	codeFlag = regexp.MustCompile(`^-[a-z]*c[a-z]*$`)
	scripts  = regexp.MustCompile(`^(python[0-9.]* -[a-z]*c|(perl|ruby) -[a-z]*e|node (-e|-p|--eval|--print)|php -r)$`)
	// These take all that follows as one command line.
	joiners = regexp.MustCompile(`^(cmd /[ck]|(powershell|pwsh) -c(ommand)?)$`)
)

// checkNotCode fails if a well-known interpreter would run the argument that
// follows before. It may stand behind another program, such as env or sudo.
func checkNotCode(before []string) error {
	words := make([]string, len(before))
	for i, word := range before {
		words[i] = strings.ToLower(word)
	}
	for i, word := range words[:len(words)-1] {
		name, options := strings.TrimSuffix(filepath.Base(word), ".exe"), words[i+1:]
		switch {
		case shells.MatchString(name) && onlyOptions(options) && slices.ContainsFunc(options, codeFlag.MatchString):
			return fmt.Errorf(`the shell would run what a message fills in here; pass it as an argument: [%s, -c, 'echo "$1"', %[1]s, "{{ … }}"]`, name)
		case onlyOptions(options) && scripts.MatchString(name+" "+options[len(options)-1]),
			slices.ContainsFunc(options, func(option string) bool { return joiners.MatchString(name + " " + option) }):
			return fmt.Errorf("%s would run what a message fills in here as code; put the code in a file, and pass this as its argument or on standard input", name)
		}
	}
	return nil
}

// onlyOptions reports whether words name no script yet. -o takes a value.
func onlyOptions(words []string) bool {
	for i, word := range words {
		if !strings.HasPrefix(word, "-") && (i == 0 || !strings.HasPrefix(words[i-1], "-") || !strings.HasSuffix(words[i-1], "o")) {
			return false
		}
	}
	return true
}

// endsOptions reports whether what follows before cannot be an option of the
// program: it stands after --, or is a parameter of a shell's -c script.
func endsOptions(before []string) bool {
	script := slices.IndexFunc(before, codeFlag.MatchString) + 1
	return slices.Contains(before, "--") || script > 0 && script < len(before) && shells.MatchString(filepath.Base(before[0]))
}
