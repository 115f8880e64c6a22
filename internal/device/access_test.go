package device

import (
	"fmt"
	"testing"
)

func TestABoardIsNeverGivenTheAddressOfEveryInterface(t *testing.T) {
	hosts := func() []string { return []string{"192.0.2.1", "192.0.2.2"} }
	for listen, want := range map[string]string{
		"mqtt://0.0.0.0:1883":   "[mqtt://192.0.2.1:1883 mqtt://192.0.2.2:1883]",
		"ws://[::]:80/mqtt":     "[ws://192.0.2.1:80/mqtt ws://192.0.2.2:80/mqtt]",
		"http://127.0.0.1:8080": "[http://127.0.0.1:8080]",
	} {
		if got := fmt.Sprint(reachable([]string{listen}, hosts)); got != want {
			t.Errorf("%s gives %s, want %s", listen, got, want)
		}
	}
}
