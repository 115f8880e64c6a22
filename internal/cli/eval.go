package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/scenario"
)

func (a *app) evalCommand() *cobra.Command {
	var in scenario.Input
	var expr, payload string
	var pins, state, points, rows []string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "eval [TRIGGER]",
		Short: "Show what a trigger, or one expression, makes of a typed message",
		Example: `  sluice eval hot --payload '{"temp": 31}' --topic plant/d1/telemetry` + "\n" +
			`  sluice eval --expr 'round(value.temp * 1.8 + 32, 1)' --payload '{"temp": 21.3}'`,
		ValidArgsFunction: a.completes(triggerNames),
		Args: func(_ *cobra.Command, args []string) (err error) {
			if len(args) > 1 || (len(args) == 1) == (expr != "") {
				return errors.New("give either one trigger's name or --expr")
			}
			if expr == "" && in.Decode+in.Charset+in.Compression != "" {
				return errors.New("a trigger decodes as its config says; use --decode, --charset and --compression only with --expr")
			}
			in.Given, err = scenario.ParseGiven(pins, state, points, rows)
			return err
		},
		RunE: does(func(cmd *cobra.Command, args []string) (err error) {
			in.Payload, err = readPayload(cmd, payload)
			if err != nil {
				return err
			}
			in.Now = time.Now()
			if expr == "" {
				return a.evalTrigger(cmd, args[0], in, asJSON)
			}
			in.Warn = func(message string) { cmd.PrintErrln("warning:", message) }
			v, err := scenario.EvalExpression(expr, in)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), v.String())
			}
			return err
		}),
	}
	flags := cmd.Flags()
	flags.StringVar(&payload, "payload", "", "the message's `PAYLOAD`; - reads it from stdin")
	flags.StringVar(&in.Topic, "topic", "", "the message's `TOPIC` (default: one that the trigger listens to)")
	flags.StringArrayVar(&pins, "pin", nil, "fix a step's result, as `STEP=VALUE`; may be repeated")
	flags.StringArrayVar(&state, "state", nil, "give a variable of a state stage a value, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&points, "point", nil, "give a point a value, as `NAME=VALUE`; may be repeated")
	flags.StringArrayVar(&rows, "rows", nil, "give a table its rows, as `NAME=JSON`; may be repeated")
	flags.StringVar(&expr, "expr", "", "evaluate this `EXPRESSION`, which needs no config")
	flags.StringVar(&in.Decode, "decode", "", "with --expr, the payload's `FORMAT`, as in a config (default json)")
	flags.StringVar(&in.Charset, "charset", "", "with --expr, the payload's `CHARSET` (default utf-8)")
	flags.StringVar(&in.Compression, "compression", "", "with --expr, the payload's compression: gzip, zlib or zstd")
	return jsonFlag(cmd, &asJSON)
}

func (a *app) evalTrigger(cmd *cobra.Command, name string, in scenario.Input, asJSON bool) error {
	cfg, err := a.load()
	if err != nil {
		return err
	}
	e, err := scenario.Eval(cfg, name, in)
	switch {
	case err != nil:
		return err
	case asJSON:
		err = printJSON(cmd.OutOrStdout(), e)
	default:
		e.WriteText(cmd.OutOrStdout())
	}
	if e.Failed() {
		return errors.New("this message would become a dead letter")
	}
	return err
}
