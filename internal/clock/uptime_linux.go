package clock

import (
	"hash/crc32"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"sluice/internal/message"
)

// Uptime reads the machine's own clock. It is zero where that is not known.
func Uptime() message.Uptime {
	var since unix.Timespec
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil || unix.ClockGettime(unix.CLOCK_BOOTTIME, &since) != nil {
		return message.Uptime{}
	}
	return message.Uptime{Boot: crc32.ChecksumIEEE(id) | 1, Since: time.Duration(since.Nano())}
}
