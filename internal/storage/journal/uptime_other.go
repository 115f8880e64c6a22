//go:build !linux

package journal

import "sluice/internal/message"

func machineUptime() message.Uptime { return message.Uptime{} }
