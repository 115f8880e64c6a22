package api_test

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	paho "github.com/eclipse/paho.mqtt.golang"

	"sluice/internal/device"
	"sluice/internal/testing/testbed"
)

const site = `console: {listen: "127.0.0.1:0"}
broker: {listen: ["http://127.0.0.1:0", "mqtt://127.0.0.1:0"]}
`

// fetch does what a board does with an HTTP address.
func (r running) fetch(address string) {
	r.Helper()
	request, err := http.NewRequestWithContext(r.Context(), http.MethodGet, address, nil)
	r.must(err)
	response, err := http.DefaultClient.Do(request)
	r.must(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		r.Fatalf("%s gives %s %s, %v", address, response.Status, text, err)
	}
}

func connectABoard(b browser) {
	r := b.signIn(site)
	r.addUser("ann")
	r.expect(409, "POST /api/v1/users", `{"name": "Ann"}`)
	b.press("Dead letters")
	b.press("Sign out")
	b.write("user", "ann")
	b.write("password", password+"\r")
	b.find("main", "There are no devices yet")
	if menu := b.evaluate(`document.querySelector("nav").innerText + location.hash`); menu != "Devices#/" {
		b.Errorf("a user's menu and address are %q", menu)
	}
	b.press("Add a device")
	b.choose("kind", "actuator")
	b.write("name", "fan\r")
	b.find("h2", "The key of fan")
	b.do("pressing Enter again", keys(kb.Enter))
	key := b.handed("Key")
	b.press("Close")

	b.press("fan")
	shown := func(label string) string { return strings.ReplaceAll(b.handed(label), "KEY", key) }
	topic, report, example := shown("Subscribe to"), shown("Report its state to"), shown("Example payload")
	commands := make(chan string, 1)
	board := paho.NewClient(paho.NewClientOptions().AddBroker(shown("MQTT broker")).SetUsername(shown("User name")).SetClientID("board"))
	await := func(token paho.Token) {
		testbed.Receive(b, "the broker", token.Done())
		r.must(token.Error())
		b.hurry()
	}
	await(board.Connect())
	defer board.Disconnect(0)
	await(board.Subscribe(topic, 1, func(_ paho.Client, m paho.Message) { commands <- string(m.Payload()) }))
	b.click(`[role=switch][aria-checked=false]`)
	if got := testbed.Receive(b, "the command", commands); got != shown("A command looks like") {
		b.Errorf("the board got %q", got)
	}
	await(board.Publish(report, 1, false, example))
	b.find("tr", "confirmed")
	b.find(`[role=switch][aria-checked=true]`, "")
	r.fetch(shown("HTTP: report its state"))

	// A command that no board has taken does not move the switch, and an odd value does not remove it.
	await(board.Unsubscribe(topic))
	b.click(`[role=switch][aria-checked=true]`)
	b.find(".control", "0: queued, expires in")
	b.find(`[role=switch][aria-checked=true]`, "")
	await(board.Publish(report, 1, false, "m1=7"))
	b.find(".control:has([role=switch])", "7")
	b.press("Describe")
	b.choose("kind", "setting")
	b.write("unit", "rpm")
	b.write("label", markup+"\r")
	b.showsAsText(".control:has(input)")
	b.find(".reading", "7 rpm")

	r.expect(204, "DELETE /api/v1/devices/fan", "")
	b.hurry()
	b.find(".empty", `no device named "fan"`)
}

func readAChart(b browser) {
	r := b.signIn(site)
	r.addUser("ann")
	add := func(name, kind string) func(ago time.Duration, value string) {
		a := answer[device.Access](r, "POST /api/v1/devices", asJSON(device.Spec{Name: name, User: "ann", Kind: kind}))
		hour := time.Now().Truncate(time.Hour)
		return func(ago time.Duration, value string) {
			r.fetch(fmt.Sprintf("%s/write/%s?m1=%s&t=%d", a.Addresses[0], a.Key, value, hour.Add(-ago).Unix()))
		}
	}
	b.press("Devices")
	probe, pump := add("probe", "sensor"), add("pump", "actuator")
	probe(10*time.Hour, "2")
	probe(10*time.Hour-time.Minute, "80")
	probe(10*time.Hour-2*time.Minute, "2")
	probe(2*time.Hour, "5")
	probe(time.Hour, "nan")
	pump(10*time.Hour, "1")
	pump(10*time.Hour-3*time.Minute, "0")
	b.hurry()
	b.find("tr:has(button) .number", "2")
	b.press("Remove")
	b.find("h2", "Remove ann and 2 devices?")
	b.press("Cancel")

	drawn := func(part string) string {
		return b.evaluate(fmt.Sprintf(`(%s).querySelector(%q).getAttribute("d")`, b.find(".plot:has("+part+")", ""), part))
	}
	b.visit("#/devices/pump")
	if line := drawn(".trace"); !strings.Contains(line, " 100.0H") || strings.Contains(line, "50.0H") {
		b.Errorf("the pump was left off, and is drawn as %s", line)
	}

	b.visit("#/devices/probe")
	b.find("h1", "probe")
	b.find(".chart .values", "80")
	if line := drawn(".trace"); strings.Contains(line, "L") {
		b.Errorf("a line crosses the gap: %s", line)
	}
	b.do("reading by keyboard", chromedp.Focus(b.find(".plot", "")), keys(kb.Home))
	b.find("figcaption", "2 to 80, average 28, 3 readings")
	b.do("zooming in", keys("+"))
	b.until(`location.hash.includes("from=")`)
	b.find("select", " to ")
	b.press("Readings")
	b.find("td", "80")
	address := b.evaluate(fmt.Sprintf("(%s).href", b.find("a", "CSV")))
	rows := r.expect(200, "GET "+strings.TrimPrefix(address, r.url), "")
	if !strings.HasPrefix(rows, "time,value\n") || strings.Count(rows, "\n") != 4 || !strings.Contains(rows, "Z,80\n") {
		b.Errorf("the CSV of the zoomed range is\n%s", rows)
	}
}
