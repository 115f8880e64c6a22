package api_test

import (
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
)

func TestStateIsListedInPagesAndStagesAreCounted(t *testing.T) {
	t.Setenv("KEY", "XyzzySecret")
	r := serve(t, `console: {listen: "127.0.0.1:0"}
broker: {listen: ["mqtt://127.0.0.1:0"]}
triggers:
  parts: {topic: in, decode: json, stages: [each: value, where: value != 0, state: {by: value, set: {n: (state.n ?? 0) + 1}}], service: out}
  signed: {topic: in, decode: json, each: value, state: {by: '"${KEY}" + string(value)', set: {n: 'upper("${KEY}")'}}, service: out}
services: {out: {log: {}}}
`)
	r.await("GET /readyz", "ok")
	r.publish("in", "[9,0,8,7,6,5,4,3,2,1,7]")
	r.await("GET /api/v1/triggers/parts/state?key=7", `"items":[{"stage":"state","key":7,"variables":{"n":2}}]`)
	r.await("GET /api/v1/status", `{"name":"where","kind":"where","entered":11,"keys":0,"buffered":0},{"name":"state","kind":"state","entered":10,"keys":9,`)
	r.await("GET /api/v1/triggers/signed/state?limit=9", `"next"`)

	all := func(trigger string) (keys []string, text string) {
		for after := ""; ; {
			page := answer[struct {
				Items []struct{ Key, Variables any }
				Next  string
			}](r, "GET /api/v1/triggers/"+trigger+"/state?limit=2&after="+url.QueryEscape(after), "")
			for _, item := range page.Items {
				keys = append(keys, fmt.Sprint(item.Key))
			}
			text, after = text+fmt.Sprint(page), page.Next
			if after == "" {
				return keys, text
			}
		}
	}
	if keys, _ := all("parts"); !slices.Equal(keys, strings.Split("123456789", "")) {
		t.Errorf("the keys are %v", keys)
	}
	if keys, text := all("signed"); len(keys) != 10 || strings.Contains(strings.ToLower(text), "xyzzy") {
		t.Errorf("the pages are %s", text)
	}
	r.expect(404, "GET /api/v1/triggers/none/state", "")
	r.expect(204, "POST /api/v1/triggers/parts/suspend", "")
	r.await("GET /api/v1/triggers", `"mode":"suspended"`)
	if keys, _ := all("parts"); len(keys) != 9 {
		t.Errorf("the suspended trigger's keys are %v", keys)
	}
}
