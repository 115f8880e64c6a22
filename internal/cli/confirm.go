package cli

import (
	"bufio"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"sluice/internal/phrase"
)

const yesFlag = "yes"

// destructive gives a command the flag that answers confirm.
func destructive(cmd *cobra.Command) *cobra.Command {
	cmd.Flags().BoolP(yesFlag, "y", false, "destroy waiting work without asking")
	return cmd
}

// confirm says what a destructive command is about to destroy, and gives an error unless
// the user agrees. With no losses there is nothing to ask.
func confirm(cmd *cobra.Command, losses ...string) error {
	if len(losses) == 0 {
		return nil
	}
	cmd.PrintErrf("this destroys %s\n", strings.Join(losses, ", "))
	if yes, err := cmd.Flags().GetBool(yesFlag); yes || err != nil {
		return err
	}
	cmd.PrintErr("go on? [y/N] ")
	// Reading cannot be cancelled, so Ctrl-C leaves the goroutine to end with the process.
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(cmd.InOrStdin()).ReadString('\n') // The end of the input is no yes.
		answers <- line
	}()
	var answer string
	select {
	case answer = <-answers:
	case <-cmd.Context().Done():
	}
	if !strings.HasSuffix(answer, "\n") {
		cmd.PrintErrln()
	}
	if word := strings.ToLower(strings.TrimSpace(answer)); word == "y" || word == "yes" {
		return nil
	}
	return errors.New("nothing is destroyed; answer y, or add --yes")
}

// losses lists what a command would destroy.
type losses []string

// count adds n of a thing, unless n is 0.
func (l *losses) count(n uint64, noun, where string) {
	if n > 0 {
		*l = append(*l, strings.TrimSpace(fmt.Sprint(phrase.Count(n, noun), " ", where)))
	}
}
