// Package command owns the service that sends commands to actuators.
package command

import (
	"context"
	"fmt"
	"slices"
	"time"

	"sluice/internal/device"
	"sluice/internal/expression"
	"sluice/internal/message"
	"sluice/internal/service"
	"sluice/internal/setting"
	"sluice/internal/value"
)

// maxCalls bounds one commit, for which messages wait.
const maxCalls = 256

// Config is a command service.
type Config struct {
	setting.Place
	Device string                     `yaml:"device" required:"true" doc:"The name of the actuator; a template."`
	Set    setting.Map[*setting.Node] `yaml:"set" required:"true" doc:"The modules to set, such as m1, each with an expression or chain for its value. A null value sends nothing."`
	TTL    time.Duration              `yaml:"ttl" default:"1m" min:"1ms" max:"30d" doc:"How long a command may wait for its device, from the time of what caused it."`

	device  *expression.Template
	targets []target
}

// target is one entry of set.
type target struct {
	module int
	value  *expression.Program
}

// Check validates and compiles the service.
func (c *Config) Check(k *setting.Checker) {
	options := expression.Options{Vars: expression.ServiceVars}
	c.device = expression.CompileTemplate(c.Device, c.At("device"), expression.Text, options, k)
	if c.device != nil && c.Has("device") {
		if name, fixed := c.device.Constant(); fixed && device.CheckName(name) != nil {
			k.Errorf(c.At("device"), "%v", device.CheckName(name))
		}
	}
	c.targets = nil
	if c.Has("set") && len(c.Set) == 0 {
		k.Errorf(c.At("set"), "set is empty; write m1: EXPRESSION")
	}
	for _, entry := range c.Set {
		module, err := device.ParseModule(entry.Name)
		switch program := expression.Compile(entry.Value, options, k); {
		case err != nil:
			k.Errorf(entry.Pos, "%s is not a module; %v", entry.Name, err)
		case slices.ContainsFunc(c.targets, func(t target) bool { return t.module == module }):
			k.Errorf(entry.Pos, "m%d is set twice; remove one", module)
		case program != nil:
			c.targets = append(c.targets, target{module, program})
		}
	}
}

// Placeholders are the expressions that the trigger evaluates for this service.
func (c *Config) Placeholders() []*expression.Program {
	placeholders := c.device.Placeholders()
	for _, t := range c.targets {
		placeholders = append(placeholders, t.value)
	}
	return placeholders
}

// Traits says that calls are taken in order, many at a time.
func (c *Config) Traits() service.Traits {
	return service.Traits{Batch: maxCalls, Ordered: true, ExactlyOnce: true, Acts: true, IgnoresNull: true, Device: c.Device}
}

// Prepare gives the device and each module's value, which is empty if the call
// does not set it.
func (c *Config) Prepare(call *message.Call) (service.Prepared, error) {
	o, err := c.Order(call)
	filled := []service.Filled{{Key: "device", Text: o.Device, Whole: o.Device}}
	for _, t := range c.targets {
		var text string
		if at := slices.IndexFunc(o.Settings, func(s device.Setting) bool { return s.Module == t.module }); at >= 0 {
			text = o.Settings[at].Text
		}
		filled = append(filled, service.Filled{Key: fmt.Sprint(device.Short, t.module), Text: text, Whole: text})
	}
	return service.Prepared{Filled: filled}, err
}

// Open implements service.Kind.
func (c *Config) Open(_ context.Context, env service.Environment) (service.Service, error) {
	return New(c, env.ID, env.Devices), nil
}

// Order gives what a call asks for. It has no settings if all values are null.
func (c *Config) Order(call *message.Call) (device.Order, error) {
	o := device.Order{Caused: time.Unix(0, call.Caused()), TTL: c.TTL}
	for _, t := range c.targets {
		datum, ok := call.Placeholder(t.value.Source())
		if !ok {
			return o, fmt.Errorf("set.m%d was edited after this call was made; replay the dead letter", t.module)
		}
		v, err := value.FromDatum(datum)
		if err == nil && v.IsNull() {
			continue
		}
		var s device.Setting
		if err == nil {
			s, err = device.NewSetting(t.module, v)
		}
		if err != nil {
			return o, fmt.Errorf("set.m%d: %w", t.module, err)
		}
		o.Settings = append(o.Settings, s)
	}
	if len(o.Settings) == 0 {
		return o, nil
	}
	name, err := c.device.Fill(nil, call)
	if err != nil {
		return o, fmt.Errorf("device: %w", err)
	}
	o.Device = string(name)
	return o, nil
}
