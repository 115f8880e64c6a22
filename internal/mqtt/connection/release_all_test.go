package connection

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"

	"sluice/internal/mqtt"
	"sluice/internal/storage/log"
	"sluice/internal/testing/testbed"
)

// releasesAll answers a PUBREL for every id but those skipped.
func (v *visit) releasesAll(skipped ...uint16) {
	v.t.Helper()
	var answers []packet
	for id := uint16(1); id != 0; id++ {
		if !slices.Contains(skipped, id) {
			v.acked(mqtt.PUBREL, id)
			answers = append(answers, ack(mqtt.PUBCOMP, id))
		}
		if id%releaseRound == 0 || id == mqtt.MaxID {
			v.send(answers...)
			answers = nil
		}
	}
}

func TestMosquittoTakesAllThatFollowsALostStore(t *testing.T) {
	eachVersion(t, func(t *testing.T, version string) {
		b, m := newBed(t), testbed.StartMosquitto(t)
		conn := must(net.Dial("tcp", strings.TrimPrefix(m.URL, "mqtt://")))
		lost := &visit{t: t, conn: conn, frames: mqtt.Reader{Source: conn, Version: mqtt.V311}, v: mqtt.V311}
		lost.write((&mqtt.Connect{Version: mqtt.V311, ClientID: "edge", KeepAlive: 60}).Append(nil))
		lost.expect(mqtt.CONNACK)
		for id := range uint16(silentLimit2) {
			lost.send(msg(1+3000*id, 2, "elsewhere", "never released"))
			lost.expect(mqtt.PUBREC)
		}
		lost.hangUp()

		watcher := b.trigger("watcher", 2, "a")
		c, _ := b.run("url: "+m.URL+version, Options{Publishes: true}, watcher)
		b.ready(watcher)
		b.up(c)
		delivered(t, b.publish(c, calls("a", 2, numbers(50)...)), 50)
		b.has(watcher, numbers(50)...)
	})
}

func TestARestoredPublishStateReleasesAllIDsButItsOwnOnce(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	pubs := calls("a", 2, "x")
	c, v, stop := b.publisher(p, false)
	b.publishing(c, pubs)
	id := v.publication("x").ID
	b.crash(p, v, stop)

	restored := Options{Publishes: true, Edition: "restored"}
	_, stop = b.run(p.url, restored)
	v = p.welcome(true)
	v.acked(mqtt.PUBREL, id+1)
	b.crash(p, v, stop)

	_, stop = b.run(p.url, restored)
	v = p.welcome(true)
	v.releasesAll(id)
	v.publication("x")
	v.send(ack(mqtt.PUBREC, id))
	v.acked(mqtt.PUBREL, id)
	b.crash(p, v, stop)

	c, _ = b.run(p.url, restored)
	v = p.welcome(true)
	v.acked(mqtt.PUBREL, id)
	b.publishing(c, calls("a", 2, "x", "y"))
	v.publication("y")
	v.hangUp()
}

func TestFlightsStayWithAClientIDThatNodesShare(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	shared := func(context.Context) (log.Log, error) { return b.log("shared"), nil }
	c, v, _ := b.publisher(p, false)
	turn := func(suffix string, ledger Opener, present bool) {
		go c.SetPublishing(true, nil, suffix, ledger)
		v.expect(mqtt.DISCONNECT)
		v.hangUp()
		v = p.welcome(present)
		b.up(c)
	}
	turn("_plant", shared, false)
	pubs := calls("a", 2, "old value")
	pubs[0].Call.N = 0
	b.publishing(c, pubs)
	id := v.publication("old value").ID

	turn("_node", nil, false)
	v.silent()

	turn("_plant", shared, true)
	if got := v.publication("old value"); got.ID != id || !got.Duplicate {
		t.Fatalf("got %+v", got)
	}
	v.hangUp()
}

func TestABrokerWithoutQoS2IsNotAskedToReleaseIDsForEver(t *testing.T) {
	b, p := newBed(t), newPeer(t)
	c, _ := b.run(p.url+"\nversion: 3.1.1", Options{Publishes: true})
	pubs := calls("a", 2, "x")
	for range unansweredLimit {
		v := p.welcome(true)
		b.up(c)
		report := b.publishing(c, pubs)
		v.expect(mqtt.PUBREL)
		v.hangUp()
		testbed.Receive(t, "Publish", report)
	}
	v := p.welcome(true)
	b.up(c)
	report := b.publishing(c, pubs)
	v.send(ack(mqtt.PUBACK, v.publication("x").ID))
	delivered(t, testbed.Receive(t, "Publish", report), 1)
	says(t, c.Status().Notice, "may arrive twice")
	v.hangUp()
}
