package sqlite

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
)

// These are from "The Write-Ahead Log" in sqlite.org/fileformat.html.
const (
	walHeader   = 32
	frameHeader = 24
	// walMagic has its lowest bit set if checksums read words as big-endian.
	walMagic = 0x377f0682
	// modeAt is the byte of a database's header that is 1 unless it uses a log.
	modeAt = 18
)

// inspectWAL refuses a write-ahead log with which SQLite would do harm and say
// nothing. It applies a log to any database beside it, and takes damage anywhere
// in one for its end, which drops all the commits that follow.
func inspectWAL(path string) error {
	wal, err := os.Open(path + "-wal")
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer wal.Close()
	if info, err := wal.Stat(); err != nil || info.Size() <= walHeader {
		return err
	}
	db, err := os.Open(path)
	if err != nil {
		return err
	}
	defer db.Close()
	var mode [1]byte
	switch _, err := db.ReadAt(mode[:], modeAt); {
	case errors.Is(err, io.EOF):
		return damaged(path, errors.New("it is empty, but its -wal file is not"))
	case err != nil:
		return err
	case mode[0] == 1:
		return fmt.Errorf("the store %s is a backup, and %s-wal beside it is left from the store that it replaced; move that file away",
			path, File)
	}
	intact, err := readsToItsEnd(bufio.NewReaderSize(wal, 256<<10))
	if err == nil && !intact {
		return damaged(path, errors.New("its -wal file is broken before its last commits"))
	}
	return err
}

// hardenWAL makes durable all that SQLite is about to recover. A process that was
// killed leaves its last commit in the system's cache, and a power cut could take
// that back after it was acted on. A sync would not do: if the last one failed, the
// system shows the pages as written and never writes them. So they are written again.
func hardenWAL(path string) error {
	wal, err := os.OpenFile(path+"-wal", os.O_RDWR, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	n, err := io.Copy(io.NewOffsetWriter(wal, 0), io.NewSectionReader(wal, 0, math.MaxInt64))
	if err == nil && n > 0 {
		err = wal.Sync()
	}
	return errors.Join(err, wal.Close())
}

// readsToItsEnd reports whether nothing that was synced lies beyond the first bad
// frame. Frames may well lie there: those of a commit that was torn or failed. But
// one that carries on the checksum of a commit shows that this was taken as done.
// It takes two, since a commit is also taken as done after a kill before its sync.
func readsToItsEnd(wal io.Reader) (bool, error) {
	header := make([]byte, walHeader)
	if _, err := io.ReadFull(wal, header); err != nil {
		return false, err
	}
	magic, order := binary.BigEndian.Uint32(header), binary.ByteOrder(binary.LittleEndian)
	if magic&1 == 1 {
		order = binary.BigEndian
	}
	last := storedSum(header[24:])
	if magic&^1 != walMagic || (walSum{}).add(order, header[:24]) != last {
		return false, nil // The header is synced before any frame is written.
	}
	frame, salt := make([]byte, frameHeader+pageSize), header[16:24]
	for broken, afterCommit, done := false, false, 0; done < 2; {
		if _, err := io.ReadFull(wal, frame); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
			return true, nil
		} else if err != nil {
			return false, err
		}
		sum := storedSum(frame[16:])
		good := bytes.Equal(frame[8:16], salt) && last.add(order, frame[:8]).add(order, frame[frameHeader:]) == sum
		broken = broken || !good
		if broken && good && afterCommit {
			done++
		}
		last, afterCommit = sum, binary.BigEndian.Uint32(frame[4:]) != 0
	}
	return false, nil
}

// walSum is the checksum that runs through a log.
type walSum [2]uint32

func storedSum(b []byte) walSum {
	return walSum{binary.BigEndian.Uint32(b), binary.BigEndian.Uint32(b[4:])}
}

func (s walSum) add(order binary.ByteOrder, b []byte) walSum {
	for ; len(b) >= 8; b = b[8:] {
		s[0] += order.Uint32(b) + s[1]
		s[1] += order.Uint32(b[4:]) + s[0]
	}
	return s
}
