package api

import (
	"strings"
	"testing"
)

func mask(text string) (masked, error) { return new(markers).mask("f", text) }

// Each has the secret Xyzzy.
var secretive = map[string]string{
	"plain":                     "connections:\n  a:\n    password: Xyzzy # why\n",
	"quoted":                    `connections: {a: {password: "Xy\"Xyzzy", username: é}, é: {password: 'it''s Xyzzy'}}`,
	"block":                     "connections:\n  a:\n    password: |-\n      Xyzzy\n\n      Xyzzy\n    username: me\n",
	"folded plain":              "connections:\n  a:\n    password: one\n      Xyzzy\n    username: me\n",
	"on the next line":          "connections:\n  a:\n    password:\n      Xyzzy\n",
	"tagged":                    "connections: {a: {password: !!str Xyzzy}}",
	"anchor":                    "x-it: &it Xyzzy\nconnections: {a: {password: *it}}",
	"merged":                    "x-base: &base {password: Xyzzy}\nconnections: {a: {<<: *base}}",
	"overridden":                "x-base: &base {password: Xyzzy}\nconnections: {a: {<<: *base, password: other}}",
	"default":                   "connections: {a: {password: '${PW:-Xyzzy}'}}",
	"mistyped key":              "connections: {a: {pasword: Xyzzy}}",
	"letter left out":           "connections:\n  a:\n    passord: Xyzzy\n",
	"letters swapped":           "services: {a: {http: {psasword: Xyzzy, tokne: Xyzzy, oauth2: {clinet_secert: Xyzzy}}}}",
	"mistyped comment":          "connections:\n  a: {}\n  # psasword: Xyzzy\n",
	"mistyped headers":          "services: {a: {http: {heders: {X-Anything: Xyzzy}}}}",
	"mistyped command, broken":  "services:\n  a: {exec: {comand: [curl, -u, me:Xyzzy]}\n",
	"run into its key":          "connections: {a: {password:Xyzzy}, b: {passord Xyzzy}}",
	"trigger's webhook":         "triggers: {a: {webhook: {path: /a, token: Xyzzy}}, b: {token: Xyzzy}}",
	"commented out":             "connections:\n  a: {}\n  # password: Xyzzy\n",
	"user named accept":         "broker: {users: {accept: {password: Xyzzy}}}",
	"url":                       "connections: {a: {url: [mqtt://h, 'mqtt://me:Xyzzy@h']}}",
	"query":                     "services: {a: {http: {url: 'https://h/x?api_key=Xyzzy'}}}",
	"webhook":                   "services: {a: {http: {url: 'https://h/services/T0/B0/Xyzzy0123456789abcdefghi'}}}",
	"no scheme":                 "services: {a: {sql: {url: 'me:Xyzzy@tcp(h)/db'}}}",
	"in brackets":               "connections: {a: {password: [Xyzzy]}}",
	"user's short form":         "broker: {users: {gateway: Xyzzy}}",
	"nats token":                "cluster: {nats: ['nats://Xyzzy@h:4222']}",
	"header":                    "services: {a: {http: {headers: {X-Anything: 'Xyzzy {{ topic }}'}}}}",
	"environment":               "services: {a: {exec: {env: {ANYTHING: Xyzzy}}}}",
	"arguments":                 "services: {a: {exec: {command: [go, --password, Xyzzy, --token=Xyzzy]}}}",
	"curl":                      "services: {a: {exec: {command: [curl, -u, 'me:Xyzzy', -H, 'X-Key: Xyzzy']}}}",
	"shell line":                "services:\n  a:\n    exec:\n      command:\n      - sh\n      - -c\n      - mosquitto_pub -P Xyzzy\n",
	"constant in a placeholder": `services: {a: {http: {headers: {X-Sign: "{{ sha256(text + 'Xyzzy') }}"}}}}`,
	"pass":                      "connections: {a: {pass: Xyzzy}}",
	"header lines":              "services:\n  a:\n    http:\n      headers:\n        Accept: text/csv\n\n        x_key: Xyzzy\n      method: PUT\n",
}

func TestSecretsAreHiddenAndPutBack(t *testing.T) {
	for name, text := range secretive {
		t.Run(name, func(t *testing.T) {
			m, err := mask(text)
			if err != nil || strings.Contains(m.text, "Xyzzy") {
				t.Fatalf("got %q, %v", m.text, err)
			}
			if back, _, err := m.restore("f", "# new\n"+m.text); err != nil || back != "# new\n"+text {
				t.Errorf("got back %q, %v", back, err)
			}
		})
	}
}

func TestABrokenFileIsShownWithoutItsSecrets(t *testing.T) {
	texts := map[string]string{
		"no colon":       "connections:\n  a:\n    password Xyzzy\n    username: me\n",
		"no space":       "connections:\n  a:\n    password:Xyzzy\n    username: me\n",
		"open quote":     "connections:\n  a:\n    password: \"Xyzzy\n",
		"open brace":     "connections: {a: {password: Xy,zzy, url: 'mqtt://me:Xyzzy@h'}\n",
		"alias":          "connections:\n  a:\n    password: *Xyzzy\n",
		"header by tab":  "services:\n  a:\n    http:\n      headers:\n\tx_key: Xyzzy\n",
		"header too far": "services:\n  a:\n    http:\n      headers:\n     X-Key: Xyzzy\n",
	}
	for name, text := range secretive {
		texts[name] = text
	}
	for name, text := range texts {
		t.Run(name, func(t *testing.T) {
			const fault = "\ntriggers:\n\thot: {topic: a}\n"
			m, err := mask(text + fault)
			if err != nil || !m.broken || strings.Contains(m.text, "zzy") || !strings.HasSuffix(m.text, fault) {
				t.Fatalf("got %+v, %v", m, err)
			}
			if back, _, err := m.restore("f", strings.TrimSuffix(m.text, fault)); err != nil || back != text {
				t.Errorf("got back %q, %v", back, err)
			}
			if moved, _, err := m.restore("f", "node: "+marker.FindString(m.text)); err == nil {
				if again, _ := mask(moved); strings.Contains(again.text, "zzy") {
					t.Errorf("%q was moved into view", m.secrets)
				}
			}
		})
	}
}

func TestNoSlipThatBreaksTheYAMLShowsASecret(t *testing.T) {
	for _, text := range secretive {
		for i := range text {
			var slips []string
			if strings.ContainsRune(` {}[],"'`, rune(text[i])) {
				slips = append(slips, text[:i]+text[i+1:], text[:i]+text[i:i+1]+text[i:])
			}
			if i == 0 || text[i-1] == '\n' {
				slips = append(slips, text[:i]+"\t"+strings.TrimLeft(text[i:], " "))
			}
			for _, slip := range slips {
				if m, _ := mask(slip); m.broken && strings.Contains(m.text, "zzy") {
					t.Errorf("%q is shown as %q", slip, m.text)
				}
			}
		}
	}
}

func TestAFileInAnotherEncodingIsNotShown(t *testing.T) {
	for _, text := range []string{"p\x00w\x00d\x00:\x00 \x00X\x00", "# \xb0C\n"} {
		if m, err := mask(text); err == nil {
			t.Errorf("got %q", m.text)
		}
	}
}

func TestWhatIsNoSecretStaysInView(t *testing.T) {
	const text = `# The password is in the environment.
connections: {a: {url: "mqtt://me:${PW}@h", password: "${PW}", password_file: pw.txt}}
triggers: {a: {map: {token: value.token}}}
services: {a: {http: {url: "https://h/x?key={{ topic }}", headers: {Authorization: "Bearer ${T}", Accept: text/csv}}},
  readers: {http: {url: "https://h/", oauth2: {token_url: "https://h/token", client_secret_file: s.txt}}},
  b: {exec: {command: [python3, -u, run.py, --password, "${PW}", --user, "me:${PW}"]}}}
`
	if m, err := mask(text); err != nil || m.text != text {
		t.Errorf("got %q, %v", m.text, err)
	}
}

func TestAMarkerCannotBeMovedIntoView(t *testing.T) {
	m, err := mask("connections: {a: {password: Xyzzy}}")
	if err != nil {
		t.Fatal(err)
	}
	for _, edit := range []string{"node: <hidden-1>", "# <hidden-1>", "connections: {a: {password: <hidden-2>}}", "<hidden-1>: 1"} {
		if _, _, err := m.restore("f", strings.ReplaceAll(edit, "<hidden-1>", marker.FindString(m.text))); err == nil || strings.Contains(err.Error(), "Xyzzy") {
			t.Errorf("%s gives %v", edit, err)
		}
	}
}

func FuzzAnUneditedTextComesBackWhole(f *testing.F) {
	for _, text := range secretive {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		text = plainLines(text)
		m, err := mask(text)
		if err != nil {
			return
		}
		if back, _, err := m.restore("f", m.text); err != nil || back != text {
			t.Errorf("%q is shown as %q, and comes back as %q, %v", text, m.text, back, err)
		}
	})
}
