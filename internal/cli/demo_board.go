package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"sluice/internal/device"
	"sluice/internal/message"
	"sluice/internal/mqtt"
)

const demoUser = "demo"

// demoBoard is a simulated board, with a thermometer in a cabinet and a fan that
// cools it. It talks to the broker as a real one would.
type demoBoard struct {
	password     string
	cabinet, fan device.Access
}

func newDemoBoard(ctx context.Context, devices *device.Registry) (b demoBoard, err error) {
	b.password = rand.Text()
	err = devices.Users.Add(ctx, demoUser, b.password)
	if err == nil {
		b.cabinet, err = devices.Add(ctx, device.Spec{Name: "cabinet", User: demoUser, Kind: device.Sensor})
	}
	if err == nil {
		b.fan, err = devices.Add(ctx, device.Spec{Name: "fan", User: demoUser, Kind: device.Actuator})
	}
	return b, err
}

// run returns when ctx ends or the broker hangs up.
func (b demoBoard) run(ctx context.Context, address string) error {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var sensing sync.WaitGroup
	defer sensing.Wait()
	defer cancel()

	hello := (&mqtt.Connect{Version: mqtt.V311, ClientID: "board", Clean: true, HasUsername: true, Username: demoUser}).Append(nil)
	hello = (&mqtt.Subscribe{ID: 1, Subscriptions: []mqtt.Subscription{{Filter: b.fan.Topic, QoS: 1}}}).Append(hello, mqtt.V311)
	if _, err := conn.Write(hello); err != nil {
		return err
	}
	var cooling atomic.Bool
	sensing.Go(func() { b.sense(ctx, conn, &cooling) })
	for reader := (mqtt.Reader{Source: conn, Version: mqtt.V311}); ; {
		frame, err := reader.Next()
		if err == nil && frame.Type == mqtt.PUBLISH {
			err = b.obey(conn, frame, &cooling)
		}
		if err != nil {
			return err
		}
	}
}

// obey acknowledges a command, and reports it back.
func (b demoBoard) obey(conn net.Conn, frame mqtt.Frame, cooling *atomic.Bool) error {
	var command mqtt.Publish
	if err := command.Decode(frame, mqtt.V311); err != nil {
		return err
	}
	if text := string(command.Payload); text == "m1=0" || text == "m1=1" {
		cooling.Store(text == "m1=1")
	}
	_, err := conn.Write(mqtt.AppendAck(nil, mqtt.PUBACK, command.ID))
	return errors.Join(err, report(conn, b.fan.ReportTopic, "%s", command.Payload))
}

// sense reports a temperature that rises while the fan is off.
func (b demoBoard) sense(ctx context.Context, conn net.Conn, cooling *atomic.Bool) {
	temp := 29.0
	err := report(conn, b.cabinet.Topic, "m1=%.1f", temp)
	// These give the chart an hour to show.
	for minutes := 1; minutes < 60 && err == nil; minutes++ {
		err = report(conn, b.cabinet.Topic, "m1=%.1f&t=%d", temp+2*math.Sin(float64(minutes)/4), time.Now().Unix()-60*int64(minutes))
	}
	for tick := time.Tick(readingInterval); err == nil; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		toward := 38.0
		if cooling.Load() {
			toward = 22
		}
		temp += (toward - temp) / 25
		err = report(conn, b.cabinet.Topic, "m1=%.1f", temp)
	}
}

func report(conn net.Conn, topic, format string, args ...any) error {
	p := mqtt.Publish{Message: message.Message{Topic: topic, Payload: fmt.Appendf(nil, format, args...)}}
	_, err := conn.Write(p.Append(nil, mqtt.V311))
	return err
}
