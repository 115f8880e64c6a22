package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"sluice/internal/phrase"
	"sluice/internal/setting"
)

func (a *app) checkCommand() *cobra.Command {
	var asJSON bool
	return jsonFlag(&cobra.Command{
		Use:   "check [FILE]",
		Short: "Report every problem in the config, offline",
		Long:  "Report every problem in the config as file:line:col, with its remedy. Nothing is connected to or written.",
		Args:  asInUse,
		RunE: does(func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				a.config = args[0]
			}
			cfg, err := a.load()
			if err == nil {
				err = cfg.ReadTables(cmd.Context())
			}
			problems, _ := errors.AsType[setting.Problems](err)
			if err == nil {
				problems = cfg.Warnings
			}
			switch {
			case asJSON && (err == nil || problems != nil):
				return errors.Join(err, printJSON(cmd.OutOrStdout(), append(setting.Problems{}, problems...)))
			case err != nil:
				return err
			}
			for _, warning := range problems {
				cmd.PrintErrln(warning)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is valid: %s, %s\n",
				a.config, phrase.Count(len(cfg.Triggers), "trigger"), phrase.Count(len(cfg.Services), "service"))
			return err
		}),
	}, &asJSON)
}
