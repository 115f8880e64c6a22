package cli

import (
	"context"
	"errors"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice/internal/api"
	"sluice/internal/message"
	"sluice/internal/mqtt"
)

const (
	publishTimeout = 30 * time.Second
	maxPayload     = 256 << 20 // what an MQTT packet can hold
)

func (a *app) pubCommand() *cobra.Command {
	var f brokerFlags
	var retain bool
	var contentType, responseTopic string
	props := map[string]string{}
	cmd := &cobra.Command{
		Use:   "pub TOPIC PAYLOAD",
		Short: "Publish one message; a PAYLOAD of - is read from stdin",
		Long: "Publish one message, under a client id of its own, and wait for the broker to take it.\n" +
			"A PAYLOAD of - is read from stdin. Only the connection `local` needs a running Sluice.",
		Example: `  sluice pub plant/d1/telemetry '{"temp": 31}'`,
		Args:    cobra.MatchAll(asInUse, f.checks(mqtt.ValidTopic)),
		RunE: does(func(cmd *cobra.Command, args []string) error {
			to, err := a.endpoint(cmd.Context(), f.connection)
			if err != nil {
				return err
			}
			payload, err := readPayload(cmd, args[1])
			if err != nil {
				return err
			}
			m := api.MessageOf(&message.Message{Topic: args[0], Payload: payload, QoS: f.qos, Retained: retain})
			m.Props, m.ContentType, m.ResponseTopic = props, contentType, responseTopic
			ctx, cancel := context.WithTimeout(cmd.Context(), publishTimeout)
			defer cancel()
			return to.publish(ctx, m)
		}),
	}
	f.add(cmd)
	cmd.Flags().BoolVarP(&retain, "retain", "r", false, "have the broker retain it")
	cmd.Flags().Func("prop", "an MQTT 5 user property, as `KEY=VALUE`; may be repeated", func(text string) error {
		key, value, ok := strings.Cut(text, "=")
		if !ok {
			return errors.New("write it as KEY=VALUE")
		}
		props[key] = value
		return nil
	})
	cmd.Flags().StringVar(&contentType, "content-type", "", "its MQTT 5 content `TYPE`")
	cmd.Flags().StringVar(&responseTopic, "response-topic", "", "its MQTT 5 response `TOPIC`")
	return cmd
}

// readPayload gives the argument itself, or stdin for "-".
func readPayload(cmd *cobra.Command, arg string) ([]byte, error) {
	if arg != "-" {
		return []byte(arg), nil
	}
	payload, err := io.ReadAll(io.LimitReader(cmd.InOrStdin(), maxPayload))
	if len(payload) == maxPayload {
		return nil, errors.New("stdin holds more than the 256 MiB that MQTT allows")
	}
	return payload, err
}
