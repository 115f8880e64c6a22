package api_test

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"sluice/internal/api"
)

const editable = `# The plant.
console: {listen: "127.0.0.1:0", edit: true}
broker:
  listen: ["mqtt://127.0.0.1:0"]
  users:
    gateway:
      password: >-
        Xyzzy
        Xyzzy
triggers:
  hot: {topic: a, decode: json, where: value > 20, service: out} # why
services:
  out: {log: {}}
  hook: {http: {url: "http://127.0.0.1:1/Xyzzy0123456789abcdefghi/{{ topic }}"}}
tests:
  - name: warm is not hot
    steps: [{publish: {topic: a, payload: "15"}}, {expect_none: out}]
`

var marker = regexp.MustCompile(`<hidden-\d+>`)

// read gives a config file's text, and a client that may save an edit of it.
func (r running) read(file string) (string, running) {
	r.Helper()
	response := r.open("GET /api/v1/config?file="+file, "")
	defer response.Body.Close()
	var f api.ConfigFile
	r.must(json.NewDecoder(response.Body).Decode(&f))
	return f.Text, r.with("If-Match", response.Header.Get("ETag"))
}

func (r running) wantOnDisk(path, want string) {
	r.Helper()
	got, err := os.ReadFile(path)
	if r.must(err); string(got) != want {
		r.Errorf("the file has\n%q, want\n%q", got, want)
	}
}

func draft(text string, oldNew ...string) string {
	return asJSON(api.Draft{Text: strings.NewReplacer(oldNew...).Replace(text)})
}

func TestSavingChangesOnlyWhatWasEdited(t *testing.T) {
	for name, content := range map[string]string{"plain": editable, "from Windows": "\ufeff" + strings.ReplaceAll(editable, "\n", "\r\n")} {
		t.Run(name, func(t *testing.T) {
			r := start(t, content)
			r.must(os.Chmod(r.path, 0o640))
			text, editor := r.read("")
			review := answer[api.Review](editor, "PUT /api/v1/config", draft(text, "topic: a, decode", "topic: '+', decode"))
			if strings.Contains(text+review.Diff, "Xyzzy") || !strings.Contains(review.Diff, "\n+  hot: {topic: '+',") {
				t.Errorf("got %s\n%s", text, review.Diff)
			}
			r.wantOnDisk(r.path, strings.Replace(content, "topic: a, decode", "topic: '+', decode", 1))
			r.await("GET /api/v1/triggers", `"topics":["+"]`)
			if info, _ := os.Stat(r.path); info.Mode().Perm() != 0o640 && runtime.GOOS != "windows" {
				t.Errorf("the file has mode %v", info.Mode())
			}
			editor.expect(412, "PUT /api/v1/config", draft(text))
		})
	}
}

func TestABadDraftChangesNothing(t *testing.T) {
	r := start(t, editable)
	busy, err := net.Listen("tcp", "127.0.0.1:0")
	r.must(err)
	defer busy.Close()
	text, editor := r.read("")
	markers := marker.FindAllString(text, -1)
	for _, c := range []struct {
		old, new string
		code     int
		want     string
	}{
		{"decode: json", "decode: jsno", 422, "sluice.yaml:9:27"}, // the line of the draft, in which the secret has one
		{"value > 20", "value > 10", 422, "warm is not hot"},
		{"triggers:", "triggers: [", 422, "sluice.yaml:"},
		{"decode: json", "decode: " + markers[0], 422, "only where a secret goes"},
		{markers[1] + "}", "&u " + markers[1] + ", method: *u}", 422, "method"},
		{markers[0], "<hidden-1>", 422, "type the secret"},
		{"mqtt://127.0.0.1:0", "mqtt://" + busy.Addr().String(), 409, busy.Addr().String()},
		{"edit: true", "edit: false", 422, "restart"},
	} {
		if got := editor.expect(c.code, "PUT /api/v1/config", draft(text, c.old, c.new)); !strings.Contains(got, c.want) || strings.Contains(got, "Xyzzy") {
			t.Errorf("%s gives %s", c.new, got)
		}
		r.wantOnDisk(r.path, editable)
		r.await("GET /metrics", "sluice_config_ok 1")
	}
}

func TestAnEditInAnotherProgramIsNotOverwritten(t *testing.T) {
	r := start(t, editable)
	text, editor := r.read("")
	r.must(os.WriteFile(r.path, []byte(editable+"# mine\n"), 0o600))
	editor.expect(412, "PUT /api/v1/config", draft(text))
	r.expect(422, "PUT /api/v1/config", draft(text))
	r.wantOnDisk(r.path, editable+"# mine\n")
}

func TestABrokenFileIsMendedInTheEditor(t *testing.T) {
	r := start(t, editable)
	r.must(os.WriteFile(r.path, []byte(strings.Replace(editable, "  out:", "\tout:", 1)), 0o600))
	r.expect(422, "POST /api/v1/reload", "")
	r.await("GET /api/v1/status", "sluice.yaml:13:1: this line is indented with a tab")
	text, editor := r.read("")
	problems := answer[api.Review](r, "GET /api/v1/config/check", "").Problems
	if strings.Contains(text, "Xyzzy") || len(problems) != 1 || strings.Split(text, "\n")[problems[0].Pos.Line-1] != "\tout: {log: {}}" {
		t.Fatalf("got %v in\n%s", problems, text)
	}
	editor.expect(200, "PUT /api/v1/config", draft(text, "\t", "  "))
	r.wantOnDisk(r.path, editable)
	r.await("GET /metrics", "sluice_config_ok 1")
}

func TestEditingIsOffByDefault(t *testing.T) {
	r := start(t, plant)
	text, editor := r.read("")
	editor.expect(403, "PUT /api/v1/config", draft(text, "count", "more"))
	editor.expect(403, "POST /api/v1/config/check", draft(text))
	r.wantOnDisk(r.path, plant)
	r.must(os.WriteFile(r.path, []byte(plant+"nod: a\n"), 0o600))
	r.await("GET /api/v1/config/check", `did you mean \"node\"`)
}

func TestOnlyTheConfigsOwnFilesAreEditedAndALinkStaysOne(t *testing.T) {
	dir := t.TempDir()
	link, target := filepath.Join(dir, "points.yaml"), filepath.Join(dir, "target")
	if err := os.WriteFile(target, []byte("points: {one: {}}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(target, link); err != nil {
		t.Skip(err)
	}
	r := start(t, fmt.Sprintf("%sinclude: [%q]\n", editable, link))
	text, editor := r.read(link)
	editor.expect(200, "PUT /api/v1/config?file="+link, draft(text, "one", "two"))
	r.wantOnDisk(target, "points: {two: {}}\n")
	r.expect(200, "GET /api/v1/points/two", "")
	r.expect(404, "GET /api/v1/config?file="+filepath.Join(r.dataDir, "admin.token"), "")
}

func TestAMarkerKeepsItsSecretWhereverItIsPasted(t *testing.T) {
	const mine, theirs = `  mine: {http: {url: "http://127.0.0.1:1/", token: Xyzzy}}` + "\n", `  theirs: {http: {url: "http://127.0.0.1:2/", token: Plugh}}` + "\n"
	const main = "console: {listen: '127.0.0.1:0', edit: true}\ninclude: [%q]\nservices:\n  out: {log: {}}\n"
	other := filepath.Join(t.TempDir(), "other.yaml")
	if err := os.WriteFile(other, []byte("services:\n"+theirs), 0o600); err != nil {
		t.Fatal(err)
	}
	r := start(t, fmt.Sprintf(main, other)+mine)
	text, editor := r.read("")
	rest, cut, _ := strings.Cut(text, "{log: {}}\n")
	editor.expect(200, "PUT /api/v1/config", draft(rest+"{log: {}}\n"))
	text, editor = r.read(other)
	editor.expect(200, "PUT /api/v1/config?file="+other, draft(text+cut))
	r.wantOnDisk(other, "services:\n"+theirs+mine)

	// A colleague changes the order, and an older draft is pasted back.
	r.must(os.WriteFile(other, []byte("services:\n"+mine+theirs), 0o600))
	_, editor = r.read(other)
	editor.expect(200, "PUT /api/v1/config?file="+other, draft(text+cut))
	r.wantOnDisk(other, "services:\n"+theirs+mine)
}

func TestAllFilesAreReviewedAndSavedTogether(t *testing.T) {
	dir := t.TempDir()
	other, added := filepath.Join(dir, "a.yaml"), filepath.Join(dir, "b.yaml")
	if err := os.WriteFile(other, []byte("triggers: {cold: {topic: b, service: hook}}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	r := start(t, fmt.Sprintf("%sinclude: [%q]\n", editable, filepath.Join(dir, "*.yaml")))
	text, editor := r.read("")
	response := r.open("GET /api/v1/config?file="+other, "")
	r.must(response.Body.Close())
	rename := api.Draft{Text: strings.Replace(text, "hook:", "erp:", 1), Others: []api.OtherDraft{
		{File: other, Text: "triggers: {cold: {topic: b, service: erp}}\n", ETag: response.Header.Get("ETag")},
	}}

	r.must(os.WriteFile(added, []byte("pionts: {one: {}}\n"), 0o600))
	if typo, _ := r.read(added); !strings.Contains(typo, "pionts") {
		t.Errorf("a new file reads %q", typo)
	}
	r.must(os.WriteFile(added, []byte("points: {one: {}}\n"), 0o600))
	editor.expect(409, "PUT /api/v1/config", asJSON(rename))
	review := answer[api.Review](editor, "POST /api/v1/config/check", asJSON(rename))
	if len(review.Changes) != 3 || !review.Changes[2].OnDisk || strings.Contains(asJSON(review), "Xyzzy") {
		t.Fatalf("got %s", asJSON(review))
	}
	rename.Reviewed = review.Version
	editor.expect(200, "PUT /api/v1/config", asJSON(rename))
	r.wantOnDisk(other, rename.Others[0].Text)

	r.must(os.Remove(other))
	text, editor = r.read(other)
	editor.expect(200, "PUT /api/v1/config?file="+other, draft(text))
	r.wantOnDisk(other, rename.Others[0].Text)
}

func TestAMarkerNeitherHidesAMistakeNorStaysInAComment(t *testing.T) {
	const off = `  # spare: {http: {url: "http://127.0.0.1:1/", token: Xyzzy, method: PUT}}` + "\n"
	r := start(t, strings.Replace(editable, "tests:", off+"tests:", 1))
	text, editor := r.read("")
	problems := answer[api.Review](editor, "POST /api/v1/config/check", draft(text, "password:", "login:")).Problems
	if strings.Contains(text, "Xyzzy") || len(problems) < 2 || !strings.Contains(problems[len(problems)-2].Message, "login") {
		t.Errorf("got %v for\n%s", problems, text)
	}
	editor.expect(200, "PUT /api/v1/config", draft(text, "# spare", "spare"))
	r.wantOnDisk(r.path, strings.Replace(editable, "tests:", strings.Replace(off, "# ", "", 1)+"tests:", 1))
}
