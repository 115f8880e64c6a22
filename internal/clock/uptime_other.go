//go:build !linux

package clock

import "sluice/internal/message"

// Uptime reads the machine's own clock. It is zero where that is not known.
func Uptime() message.Uptime { return message.Uptime{} }
