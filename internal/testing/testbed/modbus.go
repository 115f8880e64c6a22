package testbed

import (
	"fmt"
	"io"
	"log"
	"slices"
	"sync"
	"testing"

	"github.com/simonvetter/modbus"
)

// Modbus is a Modbus TCP server on 127.0.0.1 that ends with the test. Its holding
// and input registers are the same, and a coil or discrete input is on where the
// register is not 0.
type Modbus struct {
	// URL is tcp://host:port.
	URL string

	t      testing.TB
	server *modbus.ModbusServer

	mu        sync.Mutex
	registers []uint16
	requests  []string
}

// StartModbus starts a server that refuses addresses beyond its registers.
func StartModbus(t testing.TB, registers []uint16) *Modbus {
	t.Helper()
	m := &Modbus{URL: fmt.Sprintf("tcp://127.0.0.1:%d", FreePort(t)), t: t, registers: registers}
	m.Start()
	t.Cleanup(m.Stop)
	return m
}

// Start starts a stopped server again, on the same port.
func (m *Modbus) Start() {
	m.t.Helper()
	server, err := modbus.NewServer(&modbus.ServerConfiguration{URL: m.URL, Logger: log.New(io.Discard, "", 0)}, modbusHandler{m})
	if err == nil {
		err = server.Start()
	}
	if err != nil {
		m.t.Fatal(err)
	}
	m.server = server
}

// Stop hangs up on every client and stops listening.
func (m *Modbus) Stop() {
	if err := m.server.Stop(); err != nil {
		m.t.Error(err)
	}
}

// Set changes a register.
func (m *Modbus) Set(address int, word uint16) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.registers[address] = word
}

// Requests lists the reads so far, each as in "holding 100+2".
func (m *Modbus) Requests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

type modbusHandler struct{ *Modbus }

func (h modbusHandler) words(area string, first, count uint16) ([]uint16, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.requests = append(h.requests, fmt.Sprintf("%s %d+%d", area, first, count))
	if int(first)+int(count) > len(h.registers) {
		return nil, modbus.ErrIllegalDataAddress
	}
	return slices.Clone(h.registers[first:][:count]), nil
}

func (h modbusHandler) bits(area string, first, count uint16) ([]bool, error) {
	words, err := h.words(area, first, count)
	bits := make([]bool, len(words))
	for i, w := range words {
		bits[i] = w != 0
	}
	return bits, err
}

func (h modbusHandler) HandleCoils(r *modbus.CoilsRequest) ([]bool, error) {
	return h.bits("coil", r.Addr, r.Quantity)
}

func (h modbusHandler) HandleDiscreteInputs(r *modbus.DiscreteInputsRequest) ([]bool, error) {
	return h.bits("discrete", r.Addr, r.Quantity)
}

func (h modbusHandler) HandleHoldingRegisters(r *modbus.HoldingRegistersRequest) ([]uint16, error) {
	if r.IsWrite && int(r.Addr)+len(r.Args) <= len(h.registers) {
		for i, word := range r.Args {
			h.Set(int(r.Addr)+i, word)
		}
	}
	return h.words("holding", r.Addr, r.Quantity)
}

func (h modbusHandler) HandleInputRegisters(r *modbus.InputRegistersRequest) ([]uint16, error) {
	return h.words("input", r.Addr, r.Quantity)
}
