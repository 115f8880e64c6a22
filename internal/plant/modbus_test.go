package plant_test

import (
	"errors"
	"fmt"
	"log/slog"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"sluice/internal/message"
	"sluice/internal/plant"
	"sluice/internal/plant/point"
	"sluice/internal/plant/source"
	"sluice/internal/testing/testbed"
	"sluice/internal/value"
)

func (r *running) write(name, json string) error {
	return r.SetBy(r.t.Context(), "a test", name, must(value.ParseJSON([]byte(json)))(r.t))
}

// startPymodbus gives the urls of units 1, 2 and 3, and the server's output.
func startPymodbus(t *testing.T, flags ...string) (urls []string, output func() string) {
	const python = "/usr/bin/python3"
	if runtime.GOOS != "linux" || exec.Command(python, "-c", "import pymodbus, serial_asyncio").Run() != nil {
		testbed.Lacks(t, "python3-pymodbus and python3-serial-asyncio are not installed")
	}
	cmd, path := exec.Command(python, "testdata/modbus_server.py"), filepath.Join(t.TempDir(), "log")
	cmd.Args = append(cmd.Args, flags...)
	input := must(cmd.StdinPipe())(t)
	t.Cleanup(func() { _ = input.Close() }) // which ends the server
	serving := regexp.MustCompile(`serving (\S+) (\S+) (\S+)\n`)
	if _, running := testbed.StartServer(t, cmd, path, serving.MatchString); !running {
		t.Fatal(testbed.ReadLog(path))
	}
	return serving.FindStringSubmatch(testbed.ReadLog(path))[1:], func() string { return testbed.ReadLog(path) }
}

func TestWritesReachPymodbusOnEveryTransport(t *testing.T) {
	t.Parallel()
	urls, output := startPymodbus(t)
	rows := []struct{ keys, value, written string }{
		{"holding: 0", "65535", "holding 0 FFFF"},
		{"holding: 1, type: int16, order: BADC", "-2", "holding 1 FEFF"},
		{"holding: 2, type: float32", "23.4", "holding 2 41BB 3333"},
		{"holding: 4, type: float32, order: CDAB", "23.4", "holding 4 3333 41BB"},
		{"holding: 6, type: uint64", "18446744073709551613", "holding 6 FFFF FFFF FFFF FFFD"},
		{"holding: 10, type: float64, order: DCBA", "3.141592653589793", "holding 10 182D 4454 FB21 0940"},
		{"holding: 14, type: int16, scale: 0.1, offset: -40", "21.7", "holding 14 0269"},
		{"holding: 15, type: string, length: 2", `"OK!"`, "holding 15 4F4B 2100"},
		{"holding: 17, bit: 9", "true", "holding 17 02F0"},
		{"holding: 18, bit: 4", "false", "holding 18 00E0"},
		{"holding: 19, bit: 0, order: BADC", "true", "holding 19 01F0"},
		{"coil: 3", "true", "coil 3 0001"},
	}
	for i, url := range urls {
		t.Run(url[:strings.Index(url, ":")], func(t *testing.T) {
			t.Parallel()
			line := map[bool]string{true: ", baud: 9600, parity: even"}[i == 0]
			src := fmt.Sprintf("servers: {plc: {modbus: {url: %q, timeout: 5s%s}}}\npoints:\n", url, line)
			src += fmt.Sprintf("  missing: {writable: true, modbus: {server: plc, unit_id: %d, holding: 99}}\n", i+1)
			for n, row := range rows {
				src += fmt.Sprintf("  p%d: {writable: true, modbus: {server: plc, unit_id: %d, %s}}\n", n, i+1, row.keys)
			}
			r := run(t, openStore(t), src)
			r.await("p0", "240 good")
			for n, row := range rows {
				if err := r.write(fmt.Sprint("p", n), row.value); err != nil {
					t.Fatalf("%s: %v", row.keys, err)
				}
				if want := fmt.Sprintf("unit %d %s\n", i+1, row.written); strings.Count(output(), want) != 1 {
					t.Errorf("%s: want %sthe server has:\n%s", row.keys, want, output())
				}
				r.await(fmt.Sprint("p", n), row.value+" good")
			}
			if err := r.write("missing", "1"); !errors.Is(err, source.ErrRefused) || !strings.Contains(err.Error(), "illegal data address") {
				t.Errorf("writing a missing register: %v", err)
			}
			if s := r.Status().Servers["plc"]; !s.State || s.Points != len(rows)+1 || s.Kind != "modbus" {
				t.Errorf("the server's status is %+v", s)
			}
		})
	}
}

func TestAUnitThatOnlyWritesSeveralAddressesIsWrittenOnce(t *testing.T) {
	t.Parallel()
	urls, output := startPymodbus(t, "--only-multiple")
	r := run(t, openStore(t), fmt.Sprintf(`
servers: {plc: {modbus: {url: %q, timeout: 5s}}}
points:
  speed: {writable: true, modbus: {server: plc, unit_id: 3, holding: 1}}
  pump: {writable: true, modbus: {server: plc, unit_id: 3, coil: 1}}`, urls[2]))
	r.await("speed", "240 good")
	r.await("pump", "false good")
	err := errors.Join(r.write("speed", "7"), r.write("pump", "true"))
	written := strings.Join(regexp.MustCompile(`unit 3 .*`).FindAllString(output(), -1), ", ")
	if err != nil || written != "unit 3 holding 1 0007, unit 3 coil 1 0001" || !strings.Contains(output(), "IllegalFunction") {
		t.Errorf("%v; the server has:\n%s", err, output())
	}
}

func TestASerialLineIsRefusedInACluster(t *testing.T) {
	for url, refused := range map[string]bool{"rtu:///dev/x": true, "rtuovertcp://gateway": false} {
		f, k := check(fmt.Sprintf("points: {p: {every: 1s, modbus: {url: %q, coil: 1}}}", url))
		f.Plant.CheckCluster(k)
		if strings.Contains(fmt.Sprint(k.Err()), "only one machine has the serial line") != refused {
			t.Errorf("%s: %v", url, k.Err())
		}
	}
}

func TestAValueThatDoesNotFitIsNeverSent(t *testing.T) {
	t.Parallel()
	for _, row := range [][3]string{
		{"holding: 0", "65536", "between 0 and 65535"}, {"holding: 0", "-1", "between 0 and 65535"},
		{"holding: 0", "1.5", "whole number"}, {"holding: 0", `"1"`, "give a number"},
		{"holding: 0, type: int16, scale: 0.1", "3276.8", "between -3276.8 and 3276.7"},
		{"holding: 0, type: int64", "9223372036854775808", "and 9223372036854775807"},
		{"holding: 0, type: uint64", "1e300", "between"}, {"holding: 0, scale: 0", "1", "smaller"},
		{"holding: 0, type: float32", "1e39", "smaller"}, {"coil: 0", "2", "true or false"},
		{"holding: 0, type: string, length: 1", `"abc"`, "at most 2 bytes"},
	} {
		p := load(t, "points: {p: {writable: true, modbus: {url: '127.0.0.1', "+row[0]+"}}}").Plant.Points[0].Value
		err := point.CheckAssignment(&p, point.Assignment{Name: "p", Value: must(value.ParseJSON([]byte(row[1])))(t)}, false)
		if !errors.Is(err, point.ErrInvalid) || !strings.Contains(err.Error(), row[2]) {
			t.Errorf("%s to %s: %v", row[1], row[0], err)
		}
	}
}

func TestAnExceptionSpoilsOnlyWhatItConcerns(t *testing.T) {
	t.Parallel()
	// Address N of unit 1 answers with exception N. So does all of unit 10 and of unit 11.
	url := testbed.StartModbusScript(t, func(r testbed.ModbusRequest) testbed.ModbusReply {
		if r.Unit == 10 || r.Unit == 11 {
			return testbed.ModbusReply{Exception: r.Unit}
		}
		if r.Unit == 1 && r.Address < 1000 {
			return testbed.ModbusReply{Exception: byte(r.Address / 2)}
		}
		return testbed.ModbusReply{Word: 7}
	})
	src := fmt.Sprintf("servers: {plc: {modbus: {url: %q, timeout: 5s}}}\npoints:\n", url)
	add := func(name string, unit, address int) {
		src += fmt.Sprintf("  %s: {modbus: {server: plc, unit_id: %d, holding: %d}}\n", name, unit, address)
	}
	codes := []int{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 255}
	for _, code := range codes {
		if code == 10 || code == 11 {
			add(fmt.Sprint("e", code), code, 0)
		} else {
			add(fmt.Sprint("e", code), 1, 2*code)
		}
	}
	add("later", 1, 1000)
	add("other", 20, 0)
	r := run(t, openStore(t), src)
	r.await("later", "7 good")
	r.await("other", "7 good")
	for _, code := range codes {
		if got := r.show(fmt.Sprint("e", code)); !strings.Contains(got, fmt.Sprintf("(exception %02X); ", code)) {
			t.Errorf("exception %d: %s", code, got)
		}
	}
	if s := r.Status().Servers["plc"]; !s.State {
		t.Errorf("a server that answers is %+v", s)
	}
}

func TestSettleAndPauseAreFoundOut(t *testing.T) {
	t.Parallel()
	var answered time.Time
	url := testbed.StartModbusScript(t, func(r testbed.ModbusRequest) testbed.ModbusReply {
		if r.SinceConnect < time.Second || time.Since(answered) < 30*time.Millisecond {
			return testbed.ModbusReply{Silent: true}
		}
		answered = time.Now()
		return testbed.ModbusReply{Word: 7}
	})
	r := run(t, openStore(t), fmt.Sprintf(`
servers: {plc: {modbus: {url: %q, timeout: 300ms}}}
points:
  a: {every: 1s, modbus: {server: plc, holding: 0}}
  b: {every: 1s, modbus: {server: plc, holding: 10}}
  c: {every: 1s, modbus: {server: plc, holding: 20}}`, url))
	for _, name := range []string{"a", "b", "c"} {
		r.await(name, "7 good")
	}
}

func TestTheOutcomeOfAWrite(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct {
		reply testbed.ModbusReply
		want  error
	}{
		"no answer":      {testbed.ModbusReply{Silent: true}, point.ErrOutcomeUnknown},
		"illegal value":  {testbed.ModbusReply{Exception: 3}, source.ErrRefused},
		"device failure": {testbed.ModbusReply{Exception: 4}, point.ErrOutcomeUnknown},
		"acknowledge":    {testbed.ModbusReply{Exception: 5}, point.ErrOutcomeUnknown},
		"busy":           {testbed.ModbusReply{Exception: 6}, source.ErrNotSent},
		"gateway":        {testbed.ModbusReply{Exception: 11}, point.ErrOutcomeUnknown},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var writes atomic.Int32
			url := testbed.StartModbusScript(t, func(r testbed.ModbusRequest) testbed.ModbusReply {
				if !r.Write {
					return testbed.ModbusReply{Word: 7}
				}
				writes.Add(1)
				return row.reply
			})
			r := run(t, openStore(t), fmt.Sprintf("points: {p: {writable: true, modbus: {url: %q, timeout: 1s, holding: 0}}}", url))
			r.await("p", "7 good")
			if err := r.write("p", "9"); !errors.Is(err, row.want) || writes.Load() != 1 {
				t.Errorf("after %d writes: %v", writes.Load(), err)
			}
			r.await("p", "7 good")
		})
	}
}

func TestAnOlderWriteDoesNotUndoANewerOneOfAnotherWriter(t *testing.T) {
	t.Parallel()
	var last atomic.Int32
	url := testbed.StartModbusScript(t, func(r testbed.ModbusRequest) testbed.ModbusReply {
		if r.Write {
			last.Store(int32(r.Word))
		}
		return testbed.ModbusReply{}
	})
	r := run(t, openStore(t), fmt.Sprintf(`points:
  p: {writable: true, modbus: {url: %q, holding: 0}}
  q: {writable: true, modbus: {url: %[1]q, holding: 1}}`, url))
	r.await("p", "0 good")
	r.set("p", 1)
	now := time.Now()
	for i, c := range []struct {
		trigger string
		after   time.Duration
		points  []string
		refusal string
	}{
		{"a", -time.Minute, []string{"q", "p"}, "a newer write to point p came first (a test)"},
		{"a", -time.Minute, []string{"q"}, ""},
		{"a", 3 * time.Second, []string{"p"}, ""},
		{"a", time.Second, []string{"p"}, ""},
		{"b", 2 * time.Second, []string{"p"}, "came first (trigger a)"},
		{"b", 3 * time.Second, []string{"p"}, ""},
	} {
		command := point.Command{
			Cause: "trigger " + c.trigger, Caused: now.Add(c.after), Deadline: now.Add(time.Hour),
			Service: "s", Call: message.CallID{Stream: c.trigger, Run: 1, N: uint64(i + 1)},
		}
		for _, name := range c.points {
			command.Values = append(command.Values, point.Assignment{Name: name, Value: value.Int(int64(10 + i))})
		}
		err := r.Write(t.Context(), command)
		written, refused := last.Load() == int32(10+i), errors.Is(err, source.ErrRefused) && strings.Contains(err.Error(), c.refusal)
		if written != (c.refusal == "") || written == refused {
			t.Errorf("write %d: written is %v, with the error %v", i, written, err)
		}
	}
}

func TestAWriteIsLoggedWithItsCause(t *testing.T) {
	t.Parallel()
	url := testbed.StartModbusScript(t, func(testbed.ModbusRequest) testbed.ModbusReply { return testbed.ModbusReply{} })
	config := load(t, fmt.Sprintf("points: {p: {writable: true, modbus: {url: %q, timeout: 5s, holding: 0}}}", url))
	var logged strings.Builder
	p := must(plant.Open(t.Context(), &config.Plant, plant.Options{Backend: openStore(t), Logger: slog.New(slog.NewTextHandler(&logged, nil))}))(t)
	stop := background(t, p.Run)
	testbed.Eventually(t, "a write", func() bool { return p.SetBy(t.Context(), "admin at 127.0.0.1", "p", value.Int(9)) == nil })
	stop()
	if !strings.Contains(logged.String(), `"a point was written" point=p value=9 by="admin at 127.0.0.1"`) {
		t.Errorf("the log has %s", &logged)
	}
}

func TestAServersHealthFollowsItsConfig(t *testing.T) {
	t.Parallel()
	plc, src := testbed.StartModbus(t, []uint16{7}), `
servers: {plc: {modbus: {url: %q}}}
points: {p: {writable: true, modbus: {server: plc, holding: 0}}}`
	r := run(t, openStore(t), fmt.Sprintf(src, "rtu://"+filepath.ToSlash(filepath.Join("/", t.TempDir(), "tty"))))
	testbed.Eventually(t, "the reason", func() bool { return strings.Contains(r.Status().Servers["plc"].Error, "plugged in") })
	if err := r.write("p", "1"); !errors.Is(err, source.ErrNotSent) {
		t.Errorf("writing to no server: %v", err)
	}
	r.Reload(&load(t, fmt.Sprintf(src, plc.URL)).Plant)
	r.await("p", "7 good")
	if s := r.Status().Servers["plc"]; !s.State {
		t.Errorf("after the reload: %+v", s)
	}
}
