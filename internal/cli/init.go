package cli

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/spf13/cobra"
)

//go:embed init.yaml
var firstConfig string

const firstSteps = `wrote %s. Next:

  sluice test%s
  sluice run%[2]s
  sluice pub%[2]s plant/d1/telemetry '{"temp": 31}'    (in another terminal)
`

func (a *app) initCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "init",
		Short: "Write a short config with one test; never overwrites",
		Args:  asInUse,
		RunE: does(func(cmd *cobra.Command, _ []string) error {
			f, err := os.OpenFile(a.config, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
			if errors.Is(err, fs.ErrExist) {
				return fmt.Errorf("%s already exists; edit it, or name another file with -c", a.config)
			} else if err != nil {
				return fmt.Errorf("%w; name a file in a folder that this user may write to", err)
			}
			_, err = f.WriteString(firstConfig)
			err = errors.Join(err, f.Close())
			if err != nil {
				return errors.Join(err, os.Remove(a.config))
			}
			flag := ""
			if cmd.Flags().Changed("config") {
				flag = fmt.Sprintf(" -c %q", a.config)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), firstSteps, a.config, flag)
			return err
		}),
	}
}
