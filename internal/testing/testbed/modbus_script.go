package testbed

import (
	"encoding/binary"
	"io"
	"net"
	"sync"
	"testing"
	"time"
)

// ModbusRequest is a request for holding registers, as a scripted server gets it.
type ModbusRequest struct {
	Unit    byte
	Write   bool
	Address int
	// Word is the count of a read, or the value of a write.
	Word int
	// SinceConnect is the age of the connection.
	SinceConnect time.Duration
}

// ModbusReply is what a scripted server does. The zero value confirms a write, and
// gives Word for each register of a read.
type ModbusReply struct {
	Word      uint16
	Exception byte
	Silent    bool
}

// StartModbusScript starts a Modbus TCP server with the faults that a library's server
// cannot have, and gives its url. It takes functions 3 and 6, and calls script for one
// request at a time.
func StartModbusScript(t testing.TB, script func(ModbusRequest) ModbusReply) (url string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	var mu sync.Mutex
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go serveModbus(conn, func(r ModbusRequest) ModbusReply {
				mu.Lock()
				defer mu.Unlock()
				return script(r)
			})
		}
	}()
	return "tcp://" + listener.Addr().String()
}

func serveModbus(conn net.Conn, script func(ModbusRequest) ModbusReply) {
	defer conn.Close()
	word := binary.BigEndian
	for connected, frame := time.Now(), make([]byte, 12); ; {
		if _, err := io.ReadFull(conn, frame); err != nil {
			return
		}
		r := ModbusRequest{frame[6], frame[7] == 6, int(word.Uint16(frame[8:])), int(word.Uint16(frame[10:])), time.Since(connected)}
		reply, answer := script(r), frame[7:]
		switch {
		case reply.Silent:
			continue
		case reply.Exception != 0:
			answer = []byte{frame[7] | 0x80, reply.Exception}
		case !r.Write:
			answer = []byte{frame[7], byte(2 * r.Word)}
			for range r.Word {
				answer = word.AppendUint16(answer, reply.Word)
			}
		}
		head := []byte{frame[0], frame[1], 0, 0, 0, byte(1 + len(answer)), r.Unit}
		if _, err := conn.Write(append(head, answer...)); err != nil {
			return
		}
	}
}
