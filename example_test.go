package sluice_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"
	"path/filepath"

	"sluice"
)

const exampleConfig = `
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  hot:
    topic: plant/+/telemetry
    decode: json
    where: value.temp > 20
    map:
      device: levels[1]
      temp: value.temp
    service: alert
services:
  alert: {go: {}}
`

func Example() {
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer func() { _ = os.RemoveAll(dir) }()
	cfg, err := sluice.Parse(filepath.Join(dir, "sluice.yaml"), []byte(exampleConfig))
	if err != nil {
		log.Panic(err)
	}

	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	alert := func(_ context.Context, call sluice.Call) error {
		var reading struct {
			Device string
			Temp   float64
		}
		if err := json.Unmarshal(call.Value, &reading); err != nil {
			return sluice.Reject(err)
		}
		fmt.Printf("%s is at %g °C\n", reading.Device, reading.Temp)
		stop()
		return nil
	}
	engine, err := sluice.Open(ctx, cfg, sluice.Options{
		Services: map[string]sluice.Func{"alert": alert},
		Logger:   slog.New(slog.DiscardHandler),
	})
	if err != nil {
		log.Panic(err)
	}

	go func() {
		_ = engine.Publish(ctx, "local", "plant/chiller/telemetry", []byte(`{"temp": 6}`))
		_ = engine.Publish(ctx, "local", "plant/boiler/telemetry", []byte(`{"temp": 71.5}`))
	}()
	if err := engine.Run(ctx); err != nil {
		log.Panic(err)
	}
	// Output: boiler is at 71.5 °C
}

func ExampleParse() {
	_, err := sluice.Parse("sluice.yaml", []byte("limits: {disk: 5GiB}\ndata_dri: data\n"))
	fmt.Println(err)
	// Output: sluice.yaml:2:1: unknown key "data_dri"; did you mean "data_dir"?
}
