package modbus

import (
	"errors"
	"fmt"

	"github.com/simonvetter/modbus"
)

// exception is a server's answer that it has not carried out a request (Modbus
// application protocol 1.1b3, section 7).
type exception uint8

const (
	illegalFunction     exception = 0x01
	illegalAddress      exception = 0x02
	illegalValue        exception = 0x03
	deviceFailure       exception = 0x04
	acknowledge         exception = 0x05
	busy                exception = 0x06
	negativeAcknowledge exception = 0x07 // of the older Modicon guide, and still in use
	memoryParity        exception = 0x08
	noGatewayPath       exception = 0x0A
	noGatewayAnswer     exception = 0x0B
)

// exceptionOf finds the code in an error of the library, which has only a text for
// the codes that it does not know.
func exceptionOf(err error) (code exception, ok bool) {
	if err == nil {
		return 0, false
	}
	if known, is := errors.AsType[modbus.Error](err); is {
		code, ok = map[modbus.Error]exception{
			modbus.ErrIllegalFunction: illegalFunction, modbus.ErrIllegalDataAddress: illegalAddress,
			modbus.ErrIllegalDataValue: illegalValue, modbus.ErrServerDeviceFailure: deviceFailure,
			modbus.ErrAcknowledge: acknowledge, modbus.ErrServerDeviceBusy: busy, modbus.ErrMemoryParityError: memoryParity,
			modbus.ErrGWPathUnavailable: noGatewayPath, modbus.ErrGWTargetFailedToRespond: noGatewayAnswer,
		}[known]
		return code, ok
	}
	_, unmatched := fmt.Sscanf(err.Error(), "unknown exception code (%d)", &code)
	return code, unmatched == nil
}

func (e exception) Error() string {
	meaning, remedy := "a code of the maker's own", "see the equipment's manual"
	switch e {
	case illegalFunction:
		meaning, remedy = "illegal function", "check whether it is a coil, discrete, holding or input"
	case illegalAddress:
		meaning, remedy = "illegal data address", "check the address, which counts from 0, and its kind"
	case illegalValue:
		meaning, remedy = "illegal data value", "check the type, and the range in the equipment's manual"
	case deviceFailure:
		meaning, remedy = "server device failure", "check the equipment, and the address"
	case acknowledge:
		meaning, remedy = "accepted, but not finished", "give the equipment time"
	case busy:
		meaning, remedy = "the unit is busy", "poll less often, or give the server a pause"
	case negativeAcknowledge:
		meaning, remedy = "negative acknowledge", "check that the equipment's mode allows this"
	case memoryParity:
		meaning, remedy = "memory parity error", "the equipment may need service"
	case noGatewayPath:
		meaning, remedy = "the gateway has no path to the unit", "check unit_id and the gateway's settings"
	case noGatewayAnswer:
		meaning, remedy = "the unit does not answer the gateway", "check unit_id, the wiring, and that the unit is running"
	}
	return fmt.Sprintf("%s (exception %02X); %s", meaning, uint8(e), remedy)
}

// temporary means that the same request may work in a moment.
func (e exception) temporary() bool { return e == acknowledge || e == busy }

// ofGateway means that the unit was not reached, so its other addresses would fare no better.
func (e exception) ofGateway() bool { return e == noGatewayPath || e == noGatewayAnswer }
